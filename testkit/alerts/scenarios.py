"""Simulated crowds at the point level: steady days, a station's timetable, and particles."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streamd.core.measurement import FrameMeasurements
from streamd.core.points import Observation, SpeedUnit
from streamd.simulation.particles import Particles
from streamd.simulation.scene import HEIGHT_M, WIDTH_M, WORLD_BOUNDS, Scene
from streamd.simulation.social_force import DESIRED_SPEED, STREAM_ID, TARGET_HEADING, X, Y
from streamd.trajectories.motion import Instant
from streamd.trajectories.top_down_view import TopDownView
from testkit.alerts.runs import measure_observations

HOURS = (0, 3, 5, 7, 8.5, 10, 13, 15, 17.5, 20, 24)
TRAFFIC = (0.15, 0.06, 0.12, 0.6, 1.0, 0.45, 0.6, 0.45, 1.0, 0.35, 0.15)
PEAK_ARRIVALS_PER_S = 9.0
ENTRANCES = (
    ((-1.0, 1.0, -0.6, 10.25), 0.0),
    ((20.6, 1.0, 21.0, 10.25), math.pi),
    ((2.0, -1.0, 18.0, -0.6), math.pi / 2),
    ((2.0, 11.85, 18.0, 12.25), -math.pi / 2),
)
ENTRANCE_COUNTS = {"one-way": 1, "two-way": 2, "four-way": 4}


class SteadyDay(Scene):
    """Walkers from one, two or four sides, in numbers that follow a day of two rush hours."""

    def __init__(self, entrance_count: int, day_s: float, seed: int = 0) -> None:
        self.entrance_count, self.day_s = entrance_count, day_s
        super().__init__(seed)

    def update_script(self, script_time_s: float, dt_s: float) -> None:
        traffic = np.interp(24 * script_time_s / self.day_s % 24, HOURS, TRAFFIC)
        stream_id = self.rng.integers(self.entrance_count)
        spawn_area, heading = ENTRANCES[stream_id]
        heading += self.rng.normal(0, 0.06 * self.entrance_count)
        self.spawn_arrivals(
            spawn_area,
            PEAK_ARRIVALS_PER_S * traffic * dt_s,
            heading,
            self.rng.normal(1.3, 0.12),
            stream_id,
        )
        self.pedestrians.remove_outside(WORLD_BOUNDS)


class Station(Scene):
    """A platform where people stroll, until a train's passengers hurry through to the exit.

    Each train pulls in, waits and pulls out beside the platform; an express passes between two;
    and an empty escalator runs for part of the time. The passengers of train number `scatter_at`
    scatter, and those of `jam_at` find the exit blocked.
    """

    walls = np.array([[-2.0, 2.8, 22.0, 2.8], [-2.0, 10.0, 22.0, 10.0]])
    STROLLER, PASSENGER = 0, 1
    INCIDENT_S = 42.0
    """Seconds into a period, when the passengers are in full flow."""

    def __init__(self, period_s: float, scatter_at: int, jam_at: int, seed: int = 0) -> None:
        self.period_s, self.scatter_at, self.jam_at = period_s, scatter_at, jam_at
        self.train = -1
        super().__init__(seed)

    def update_script(self, script_time_s: float, dt_s: float) -> None:
        if self.train != (train := int(max(self.time_s, 0) // self.period_s)):
            self.train = train
            self.arrivals_per_s, self.passenger_speed = (
                self.rng.uniform(5.5, 6.5),
                self.rng.uniform(2.8, 3.1),
            )
        spawn_area = (-1.0, 3.4, -0.6, 9.4)
        if np.count_nonzero(self.pedestrians.state[STREAM_ID] == self.STROLLER) < 20:
            self.spawn_arrivals(spawn_area, 1.2 * dt_s, self.rng.normal(0, 0.3), 0.8)
            self.spawn_arrivals((20.6, 3.4, 21.0, 9.4), 1.2 * dt_s, math.pi, 0.8)
        jam = train == self.jam_at
        if 30 <= script_time_s < (75 if jam else 55):
            self.spawn_arrivals(
                spawn_area, self.arrivals_per_s * dt_s, 0.0, self.passenger_speed, self.PASSENGER
            )
        state = self.pedestrians.state
        self.perturb_headings(dt_s)
        passengers = state[STREAM_ID] == self.PASSENGER
        self.steer_toward(0.0, passengers * 1.0)
        state[DESIRED_SPEED] = np.where(passengers, self.passenger_speed, 0.8)
        if jam and self.INCIDENT_S <= script_time_s < 90:
            state[DESIRED_SPEED, state[X] > WIDTH_M - 1.5] = 0.05
        if train == self.scatter_at and self.INCIDENT_S <= script_time_s < self.INCIDENT_S + 6:
            state[TARGET_HEADING] = np.arctan2(0.3 * (state[Y] - 6.4), state[X] - WIDTH_M / 2)
            state[DESIRED_SPEED] = 4.8
        self.pedestrians.remove_outside(WORLD_BOUNDS)

    def is_rush(self, time_s: float) -> bool:
        """Whether passengers are on the platform. A jam takes longer to drain."""
        train, script_time_s = divmod(time_s, self.period_s)
        return 30 <= script_time_s < (150 if train == self.jam_at else 60)

    def sample_rigid_objects(self) -> tuple[np.ndarray, np.ndarray]:
        """Positions and velocities of points on the trains and the escalator."""
        script_time_s = self.time_s % self.period_s
        if 18 <= script_time_s < 28:
            speed = 28 - script_time_s
        elif 60 <= script_time_s < 70:
            speed = script_time_s - 60
        else:
            speed = 14.0 if 92 <= script_time_s < 100 else 0.0
        parts = [(80, (0.2, 2.2), speed), (20, (10.4, 11.0), 0.65 * (self.time_s % 500 > 200))]
        positions, velocities = [np.empty((0, 2))], [np.empty((0, 2))]
        for count, (top, bottom), speed in parts:
            if speed > 0.1:
                positions.append(self.rng.uniform((0, top), (WIDTH_M, bottom), (count, 2)))
                velocities.append(self.rng.normal((speed, 0), 0.01 * speed, (count, 2)))
        return np.vstack(positions), np.vstack(velocities)


def observe_top_down(
    scene: Scene, seconds: float, rate: float = 5.0, noise: float = 0.05
) -> Iterator[Observation]:
    """Yield the people in view `rate` times a second, with `noise` m/s per velocity axis."""
    view = TopDownView(np.zeros(2), np.array([WIDTH_M, HEIGHT_M]), SpeedUnit.METERS)
    rng = np.random.default_rng(0)
    for index in range(1, round(seconds * rate) + 1):
        people = scene.step(1 / rate)
        x, y = people.positions.T
        in_view = (x > 0) & (x < WIDTH_M) & (y > 0) & (y < HEIGHT_M)
        ids, positions = people.ids[in_view], people.positions[in_view]
        velocities = rng.normal(people.velocities[in_view], noise)
        if isinstance(scene, Station):
            object_positions, object_velocities = scene.sample_rigid_objects()
            ids = np.append(ids, 10**9 + np.arange(len(object_positions)))
            positions = np.vstack([positions, object_positions])
            velocities = np.vstack([velocities, object_velocities])
        yield view.observe(Instant(index / rate, ids, positions, velocities))


def measure_station(station: Station, seconds: float) -> Iterator[FrameMeasurements]:
    """Measure `station` as if it were video, since only video has points on vehicles."""
    frame_measurements = measure_observations(observe_top_down(station, seconds))
    return (replace(measured, from_video=True) for measured in frame_measurements)


NOISE_STEP_S = 10.0
"""When the noise steps."""


def observe_particles(before: float, after: float, seed: int) -> Iterator[Observation]:
    """400 particles at 25 steps a second, observed at every other step after a warm-up."""
    swarm = Particles(noise=before, seed=seed)
    view = TopDownView(np.zeros(2), np.full(2, swarm.side), SpeedUnit.INPUT_UNITS)
    for index in range(-150, 25 * 16):
        swarm.noise = before if index / 25 < NOISE_STEP_S else after
        swarm.step()
        if index >= 0 and index % 2 == 0:
            instant = Instant(index / 25, np.arange(400), swarm.positions, swarm.velocities * 25)
            yield view.observe(instant)


def draw_noise_step(seed: int) -> tuple[str, float, float]:
    """Return the expected kind, and η before and after: one in 0.05 to 0.3, one in 0.6 to 1."""
    low, high = np.random.default_rng(seed).uniform((0.05, 0.6), (0.3, 1.0))
    return ("ordering", high, low) if seed % 2 else ("disordering", low, high)
