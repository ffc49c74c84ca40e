import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

from streamd.behavior import learn, load_model, read_obstacles, save_model, simulate, simulate_like
from streamd.behavior.learning.model_file import MAX_BYTES
from streamd.errors import InputError
from testkit.prerequisites import SHARED_DATA, require_shared_data, skip_or_fail
from testkit.rule_based_crowds import make_rule_based_crowd, make_tracks
from testkit.tracking_metrics import compute_mean_speed


@pytest.fixture(scope="module")
def model_json(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "small.json"
    walls = np.array([[9, -5, 9, 5]])
    save_model(learn(make_rule_based_crowd(person_count=12), regressor="forest", walls=walls), path)
    return path.read_text()


@pytest.mark.parametrize("regressor", ["blend", "forest", "tree"])
def test_loaded_model_simulates_identically(train_test_split, regressor, tmp_path):
    model = learn(train_test_split[1], regressor=regressor)
    save_model(model, tmp_path / "m")
    loaded = load_model(tmp_path / "m")
    assert loaded.policy.regressor == regressor
    assert np.array_equal(simulate(loaded, 10).positions, simulate(model, 10).positions)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a model"),
        (pickle.dumps({"format": "streamd-behavior"}), "not a model"),
        (b"[" * 100_000, "not a model"),
        (b'{"format": "streamd-behavior", "version": 3}', "version 3, .* reads 1 to 2"),
        (b'{"format": "streamd-behavior", "version": 1}', "damaged: perception"),
        (b" " * (MAX_BYTES + 1), "limit of 16 MB"),
    ],
    ids=["empty", "pickle", "nested", "newer", "header-only", "oversized"],
)
def test_non_model_files_are_rejected(content, message, tmp_path):
    (tmp_path / "m").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_model(tmp_path / "m")


@pytest.mark.parametrize(
    ("table", "index", "message"),
    [("nodes", 3, "do not form trees"), ("exemplars", 1, "duration below")],
)
def test_cyclic_tree_or_zero_duration_is_rejected(model_json, tmp_path, table, index, message):
    content = json.loads(model_json)
    content[table][index] = 0
    (tmp_path / "m").write_text(json.dumps(content))
    with pytest.raises(InputError, match=message):
        load_model(tmp_path / "m")


@pytest.mark.parametrize(
    ("name", "repeat_count", "message"),
    [
        ("roots", 2, "do not form trees"),
        ("nodes", 1000, "over 19,200 nodes"),
        ("routes", 200, "over 30,000 routes"),
        ("arrivals", 2000, "over 20,000 arrivals"),
        ("exemplars", 100, "over 1,000 exemplars"),
    ],
)
def test_oversized_tables_are_rejected(model_json, tmp_path, name, repeat_count, message):
    content = json.loads(model_json)
    content[name] *= repeat_count
    (tmp_path / "m").write_text(json.dumps(content))
    with pytest.raises(InputError, match=message):
        load_model(tmp_path / "m")


@pytest.mark.parametrize("section", [None, "perception"])
def test_missing_or_unknown_key_is_rejected(model_json, section, tmp_path):
    keys = list(json.loads(model_json)[section] if section else json.loads(model_json))
    for key in [*keys, "unexpected"]:
        content = json.loads(model_json)
        target = content[section] if section else content
        if target.pop(key, None) is None:
            target[key] = 1
        (tmp_path / "m").write_text(json.dumps(content))
        message = "not a model" if key in ("format", "version") else f"damaged: .*{key}"
        with pytest.raises(InputError, match=message):
            load_model(tmp_path / "m")


def test_released_model_round_trips_and_simulates(tmp_path):
    path = SHARED_DATA.parent / "released/1af31da/zara01.model"
    if not path.exists():
        skip_or_fail("../shared/released/1af31da/zara01.model")
    model = load_model(shutil.copyfile(path, tmp_path / "released.model"))
    save_model(model, tmp_path / "saved.model")
    expected = json.loads(path.read_text()) | {"version": 2, "exemplars": []}
    assert json.loads((tmp_path / "saved.model").read_text()) == expected
    tracks = simulate(model, seconds=60, seed=1)
    assert len(set(tracks.ids)) > 10
    assert 0.8 < compute_mean_speed(tracks) < 1.5


def test_read_obstacles_from_spreadsheet_csv(tmp_path):
    (tmp_path / "w.csv").write_text("\ufeffWalls\n\nName;X1;X2;Y1;Y2\nnorth;0,5;2;1;3,25\n")
    assert read_obstacles(tmp_path / "w.csv").tolist() == [[0.5, 1, 2, 3.25]]
    (tmp_path / "w.csv").write_text("x1,y1,x2,y2\n0,0,1,1\n0,0,one,1\n")
    with pytest.raises(InputError, match="line 3"):
        read_obstacles(tmp_path / "w.csv")


def test_read_obstacles_from_opentraj_map():
    assert read_obstacles(require_shared_data("tracks/eth/map.xml")).shape == (4, 4)


def test_version_1_model_reproduces_recorded_positions():
    """Fails if stimuli or terms change, which would silently change every stored model."""
    line = np.linspace(-5, 5, 22)
    tracks = make_tracks((0, line), (0, line + 0.8j), (0, 0.3j - line), (0.4, 1j * line))
    simulated = simulate_like(load_model(Path(__file__).with_name("version-1.model")), tracks)
    expected = [[0.3027, -0.7185], [0.6851, 1.7396], [-0.4855, 0.5729], [0.4174, 0.1656]]
    np.testing.assert_allclose(
        simulated.positions[np.isclose(simulated.times_s, 4.8)], expected, atol=1e-3
    )
