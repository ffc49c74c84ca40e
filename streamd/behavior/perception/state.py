"""Column indices of the agent state array, which has one row per agent, in SI units.

Replayed real people and simulated agents use the same layout, so one routine computes the stimuli
of both. The ring buffer of the look-back window starts at column `HISTORY_BUFFER`.
"""

X, Y, VX, VY, HEADING = 0, 1, 2, 3, 4
GOAL_X, GOAL_Y, PREFERRED_SPEED = 5, 6, 7
DWELL_TIME = 8
"""Expected seconds in the scene, given the preferred speed and the distance to the goal."""
STEP_COUNT, DISTANCE_WALKED = 9, 10
"""Steps and meters since entry."""
ACCELERATION, TURN_RATE = 11, 12
"""The previous action, in m/s² and rad/s."""
ID = 13
"""An index into the caller's list of agents."""
SWAY_X, SWAY_Y = 14, 15
"""Offset of the body from the steered path position X, Y."""
SWAY_START, SWAY_LENGTH, SWAY_COS, SWAY_SIN = 16, 17, 18, 19
"""The rows of recorded sway that the agent replays, and their rotation and scale."""
BODY_VX, BODY_VY = 20, 21
PLAN_DURATION, PLAN = 22, 23
"""The plan's duration, 0 if there is none, and the start of its waypoints as pairs of x and y."""
WAYPOINT_COUNT = 32
HISTORY_BUFFER = PLAN + 2 * WAYPOINT_COUNT

POSITION, VELOCITY, GOAL = slice(X, Y + 1), slice(VX, VY + 1), slice(GOAL_X, GOAL_Y + 1)
SWAY = slice(SWAY_X, SWAY_Y + 1)
