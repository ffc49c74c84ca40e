"""Read and write the model file: one JSON object. Loading it executes no code."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, PlainSerializer, ValidationError, model_validator

from streamd.behavior.agents import plans
from streamd.behavior.agents.arrivals import ARRIVAL_COLUMN_COUNT, MAX_ARRIVALS, ArrivalProcess
from streamd.behavior.agents.motion_priors import MAX_DWELL_TIME_S, MAX_SPACING_M, MotionPriors
from streamd.behavior.learning import trees
from streamd.behavior.learning.model import Model
from streamd.behavior.learning.policy import Policy, count_policy_inputs
from streamd.behavior.perception.obstacles import validate_walls
from streamd.behavior.perception.perceiver import Perception
from streamd.behavior.perception.routes import MAX_ROUTE_SAMPLES, ROUTE_COLUMN_COUNT, RouteField
from streamd.behavior.perception.settings import PerceptionSettings
from streamd.behavior.samples import MAX_COORDINATE_M
from streamd.core.arrays import FloatArray
from streamd.core.settings import Settings
from streamd.core.validation import summarize_validation_error
from streamd.errors import InputError
from streamd.trajectories.text_files import check_file, prefix_errors_with_path

FORMAT = "streamd-behavior"
VERSION = 2
MAX_BYTES = 16 << 20
MAX_CONTAINERS = 1000
"""Limit on lists, objects and keys. Tables are flat, so a valid file has a few dozen."""

FlatTable = Annotated[list[Annotated[float, Field(ge=-1e12, le=1e12)]], Field(fail_fast=True)]
"""A table in row-major order."""
Coordinate = Annotated[float, Field(ge=-MAX_COORDINATE_M, le=MAX_COORDINATE_M)]
_COLUMN_COUNTS = {
    "walls": 4,
    "routes": ROUTE_COLUMN_COUNT,
    "weights": 2,
    "nodes": trees.NODE_COLUMN_COUNT,
    "peers": 4,
    "sway": 4,
    "arrivals": ARRIVAL_COLUMN_COUNT,
    "exemplars": plans.EXEMPLAR_COLUMN_COUNT,
}
_MAX_ROW_COUNTS = {
    "routes": MAX_ROUTE_SAMPLES,
    "nodes": trees.MAX_NODES,
    "arrivals": MAX_ARRIVALS,
    "exemplars": plans.MAX_EXEMPLARS,
}
"""The most that learning writes. A simulation step may iterate over all of these rows."""


_PERCEPTION_KEYS = {
    "step_s": "step_s",
    "radius_m": "radius_m",
    "arcs_deg": "arcs_deg",
    "look_back_s": "look_back_s",
    "stimuli": "stimuli",
}
"""Maps each stored key of `perception` to its `PerceptionSettings` attribute."""


def _encode_perception(settings: PerceptionSettings) -> dict[str, Any]:
    return {key: getattr(settings, name) for key, name in _PERCEPTION_KEYS.items()}


def _decode_perception(stored: object) -> dict[str, Any]:
    """Require every stored key, because `PerceptionSettings` would fill in its defaults."""
    if not isinstance(stored, dict):
        raise ValueError("must be an object")
    if missing_keys := _PERCEPTION_KEYS.keys() - stored.keys():
        raise ValueError(f"the key {min(missing_keys)!r} is missing")
    if unknown_keys := stored.keys() - _PERCEPTION_KEYS.keys():
        raise ValueError(f"the key {min(unknown_keys)!r} is unknown")
    return {name: stored[key] for key, name in _PERCEPTION_KEYS.items()}


class _FileHeader(Settings, extra="ignore"):
    format: Literal["streamd-behavior"]
    version: int


class _ModelFile(_FileHeader, extra="forbid"):
    """The schema of `VERSION`. Field names are the stored keys: all are required, and fixed.

    Only `save_model` and `load_model` map them to the attributes of `Model`.
    """

    perception: Annotated[
        PerceptionSettings, BeforeValidator(_decode_perception), PlainSerializer(_encode_perception)
    ]
    bounds: tuple[Coordinate, Coordinate, Coordinate, Coordinate]
    spacing_m: float = Field(ge=0, le=MAX_SPACING_M)
    longest_stay_s: float = Field(gt=0, le=MAX_DWELL_TIME_S)
    parties_per_s: float = Field(gt=0, le=1e5)
    roots: list[Annotated[int, Field(ge=0, le=MAX_BYTES)]] = Field(max_length=256, fail_fast=True)
    walls: FlatTable
    routes: FlatTable
    weights: FlatTable
    nodes: FlatTable
    peers: FlatTable
    sway: FlatTable
    arrivals: FlatTable
    exemplars: FlatTable

    def get_table(self, name: str) -> FloatArray:
        return np.array(getattr(self, name), np.float64).reshape(-1, _COLUMN_COUNTS[name])

    @model_validator(mode="after")
    def _validate_tables(self) -> Self:
        """Check every value that is used as an index, because the kernels have no bounds checks."""
        for name, column_count in _COLUMN_COUNTS.items():
            _require(len(getattr(self, name)) % column_count == 0, f"{name} ends within a row")
        for name, max_row_count in _MAX_ROW_COUNTS.items():
            _require(
                len(getattr(self, name)) <= max_row_count * _COLUMN_COUNTS[name],
                f"over {max_row_count:,} {name}",
            )
        term_count, forest_input_count = count_policy_inputs(self.perception)
        _require(len(self.weights) in (0, 2 * term_count), "weights do not fit the perception")
        _require(bool(self.weights or self.roots), "there are neither weights nor trees")
        nodes = self.get_table("nodes")
        input_count = forest_input_count if self.weights else len(self.perception.columns)
        internal_nodes = np.flatnonzero(nodes[:, trees.LEFT_CHILD])
        children = nodes[internal_nodes, trees.LEFT_CHILD : trees.RIGHT_CHILD + 1]
        column = nodes[internal_nodes, trees.INPUT_COLUMN]
        referenced_nodes = np.append(self.roots, children).astype(np.int64)
        _require(
            all(root < len(nodes) for root in self.roots)
            and ((children >= internal_nodes[:, None] + 1) & (children < len(nodes))).all()
            and len(np.unique(referenced_nodes)) == len(referenced_nodes)
            and ((column >= 0) & (column < input_count)).all(),
            "nodes do not form trees",
        )
        reference_tracks, sway, arrivals = map(self.get_table, ("peers", "sway", "arrivals"))
        _require(
            len(reference_tracks) > 0 and (reference_tracks >= 0).all(),
            "peers is empty or negative",
        )
        ends = reference_tracks[:, 2] + reference_tracks[:, 3]
        is_in_range = (reference_tracks[:, 3] >= 1).all() and (ends <= len(sway)).all()
        _require(not len(sway) or is_in_range, "peers point outside sway")
        _require(
            len(arrivals) > 0
            and (np.diff(arrivals[:, 0]) >= 0).all()
            and ((arrivals[:, 1] >= 0) & (arrivals[:, 1] <= 60) & (arrivals[:, 8] >= 0)).all(),
            "arrivals is empty, unsorted or out of range",
        )
        exemplars = self.get_table("exemplars")
        _require(
            (exemplars[:, plans.SPEED] >= 0).all() and (exemplars[:, plans.DURATION] >= 0.01).all(),
            "exemplars has a negative speed, or a duration below 0.01 s",
        )
        min_x, min_y, max_x, max_y = self.bounds
        _require(min_x <= max_x and min_y <= max_y, "bounds has a minimum above its maximum")
        return self


class _ModelFileV1(_ModelFile):
    """Version 1 has no `exemplars`, so its agents have no plans."""

    exemplars: FlatTable = Field([], max_length=0)


def _require(condition: bool | np.bool_, message: str) -> None:
    if not condition:
        raise ValueError(message)


def save_model(model: Model, path: Path | str) -> None:
    """Write `model` to `path`. Raises InputError if it exceeds the format's limits."""
    tables = {
        "walls": model.perception.walls,
        "routes": model.perception.routes.route_samples,
        "weights": model.policy.weights,
        "nodes": model.policy.trees.nodes,
        "peers": model.priors.reference_tracks,
        "sway": model.priors.sway,
        "arrivals": model.arrivals.table,
        "exemplars": model.planner.exemplars,
    }
    content: dict[str, Any] = {
        "format": FORMAT,
        "version": VERSION,
        "perception": _encode_perception(model.perception.settings),
        "bounds": model.bounds,
        "spacing_m": model.priors.min_spacing_m,
        "longest_stay_s": model.priors.max_dwell_time_s,
        "parties_per_s": model.arrivals.groups_per_s,
        "roots": model.policy.trees.roots.tolist(),
    } | {name: table.ravel().tolist() for name, table in tables.items()}
    with prefix_errors_with_path(path):
        try:
            Path(path).write_text(_ModelFile(**content).model_dump_json(), encoding="utf-8")
        except ValidationError as error:
            raise InputError(
                f"the model cannot be stored: {summarize_validation_error(error)}"
            ) from None


