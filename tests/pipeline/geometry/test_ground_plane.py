import json

import numpy as np
import pytest

from streamd.core.crowd_measures import compute_polygon_area
from streamd.pipeline.geometry.ground_plane import BODY_HEIGHT_M, HEAD_HEIGHT_M, transfer_points
from streamd.pipeline.geometry.plane_estimator import PlaneEstimator, PlaneEstimatorState
from streamd.pipeline.settings import SceneSettings
from testkit.oblique_crowd import ObliqueCamera
from testkit.people_accuracy import make_exact_count

CORNERS_M = np.array([[-1.0, -0.8], [1, -0.8], [1, 0.8], [-1, 0.8]])
POSITIONS_M = np.random.default_rng(0).uniform(-0.5, 0.5, (20, 2))


def fit_plane(camera, **settings):
    scene = SceneSettings(calibration=camera.make_calibration(CORNERS_M), **settings)
    return scene.fit_ground_plane(camera.aspect)


@pytest.mark.parametrize(
    ("camera", "camera_height"),
    [
        (ObliqueCamera(3, 35, 80), None),
        (ObliqueCamera(7, 17, 35, (640, 480)), None),
        (ObliqueCamera(20, 60, 60), None),
        (ObliqueCamera(3, 90, 55), None),
        (ObliqueCamera(6, 90, 95), 6),
    ],
)
def test_floor_calibration_locates_bodies_and_heads(camera, camera_height):
    plane = fit_plane(camera, camera_height=camera_height)
    for homography, height_m in ((plane.bodies, BODY_HEIGHT_M), (plane.heads, HEAD_HEIGHT_M)):
        measured_m = homography.to_ground(camera.to_image(POSITIONS_M, height_m))
        np.testing.assert_allclose(measured_m, POSITIONS_M, atol=0.06)
        assert measured_m.std(axis=0) == pytest.approx(POSITIONS_M.std(axis=0), rel=0.02)
    feet = transfer_points(camera.to_image(POSITIONS_M, HEAD_HEIGHT_M), plane.heads, plane.floor)
    np.testing.assert_allclose(feet, camera.to_image(POSITIONS_M), atol=0.01)


def test_other_subjects_and_wide_overhead_views_stay_on_the_floor():
    for plane in (fit_plane(ObliqueCamera(3), subject="any"), fit_plane(ObliqueCamera(20, 90))):
        assert plane.bodies is plane.heads is plane.floor


def observe_walkers(camera, speed=1.3, has_perspective=True):
    """Return an estimator that has seen people walk in all directions, with noisy sizes."""
    rng, estimator = np.random.default_rng(0), PlaneEstimator(camera.aspect)
    for time_s in range(60):
        positions_m, headings = rng.uniform(-4, 4, (12, 2)), rng.uniform(0, 2 * np.pi, 12)
        velocities = np.c_[np.cos(headings), np.sin(headings)] * rng.normal(
            speed, speed / 7, (12, 1)
        )
        heads, scales = camera.project_points(positions_m, HEAD_HEIGHT_M)
        scales = (scales if has_perspective else scales.mean()) * rng.lognormal(0, 0.1, 12)
        estimator.add_count(make_exact_count(time_s, heads, 0.5 * scales / camera.size[1]))
        start, end = (
            camera.to_image(positions_m + dt_s * velocities, BODY_HEIGHT_M) for dt_s in (0, 0.01)
        )
        estimator.add_walkers(start, (end - start) / 0.01, np.ones(12), is_upright=True)
    return estimator


def compute_area_ratio(camera, estimator):
    floor = estimator.fit_camera().build_plane().floor
    area_m2 = compute_polygon_area(floor.to_ground(camera.to_image(3 * CORNERS_M)))
    return area_m2 / compute_polygon_area(3 * CORNERS_M)


@pytest.mark.parametrize("has_perspective", [True, False])
@pytest.mark.parametrize(
    "camera", [ObliqueCamera(7, 17, 35), ObliqueCamera(8, 40, 70), ObliqueCamera(15, 80, 60)]
)
def test_estimated_area_is_within_15_percent(camera, has_perspective):
    estimator = observe_walkers(camera, has_perspective=has_perspective)
    assert compute_area_ratio(camera, estimator) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("speed", [0.2, 5.0])
def test_shuffling_or_running_barely_changes_the_scale(speed):
    camera = ObliqueCamera(8, 40, 70)
    assert compute_area_ratio(camera, observe_walkers(camera, speed)) == pytest.approx(1, abs=0.2)


def test_estimate_survives_restart():
    estimator = observe_walkers(ObliqueCamera())
    saved = json.loads(json.dumps(estimator.dump_state().to_json()))
    restarted = PlaneEstimator(16 / 9, PlaneEstimatorState.parse_state(saved, "ground plane"))
    assert restarted.fit_camera().height_m == pytest.approx(estimator.fit_camera().height_m, 1e-3)
    assert PlaneEstimator(16 / 9).fit_camera() is None
