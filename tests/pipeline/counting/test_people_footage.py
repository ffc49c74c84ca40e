"""The built-in network in the pipeline. `python -m benchmarks people` has more scenes."""

from itertools import islice

import pytest

from streamd.core.status import MeasurementStatus
from streamd.video.recording import read_video
from testkit.measurement import compute_status_fraction
from testkit.people_accuracy import (
    add_snow,
    make_empty_campus,
    make_standing_crowd,
    measure_campus,
    measure_juelich,
    run_pipeline,
)
from testkit.prerequisites import require_shared_data


def test_campus_count_area_and_lines():
    accuracy = measure_campus()
    assert accuracy.count_error <= 1.5
    assert accuracy.area_m2[0] == pytest.approx(accuracy.area_m2[1], rel=0.3)
    for measured, expected in accuracy.crossings.values():
        assert sum(measured) == pytest.approx(sum(expected), rel=0.15)


def test_oblique_corridor_with_exact_counts():
    accuracy = measure_juelich("uo-240-240-240", exact_counts=True)
    assert accuracy.density[0] == pytest.approx(accuracy.density[1], rel=0.15)
    for measured, expected in accuracy.crossings.values():
        assert measured == pytest.approx(expected, rel=0.15)


def test_crowd_at_rest_from_the_first_frame_is_standing():
    last = run_pipeline(make_standing_crowd(seconds=3))[-1].measurements[0]
    assert last.status is MeasurementStatus.STANDING
    assert last.people > 100


@pytest.mark.parametrize("is_sharp", [False, True])
def test_snow_is_a_crowd_only_for_subject_any(is_sharp):
    frames = list(add_snow(make_empty_campus(seconds=4), is_sharp=is_sharp))
    results = run_pipeline(frames)[25:]
    assert compute_status_fraction(MeasurementStatus.OK, results) == 0
    assert results[-1].measurements[0].unrecognized_motion
    last = run_pipeline(frames, subject="any")[-1].measurements[0]
    assert (last.status, last.people) == (MeasurementStatus.OK, None)


def test_scatter_is_measured_deterministically():
    frames = list(islice(read_video(require_shared_data("video/scatter-1.mp4")), 400, 520))
    first, second = (run_pipeline(frames)[30:] for _ in range(2))
    assert [result.measurements for result in first] == [result.measurements for result in second]
    assert compute_status_fraction(MeasurementStatus.OK, first) > 0.9


def test_calibration_with_absurd_speeds_is_questioned():
    corners = [(0, 0), (1, 0), (1, 1), (0, 1)]
    calibration = [{"picture": (x, y), "ground": (900 * x, 600 * y)} for x, y in corners]
    frames = islice(read_video(require_shared_data("video/marathon.mov")), 75)
    assert "people move at" in run_pipeline(frames, calibration=calibration)[-1].calibration_warning