def load_model(path: Path | str) -> Model:
    """Read the model at `path`. Raises InputError if the file is not a valid model."""
    with prefix_errors_with_path(path):
        check_file(Path(path), MAX_BYTES)
        stored = _parse_model_file(Path(path).read_bytes())
        walls = validate_walls(stored.get_table("walls"))
    forest = trees.TreeEnsemble(stored.get_table("nodes"), np.array(stored.roots, np.int64))
    return Model(
        Perception(stored.perception, walls, RouteField(stored.get_table("routes"))),
        Policy(stored.perception, stored.get_table("weights"), forest),
        MotionPriors(
            stored.get_table("peers"),
            stored.get_table("sway"),
            stored.spacing_m,
            stored.longest_stay_s,
        ),
        plans.Planner(stored.get_table("exemplars")),
        ArrivalProcess(stored.get_table("arrivals"), stored.parties_per_s),
        stored.bounds,
    )


def _parse_model_file(content: bytes) -> _ModelFile:
    content = content.removeprefix(b"\xef\xbb\xbf")
    not_a_model_error = InputError("is not a model from `streamd behavior learn`, or is truncated")
    if sum(map(content.count, (b"[", b"{", b":"))) > MAX_CONTAINERS:
        raise not_a_model_error
    try:
        version = _FileHeader.model_validate_json(content).version
    except ValidationError:
        raise not_a_model_error from None
    schemas: dict[int, type[_ModelFile]] = {1: _ModelFileV1, VERSION: _ModelFile}
    if version not in schemas:
        raise InputError(f"is a model of version {version}, and this streamd reads 1 to {VERSION}")
    try:
        return schemas[version].model_validate_json(content)
    except ValidationError as error:
        # An unknown key is quoted in the message, and may have any length.
        raise InputError(f"is damaged: {summarize_validation_error(error)[:400]}") from None
