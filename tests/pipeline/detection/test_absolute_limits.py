"""Events that need no baseline, and baselines that an episode must not distort."""

import numpy as np
import pytest

from streamd.core.points import SpeedUnit
from streamd.core.status import MeasurementStatus
from testkit.detector_harness import JAM, STANDING, DetectorHarness

EMPTY = {"status": MeasurementStatus.EMPTY, "bodies": 0, "occupancy": 0.0}


def test_rising_density_raises_warning_then_critical():
    harness = DetectorHarness(fps=2).advance(400, peak_density=(1, 6.5), **STANDING)
    assert harness.event_severities == ["warning crowded", "critical crowded"]
    onsets_s = [event.onset_seconds - 1000 for event in harness.events]
    assert onsets_s == pytest.approx([400 * 3 / 5.5, 400 * 4.5 / 5.5], abs=1)
    harness.advance(15, peak_density=8, **STANDING)
    assert [event.escalation_count for event in harness.events] == [0, 1]
    harness.advance(10, peak_density=4.5, **STANDING)
    assert [event.state for event in harness.events] == ["open", "ended"]


def test_crowd_first_seen_packed_raises_one_critical_event():
    values = {"people": 300, "density": 3.0, "peak_density": 7.0}
    harness = DetectorHarness().advance(8, scale_estimated=True, **values, **STANDING)
    assert harness.event_severities == ["critical crowded"]
    assert harness.events[0].after == values
    assert "scale is estimated" in harness.events[0].summary


def test_brief_density_peak_raises_no_event():
    harness = DetectorHarness().advance(3, peak_density=7).advance(10, peak_density=2)
    assert harness.events == []


def test_open_count_limit_event_does_not_hide_density_event():
    harness = DetectorHarness(zones={"all": {"count_limit": 120, "density_warning": 3}})
    assert harness.advance(10, people=120, peak_density=2).events == []
    harness.advance(10, people=130, peak_density=2).advance(10, people=130, peak_density=3.5)
    assert harness.event_severities == ["warning crowded"] * 2
    assert "130 people, over its limit of 120" in harness.events[0].summary


def test_second_packed_area_escalates():
    one_area = np.zeros((48, 64))
    one_area[:12, :16] = 4.5
    two_areas = one_area + one_area[::-1, ::-1]
    harness = DetectorHarness().advance(60, peak_density=4.5, density_map=one_area)
    assert [(e.region, e.escalation_count) for e in harness.events] == [((0, 0, 0.25, 0.25), 0)]
    harness.advance(5, peak_density=4.5, density_map=two_areas)
    assert [(e.region, e.escalation_count) for e in harness.events] == [((0, 0, 1, 1), 1)]


@pytest.mark.parametrize(
    ("density", "pressure", "spread", "expected_count"),
    [(4.1, 2.0, 3, 0), (8.0, 0.01, 3, 0), (6.0, 0.2, 0.15, 0), (6.0, 0.2, 3, 1)],
)
def test_turbulence_needs_density_pressure_and_unsteady_motion(
    density, pressure, spread, expected_count
):
    harness = DetectorHarness().advance(10, peak_density=density, pressure=pressure, spread=spread)
    assert harness.event_severities.count("critical turbulence") == expected_count


@pytest.mark.parametrize(
    ("heading", "opposing_count", "expected_count"), [(0, 0, 0), (0, 1, 1), (90, 0, 0), (180, 0, 1)]
)
def test_counterflow_needs_opposing_heading(heading, opposing_count, expected_count):
    harness = DetectorHarness(zones={"all": {"allowed_heading": heading}})
    harness.advance(10, opposing_count=opposing_count)
    assert harness.event_severities == ["warning counterflow"] * expected_count


def test_brief_step_backward_raises_no_counterflow():
    harness = DetectorHarness(zones={"all": {"allowed_heading": 0}}).advance(5)
    assert harness.advance(1.5, opposing_count=3).advance(5).events == []


@pytest.mark.parametrize(("unit", "speed"), [(SpeedUnit.METERS, 4), (SpeedUnit.BODY_WIDTHS, 7)])
def test_run_into_empty_view_raises_surge(unit, speed):
    harness = DetectorHarness(unit=unit).advance(5, **EMPTY).advance(1.5, speed=speed)
    assert harness.event_severities == ["critical surge"]


