import copy
import json
from pathlib import Path

import pytest

from streamd.errors import InputError
from streamd.pipeline.detection.settings import AlertSettings
from streamd.pipeline.geometry.plane_estimator import PlaneEstimator
from streamd.pipeline.pipeline import Pipeline
from streamd.pipeline.settings import SceneSettings


@pytest.mark.parametrize("part", ["observer", "meter", "detector"])
def test_newer_state_version_is_rejected(part):
    pipeline = Pipeline("gate", SceneSettings(), AlertSettings())
    state = pipeline.dump_state()
    pipeline.load_state(state)
    version = state[part]["version"]
    state[part]["version"] += 1
    with pytest.raises(InputError, match=f"version {version + 1}; this release reads {version}"):
        pipeline.load_state(state)


def make_state():
    """Return a state in the current format, migrated from a detector's version 1."""
    pipeline = Pipeline("gate", SceneSettings(), AlertSettings())
    fixture = Path(__file__).parent / "detection" / "state-1.json"
    pipeline.load_state(pipeline.dump_state() | {"detector": json.loads(fixture.read_text())})
    state = pipeline.dump_state()
    state["meter"]["ground_plane"] = PlaneEstimator(1.0).dump_state().to_json()
    return state


def list_objects(value, key=None):
    """Return the JSON objects in `value` that have fixed keys, outermost first."""
    if isinstance(value, list):
        return [match for item in value for match in list_objects(item)]
    if not isinstance(value, dict):
        return []
    is_mapping = key in (
        "zones",
        "weights",
        "precedents",
        "before",
        "after",
        "traits",
        "evidence",
        "notified_features",
    )
    nested = [match for name, item in value.items() for match in list_objects(item, name)]
    return nested if is_mapping else [value, *nested]


def test_migrated_state_round_trips_unchanged():
    pipeline, state = Pipeline("gate", SceneSettings(), AlertSettings()), make_state()
    pipeline.load_state(copy.deepcopy(state))
    assert json.dumps(pipeline.dump_state()) == json.dumps(state)


@pytest.mark.parametrize("stage", ["observer", "meter", "detector"])
def test_unknown_or_missing_key_is_rejected_at_every_level(stage):
    pipeline, state = Pipeline("gate", SceneSettings(), AlertSettings()), make_state()
    for stored_object in [state, *list_objects(state[stage])]:
        stored_object["unexpected"] = 0
        with pytest.raises(InputError, match="unexpected"):
            pipeline.load_state(state)
        del stored_object["unexpected"]
        for key in list(stored_object):
            value = stored_object.pop(key)
            with pytest.raises(InputError, match=key):
                pipeline.load_state(state)
            stored_object[key] = value


@pytest.mark.parametrize("flow_field", [[[0.0]], {"row": 1}, "text", None])
def test_malformed_grid_is_rejected(flow_field):
    pipeline, state = Pipeline("gate", SceneSettings(), AlertSettings()), make_state()
    state["meter"]["customs"] = flow_field
    with pytest.raises(InputError, match="flow field is invalid: customs"):
        pipeline.load_state(state)
