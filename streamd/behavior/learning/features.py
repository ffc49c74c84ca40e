"""Features of the linear steering model: stimuli as vectors in a goal-aligned frame.

A vector is a complex number whose real axis points at the goal and whose imaginary axis points
left. With one weight per component, steering is mirror-symmetric, which halves the data needed.
"""

from dataclasses import dataclass

import numpy as np

from streamd.behavior.perception import stimulus_layout as layout
from streamd.behavior.perception.geometry import ComplexArray
from streamd.behavior.perception.settings import PerceptionSettings
from streamd.core.arrays import FloatArray, IntArray
from streamd.core.complex_math import magnitude
from streamd.core.jit import jit_nogil

SOCIAL_VECTORS = (
    "route",
    "return_route",
    "companion",
    "companion_velocity",
    "companion_aim",
    "dodge",
)
"""Vector stimuli that, like the agent's own motion terms, also get gated copies."""
OTHER_VECTOR_SCALE, REPULSION_SCALE, SCALAR_SCALE = 0.05, 0.2, 0.02
"""These terms are numerous. Scaling them down makes the ridge penalty on them stronger."""
DEFAULT_PREFERRED_SPEED_M_S = 1.0
"""Replaces the preferred speed when the `pace` stimulus is disabled."""
_OWN_TERM_COUNT = 8


@dataclass(frozen=True, slots=True)
class SteeringFeatures:
    """The inputs of the linear model, with one row per agent."""

    terms: ComplexArray
    """Regression terms, with shape (agents, terms)."""
    preferred_speed: FloatArray
    to_goal_frame: ComplexArray
    """Unit rotations from each agent's frame to its goal-aligned frame."""


class FeatureExtractor:
    """Converts rows of stimuli to `SteeringFeatures`, using only those that `settings` enables."""

    def __init__(self, settings: PerceptionSettings) -> None:
        names, self._radius_m = list(settings.columns), settings.radius_m
        self.enabled_mask = np.array(list(settings.columns.values()))
        self._social_columns = np.array([names.index(f"{name}_ahead") for name in SOCIAL_VECTORS])
        neighborhood_columns = [
            i for i in range(layout.CLOSEST, len(names)) if self.enabled_mask[i]
        ]
        vector_columns = [i for i in neighborhood_columns if names[i].endswith("_ahead")]
        self._other_columns = np.array(
            [i for i in vector_columns if i not in self._social_columns], np.int64
        )
        scalar_columns = [
            i for i in neighborhood_columns if not names[i].endswith(("_ahead", "_left"))
        ]
        self._scalar_columns = np.array(scalar_columns, np.int64)
        # Center the scalars so that all are 0 with no neighbor or wall in range.
        isolated_values = np.zeros(len(names))
        isolated_values[[layout.CLOSEST, layout.OBSTACLE]] = settings.radius_m
        isolated_values[layout.COLLISION] = layout.COLLISION_HORIZON_S
        self._scalar_baselines = isolated_values[self._scalar_columns]
        self._scalar_gains = np.array(
            [20.0 if names[i].endswith("_area") else 1.0 for i in scalar_columns]
        )

    def __call__(self, stimuli: FloatArray) -> SteeringFeatures:
        values = stimuli * self.enabled_mask
        if not self.enabled_mask[layout.PACE]:
            values[:, layout.PACE] = DEFAULT_PREFERRED_SPEED_M_S
        scalars = np.arcsinh(
            (values.take(self._scalar_columns, axis=1) - self._scalar_baselines)
            * self._scalar_gains
        )
        has_history = float(self.enabled_mask[layout.HISTORY])
        terms, rotation = _compute_terms(
            values, self._social_columns, self._other_columns, scalars, has_history, self._radius_m
        )
        return SteeringFeatures(terms, values[:, layout.PACE], rotation)


@jit_nogil
def _compute_terms(
    values: FloatArray,
    social_columns: IntArray,
    other_columns: IntArray,
    scalars: FloatArray,
    has_history: float,
    radius: float,
) -> tuple[ComplexArray, ComplexArray]:
    gated_term_count, scalar_count = _OWN_TERM_COUNT + len(social_columns), scalars.shape[1]
    terms = np.empty(
        (len(values), 4 * gated_term_count + len(other_columns) + 2 + scalar_count), np.complex128
    )
    rotations = np.empty(len(values), np.complex128)
    for i in range(len(values)):
        row, agent_terms = values[i], terms[i]
        distance, angle = row[layout.GOAL], row[layout.GOAL + 1]
        preferred_speed, elapsed_s = row[layout.PACE], row[layout.PACE + 1]
        rotation = rotations[i] = complex(np.cos(angle), -np.sin(angle))
        # Scale by speed: a correction that suits a walker would displace someone standing.
        mobility = min(1.0, preferred_speed / 0.8)
        _write_own_terms(row, rotation, mobility, has_history, agent_terms)
        rotation_scale, term_index = rotation * mobility, _OWN_TERM_COUNT
        for column in social_columns:
            agent_terms[term_index] = _read_vector(row, column) * rotation_scale
            term_index += 1
        # Gated copies of the terms for slow agents, those near the goal, and new arrivals.
        for gate_exponent in ((preferred_speed / 0.7) ** 2, distance / 2, elapsed_s / 2):
            gate = np.exp(-gate_exponent)
            for term in range(gated_term_count):
                agent_terms[term_index] = agent_terms[term] * gate
                term_index += 1
        for column in other_columns:
            agent_terms[term_index] = _read_vector(row, column) * (
                rotation_scale * OTHER_VECTOR_SCALE
            )
            term_index += 1
        for column in (layout.CLOSEST + 1, layout.OBSTACLE + 1):
            nearest = _read_vector(row, column)
            repulsion = (1 - magnitude(nearest) / radius) / (magnitude(nearest) + 0.05)
            agent_terms[term_index] = nearest * repulsion * (rotation_scale * REPULSION_SCALE)
            term_index += 1
        for k in range(scalar_count):
            agent_terms[term_index + k] = scalars[i, k] * (mobility * SCALAR_SCALE * (1 + 1j))
    return terms, rotations


@jit_nogil
def _write_own_terms(
    row: FloatArray,
    rotation: complex,
    mobility: float,
    has_history: float,
    agent_terms: ComplexArray,
) -> None:
    velocity = row[layout.OWN] * rotation
    distance = row[layout.GOAL]
    preferred_speed = row[layout.PACE]
    lag, time_left = row[layout.PACE + 2], max(row[layout.PACE + 3], 0.0) + 2
    agent_terms[0] = velocity - preferred_speed
    agent_terms[1] = preferred_speed
    agent_terms[2] = (
        min((distance + 2 * preferred_speed) / time_left, 2 * preferred_speed + 0.3)
        - preferred_speed
    )
    agent_terms[3] = min(max(lag / time_left, -1.0), 1.0)
    agent_terms[4] = np.tanh(lag / 2) * mobility
    agent_terms[5] = (_read_vector(row, layout.HISTORY + 8) * rotation - velocity) * has_history
    agent_terms[6] = min(distance, 5.0) * 0.06 * mobility
    agent_terms[7] = 0.4j * min(max(row[layout.HISTORY + 6], -1.0), 1.0) * velocity * mobility


@jit_nogil
def _read_vector(row: FloatArray, column: int) -> complex:
    return complex(row[column], row[column + 1])