@pytest.mark.parametrize(
    ("unit", "speed", "delay_s"),
    [(SpeedUnit.METERS, 4, 1), (SpeedUnit.BODY_WIDTHS, 8, 3.2), (SpeedUnit.BODY_WIDTHS, 6, 5.8)],
)
def test_run_from_first_frame_raises_surge(unit, speed, delay_s):
    (event,) = DetectorHarness(unit=unit).advance(25, speed=speed).events
    assert (event.kind, event.detected_seconds) == ("surge", pytest.approx(1000 + delay_s, abs=0.5))


@pytest.mark.parametrize("body_width_m", [0.18, None])
def test_speed_in_body_widths_alone_raises_no_surge(body_width_m):
    harness = DetectorHarness(unit=SpeedUnit.BODY_WIDTHS).advance(5, **EMPTY)
    assert harness.advance(30, speed=8, body_width_m=body_width_m).events == []


@pytest.mark.parametrize(("extent", "expected"), [(0.1, ["critical surge"]), (1.0, [])])
def test_few_fast_bodies_in_video_raise_surge_only_as_a_group(extent, expected):
    harness = DetectorHarness(from_video=True).advance(5, speed=1, bodies=300)
    harness.advance(1.5, speed=1, bodies=300, runner_count=20, runner_extent=extent)
    assert harness.event_severities == expected


@pytest.mark.parametrize("run_s", [3, 15, 100])
def test_run_at_startup_leaves_no_wrong_baseline(run_s):
    harness = DetectorHarness(unit=SpeedUnit.BODY_WIDTHS).advance(run_s, speed=7, bodies=30)
    harness.advance(10, speed=1.3, bodies=30)
    assert "stall" not in [event.kind for event in harness.events]
    start_s = harness.time_s
    event = harness.advance(1, speed=3.5, bodies=30).events[-1]
    assert (event.kind, event.detected_seconds) == ("surge", pytest.approx(start_s, abs=0.6))


def test_motion_without_people_is_suppressed_and_not_learned():
    harness = DetectorHarness().advance(20, speed=0.8, is_person=False)
    harness.advance(100, speed=3, is_person=False).advance(5, bodies=10)
    assert harness.events == []
    (event,) = harness.suppressed_events
    assert (event.kind, event.severity, event.state) == ("surge", "routine", "ended")
    assert "no people are recognized" in event.suppressed_reason
    assert harness.advance(2, bodies=10, speed=2.6).event_severities == ["critical surge"]


@pytest.mark.parametrize("duration_s", [480, 3600])
def test_slow_halt_raises_stall(duration_s):
    harness = DetectorHarness(fps=1).advance(40, speed=1.3, bodies=30)
    harness.advance(0.8 * duration_s, speed=(1.3, 0.26), bodies=30)
    assert harness.event_transitions == ["stall open"]


def test_shuffling_crowd_that_halts_raises_stall():
    harness = DetectorHarness(fps=2).advance(20, speed=0.25).advance(60, speed=(0.25, 0.01))
    assert harness.event_transitions == ["stall open"]


@pytest.mark.parametrize(("density", "expected"), [(1.5, []), (3.5, ["critical stall"])])
def test_shrinking_crowd_that_halts_raises_stall_if_packed(density, expected):
    harness = DetectorHarness(fps=2).advance(20, peak_density=density)
    harness.advance(60, speed=(1.2, 0.05), bodies=(100, 50), occupancy=None, peak_density=density)
    assert harness.event_severities == expected


@pytest.mark.parametrize(("people", "expected"), [(2, []), (80, ["critical stall"])])
def test_occupancy_raises_stall_only_with_counted_people(people, expected):
    harness = DetectorHarness().advance(20, people=80).advance(20, bodies=2, people=people)
    assert harness.event_severities == expected


def test_markedly_worse_surge_escalates_once():
    harness = DetectorHarness().advance(10, bodies=14).advance(20, speed=3, bodies=14)
    assert [event.escalation_count for event in harness.events] == [0]
    (event,) = harness.advance(30, speed=3, bodies=100).events
    assert event.escalation_count == 1
    assert "become worse" in event.summary


def test_open_stall_hides_no_other_kind():
    harness = DetectorHarness(fps=5).advance(20).advance(90, **JAM).advance(15, phi=0.2, **JAM)
    harness.advance(10, peak_density=6, pressure=0.3, spread=3, phi=0.2, **JAM).advance(
        1, speed=3.5
    )
    kinds = [event.kind for event in harness.events]
    assert kinds == ["stall", "disordering", "turbulence", "crowded", "surge"]
