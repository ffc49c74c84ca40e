from itertools import takewhile

import cv2
import numpy as np
import pytest

from streamd.behavior import track
from streamd.behavior.agents.spawns import select_rows
from streamd.behavior.person_tracking.heads import HeadDetector
from streamd.core.frame import Frame
from streamd.errors import InputError
from streamd.simulation.render import Renderer
from streamd.simulation.replay import interpolate_trajectories
from streamd.trajectories.formats.tsai import read_tsai
from streamd.trajectories.options import ReadOptions
from streamd.trajectories.reader import read_trajectories
from streamd.video.recording import read_video
from testkit.oblique_crowd import ObliqueCamera
from testkit.prerequisites import require_shared_data
from testkit.rule_based_crowds import make_tracks
from testkit.tracking_metrics import compute_clear_mot, compute_mean_speed

CAMERA = ObliqueCamera(size=(480, 270))
SIZE_M = np.array([16.0, 9.0])
FRACTIONS = np.linspace(0, 1, 101)
TRUE_TRACKS = make_tracks(
    (0, 1 + 2j + 13 * FRACTIONS),
    (0, 14 + 2.6j - 12 * FRACTIONS),
    (1, 2 + 8j + (10 - 3j) * FRACTIONS),
    (1, 2 + 7.2j + (10 - 3j) * FRACTIONS),
    step_s=0.1,
)


def render_frames(tracks):
    renderer = Renderer((0, 0, *SIZE_M), (480, 270))
    return (
        renderer.render_frame(time_s, states)
        for time_s, states in interpolate_trajectories(tracks, 10)
    )


def to_ground(fractions):
    return fractions * SIZE_M


def test_passing_and_adjacent_people_get_one_track_each():
    tracked = track(render_frames(TRUE_TRACKS), to_ground)
    scores = compute_clear_mot(TRUE_TRACKS, tracked, max_distance_m=0.3)
    assert len(set(tracked.ids)) == 4
    assert scores["mota"] > 0.9
    assert scores["num_switches"] == 0
    assert compute_mean_speed(tracked) == pytest.approx(compute_mean_speed(TRUE_TRACKS), rel=0.03)


def test_track_continues_across_occlusion():
    hidden = (TRUE_TRACKS.times_s > 4) & (TRUE_TRACKS.times_s < 5.5) & (TRUE_TRACKS.ids == 3)
    assert len(set(track(render_frames(select_rows(TRUE_TRACKS, ~hidden)), to_ground).ids)) == 4


def test_masked_region_has_no_detections():
    tracked = track(render_frames(TRUE_TRACKS), to_ground, [[(0, 0), (1, 0), (1, 0.4), (0, 0.4)]])
    assert len(set(tracked.ids)) == 2


def make_ground_mapping(camera):
    corners_m = np.float32([(-3, -3), (3, -3), (3, 3), (-3, 3)])
    matrix = cv2.getPerspectiveTransform(np.float32(camera.to_image(corners_m)), corners_m)
    return lambda fractions: cv2.perspectiveTransform(fractions[None], matrix)[0]


def render_oblique_frames(tracks, has_vehicle=False):
    for time_s, states in interpolate_trajectories(tracks, 5):
        frame = CAMERA.render_frame(time_s, states)
        if has_vehicle:
            left = round(40 * time_s)
            cv2.rectangle(frame.luma, (left, 185), (left + 130, 240), 40, cv2.FILLED)
            cv2.rectangle(frame.luma, (left + 20, 190), (left + 110, 207), 220, cv2.FILLED)
        yield frame


def test_standing_people_are_tracked_and_leave_no_ghost():
    stands_then_leaves = 1j + np.maximum(0.2 * np.arange(70) - 9, 0)
    truth = make_tracks((0, np.full(70, -2 + 0j)), (0, stands_then_leaves), step_s=0.2)
    tracked = track(render_oblique_frames(truth), make_ground_mapping(CAMERA))
    assert len(set(tracked.ids)) == 2
    assert compute_clear_mot(truth, tracked, max_distance_m=0.5)["mota"] > 0.9


def test_vehicle_is_not_tracked():
    truth = make_tracks((0, -4 + 2j + 8 * FRACTIONS), step_s=0.08)
    tracked = track(render_oblique_frames(truth, has_vehicle=True), make_ground_mapping(CAMERA))
    assert len(set(tracked.ids)) == 1
    np.testing.assert_allclose(tracked.positions[:, 1], 2, atol=0.5)


def test_walkers_are_tracked_where_the_network_sees_no_heads(monkeypatch):
    monkeypatch.setattr(HeadDetector, "compute_density", lambda *_: np.zeros((34, 60)))
    assert len(set(track(render_frames(TRUE_TRACKS), to_ground).ids)) == 4


def test_people_waiting_on_a_platform_are_tracked_from_the_start():
    camera = ObliqueCamera(7.0, 26.0, 42.0, (428, 240))
    frames = read_video(require_shared_data("video/platform.mov"))
    tracked = track(takewhile(lambda frame: frame.time_s < 10, frames), make_ground_mapping(camera))
    people = [select_rows(tracked, tracked.ids == person_id) for person_id in set(tracked.ids)]
    standing_count = sum(
        np.ptp(person.times_s) > 8 and np.ptp(person.positions, axis=0).max() < 1
        for person in people
    )
    # Model-labelled: eight people whose heads are in view stand throughout.
    assert 5 <= standing_count <= 9


def test_cart_on_a_walkway_is_not_tracked():
    camera = ObliqueCamera(9.0, 19.0, 42.0, (238, 158))
    frames = read_video(require_shared_data("steady/ucsd-test-24.mp4"))
    tracked = track(frames, make_ground_mapping(camera))
    feet = camera.to_image(tracked.positions[np.isclose(tracked.times_s, 14)])
    # Model-labelled: the cart's extent in that frame, in fractions of the image.
    is_on_cart = ((feet > (0.38, 0.6)) & (feet < (0.51, 0.85))).all(axis=1)
    assert len(feet) >= 5
    assert not is_on_cart.any()


def test_calibration_in_wrong_unit_is_rejected():
    with pytest.raises(InputError, match="check that it is in meters"):
        track(render_frames(TRUE_TRACKS), lambda fractions: 100 * to_ground(fractions))


@pytest.mark.parametrize(("shift", "message"), [(0, "no person was detected"), (5, "camera moves")])
def test_empty_or_panning_video_raises_input_error(shift, message):
    background = np.random.default_rng(0).integers(0, 255, (270, 480, 3), np.uint8)
    images = [np.roll(background, shift * index, axis=1) for index in range(30)]
    frames = [
        Frame(i / 10, image[..., 0], lambda _, image=image: image) for i, image in enumerate(images)
    ]
    with pytest.raises(InputError, match=message):
        track(frames, to_ground)


def test_pets_tracks_match_annotation():
    calibration = require_shared_data("tracks/pets/View_001.xml")
    options = ReadOptions(fps=10, calibration=calibration)
    truth = read_trajectories(require_shared_data("tracks/pets/PETS2009-S2L1.xml"), options)
    camera_model = read_tsai(calibration)
    tracked = track(
        read_video(require_shared_data("video/campus.avi")),
        lambda xy: camera_model.to_ground(xy * camera_model.size),
    )
    assert compute_clear_mot(truth, tracked)["mota"] >= 0.9
    # Model-labelled: the annotation omits two distant people, by the stairs and by the cars.
    assert abs(len(set(tracked.ids)) - (len(set(truth.ids)) + 2)) <= 2
    assert compute_mean_speed(tracked) == pytest.approx(compute_mean_speed(truth), rel=0.1)
