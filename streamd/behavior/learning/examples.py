"""State-action examples: each real person's stimuli, and the action that followed."""

from dataclasses import dataclass

import numpy as np

from streamd.behavior.agents import dynamics
from streamd.behavior.agents.crowd import make_initial_states
from streamd.behavior.agents.motion_priors import MotionPriors
from streamd.behavior.agents.spawns import extract_segment_spawns
from streamd.behavior.perception import state
from streamd.behavior.perception.perceiver import Perception
from streamd.behavior.samples import ResampledTracks
from streamd.core.arrays import BoolArray, FloatArray, IntArray

MAX_EXAMPLES = 200_000
"""More examples are subsampled uniformly."""
FULL_WEIGHT_DURATION_S = 24.0
"""A segment's weight stops growing at this duration, so that people who stand do not dominate."""


@dataclass(frozen=True, slots=True)
class Examples:
    """Supervised training data, with one row per example."""

    rows: IntArray
    """The index of each example's row in the resampled tracks."""
    stimuli: FloatArray
    actions: FloatArray
    """Acceleration in m/s² and counterclockwise turn rate in rad/s, over the next step."""
    weights: FloatArray
    """The weights of one segment sum to at most 1."""

    def __getitem__(self, mask: BoolArray) -> Examples:
        return Examples(self.rows[mask], self.stimuli[mask], self.actions[mask], self.weights[mask])


def extract_examples(
    samples: ResampledTracks, perception: Perception, priors: MotionPriors, seed: int = 0
) -> Examples:
    """Replay `samples` through `perception`. `seed` drives the `noise` stimulus."""
    spawns, rng = extract_segment_spawns(samples), np.random.default_rng(seed)
    all_states = make_initial_states(spawns[np.argsort(spawns.ids)], perception, priors)
    segment_indices, all_rows = samples.segment_indices, np.arange(len(samples.times_s))
    next_rows = np.minimum(all_rows + 1, samples.last_rows[segment_indices])
    retained_rows = np.flatnonzero((samples.steps_since_entry > 0) & (next_rows > all_rows))
    stride = len(retained_rows) // MAX_EXAMPLES + 1
    retained_rows = retained_rows[::stride]
    # Discarded rows are written to one extra row at the end of the output.
    output_indices = np.full(len(all_rows), len(retained_rows))
    output_indices[retained_rows] = np.arange(len(retained_rows))
    stimuli = np.empty((len(retained_rows) + 1, len(perception.names)))
    actions = np.empty((len(retained_rows) + 1, 2))
    for rows in samples.iter_frame_rows():
        agents = all_states[segment_indices[rows]]
        stimuli[output_indices[rows]] = perception.compute_stimuli(
            agents, rng, samples.times_s[rows[0]]
        )
        previous_states = agents[:, : state.PLAN].copy()
        agents[:, state.POSITION] = samples.positions[next_rows[rows]]
        dynamics.record_step(agents, previous_states, samples.step_s)
        actions[output_indices[rows]] = agents[:, state.ACCELERATION : state.TURN_RATE + 1]
        all_states[segment_indices[rows]] = agents
    weight_divisors = np.maximum(
        np.diff(samples.row_offsets), FULL_WEIGHT_DURATION_S / samples.step_s
    )
    return Examples(
        retained_rows,
        stimuli[:-1],
        actions[:-1],
        stride / weight_divisors[segment_indices[retained_rows]],
    )
