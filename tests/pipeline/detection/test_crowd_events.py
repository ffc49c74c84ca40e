import re

import pytest

from streamd.core.event import Severity
from streamd.core.points import SpeedUnit
from streamd.core.status import MeasurementStatus
from testkit.detector_harness import JAM, OFFLINE, STANDING, DetectorHarness


def test_armed_after_warm_up_and_only_while_reliable():
    harness = DetectorHarness().advance(1)
    assert not harness.detector.is_armed("all")
    assert harness.advance(3).detector.is_armed("all")
    assert not harness.detector.is_armed("no such zone")
    assert not harness.advance(1, **OFFLINE).detector.is_armed("all")
    assert harness.advance(0.1).detector.is_armed("all")


@pytest.mark.parametrize("fps", [2.5, 8, 15, 25, 60])
def test_scatter_raises_one_prompt_surge_at_any_frame_rate(fps):
    harness = DetectorHarness(fps, camera="Tor Süd #1?").advance(10)
    start_s = harness.time_s
    harness.advance(4, speed=3.5, phi=0.3, spread=3).advance(
        10, status=MeasurementStatus.EMPTY, bodies=0, occupancy=0
    )
    assert harness.event_transitions == ["surge open", "surge ended"]
    raised, ended = harness.revisions
    assert 0 < raised.detected_seconds - start_s < 0.5
    assert raised.onset_seconds == pytest.approx(start_s, abs=0.15)
    assert ended.ended_seconds == pytest.approx(start_s + 4, abs=0.5)
    assert (raised.id, raised.revision, ended.revision) == (ended.id, 0, 1)
    assert re.fullmatch(r"[a-z0-9_-]+", raised.id)
    assert raised.severity is Severity.CRITICAL
    assert raised.before["speed"] == pytest.approx(1.2, rel=0.1)
    assert raised.after["speed"] == pytest.approx(3.5, rel=0.1)
    assert raised.region == pytest.approx((0.1, 0.5, 0.9, 0.9), abs=0.07)


def test_standing_crowd_raises_surge_only_by_running():
    assert DetectorHarness().advance(10, **STANDING).advance(2, speed=3.5).event_transitions == [
        "surge open"
    ]
    assert DetectorHarness().advance(10, **STANDING).advance(10, speed=1.3).event_transitions == []


@pytest.mark.parametrize(("body_width_m", "expected"), [(0.15, []), (0.4, ["surge open"])])
def test_surge_needs_a_minimum_estimated_speed(body_width_m, expected):
    crowd = {"body_width_m": body_width_m, "scale_estimated": True}
    harness = DetectorHarness(unit=SpeedUnit.BODY_WIDTHS).advance(30, **crowd)
    assert harness.advance(3, speed=3.5, **crowd).event_transitions == expected


def test_three_runners_raise_no_surge():
    assert (
        DetectorHarness()
        .advance(10)
        .advance(5, status=MeasurementStatus.SPARSE, bodies=3, speed=4, occupancy=0.01)
        .event_transitions
        == []
    )


def test_long_term_baseline_detects_gradual_run():
    assert DetectorHarness(fps=2).advance(600).advance(60, speed=(1.2, 2.6)).event_transitions == [
        "surge open"
    ]


def test_sustained_run_of_a_few_people_becomes_baseline():
    harness = DetectorHarness(fps=2).advance(10, bodies=8).advance(100, speed=3, bodies=8)
    assert harness.event_transitions == ["surge open", "surge ended"]


def test_sustained_run_of_many_people_stays_open():
    assert DetectorHarness(fps=2).advance(10).advance(100, speed=3).event_transitions == [
        "surge open"
    ]


def test_train_is_ignored_but_adjacent_scatter_is_detected():
    harness = (
        DetectorHarness(from_video=True)
        .advance(20, phi=0.3)
        .advance(8, train_speed=12, phi=0.8)
        .advance(20, phi=0.3)
    )
    harness.advance(10, train_speed=(0.2, 10), phi=0.3)
    assert harness.event_transitions == []
    assert harness.advance(1, train_speed=10, speed=3.5).event_transitions == ["surge open"]
    assert harness.events[0].region[1] > 0.4
    assert "rigid object" in harness.suppressed_events[0].suppressed_reason


def test_trajectories_with_one_velocity_are_not_a_vehicle():
    harness = DetectorHarness().advance(20, bodies=10).advance(2, bodies=10, train_speed=4)
    assert harness.event_severities == ["critical surge"]


def test_empty_escalator_raises_no_surge():
    harness = (
        DetectorHarness(from_video=True)
        .advance(20, speed=0.25, bodies=10)
        .advance(60, speed=0.25, bodies=10, train_speed=0.75)
    )
    assert harness.event_transitions == []


def test_starting_escalator_raises_no_ordering():
    assert (
        DetectorHarness(from_video=True)
        .advance(20, phi=0.2)
        .advance(60, phi=0.7, train_speed=0.65)
        .event_transitions
        == []
    )


def test_new_collectiveness_level_becomes_baseline():
    harness = DetectorHarness().advance(10, phi=0.25).advance(1)
    assert harness.event_transitions == ["ordering open"]
    harness.advance(60).advance(1, phi=0.3)
    assert harness.event_transitions == ["ordering open", "ordering ended", "disordering open"]
    assert harness.events[0].before["collectiveness"] == pytest.approx(0.25, abs=0.03)
    assert harness.events[0].after["collectiveness"] == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize("seconds", [3, 10, 30])
def test_collectiveness_ramp_raises_one_event(seconds):
    harness = (
        DetectorHarness()
        .advance(60, phi=0.9)
        .advance(seconds, phi=(0.9, 0.25))
        .advance(100, phi=0.25)
    )
    assert harness.event_transitions == ["disordering open", "disordering ended"]


def test_slow_collectiveness_drift_raises_no_event():
    assert DetectorHarness(fps=2).advance(1200, phi=(0.9, 0.25)).event_transitions == []


@pytest.mark.parametrize("unit", SpeedUnit)
@pytest.mark.parametrize("seconds", [2, 30, 150])
def test_jam_raises_one_stall_at_any_onset_rate(seconds, unit):
    harness = DetectorHarness(fps=5, unit=unit).advance(30)
    harness.advance(seconds, speed=(1.2, 0.25), phi=(0.8, 0.5)).advance(20, phi=0.5, **JAM)
    assert harness.event_transitions == ["stall open"]


def test_stall_stays_open_through_standstill():
    harness = DetectorHarness(fps=2).advance(30).advance(600, **JAM).advance(1800, **STANDING)
    assert harness.event_transitions == ["stall open"]
    assert harness.advance(30).event_transitions == ["stall open", "stall ended"]


@pytest.mark.parametrize(("peak_density", "expected"), [(2.0, []), (3.5, ["stall open"])])
def test_packed_flow_is_jammed_at_a_higher_speed(peak_density, expected):
    harness = DetectorHarness().advance(30).advance(20, speed=0.54, peak_density=peak_density)
    assert harness.event_transitions == expected


@pytest.mark.parametrize(("peak_density", "expected"), [(0.3, []), (1.0, ["stall open"])])
def test_lost_tracks_of_scattered_people_raise_no_stall(peak_density, expected):
    harness = DetectorHarness().advance(30, occupancy=None)
    harness.advance(20, **STANDING | {"occupancy": None}, peak_density=peak_density)
    assert harness.event_transitions == expected


def test_untracked_queue_raises_stall_from_occupancy():
    harness = DetectorHarness().advance(30).advance(30, bodies=(100, 30), occupancy=(0.3, 0.55))
    assert harness.event_transitions == ["stall open"]


def test_thinning_flow_and_stopping_milling_crowd_raise_no_stall():
    assert (
        DetectorHarness()
        .advance(30)
        .advance(30, bodies=12, speed=0.3, occupancy=0.04)
        .event_transitions
        == []
    )
    assert (
        DetectorHarness().advance(30, phi=0.2, spread=3).advance(30, **STANDING).event_transitions
        == []
    )


def test_crowded_has_debounce_and_hysteresis():
    harness = DetectorHarness(
        zone_names=("all", "stairs"), zones={"stairs": {"crowded_above": 0.4}}
    )
    assert harness.advance(10).advance(3, occupancy=0.5).advance(10).event_transitions == []
    for _ in range(5):
        harness.advance(7, occupancy=0.42).advance(7, occupancy=0.38)
    harness.advance(10)
    assert harness.event_transitions == ["crowded open", "crowded ended"]
    assert harness.events[0].zone == "stairs"


def test_sensitivity_and_kinds_apply_per_zone():
    zones = {"sensitive": {"sensitivity": 3}, "muted": {"sensitivity": 3, "kinds": ["stall"]}}
    harness = DetectorHarness(zone_names=("all", "sensitive", "muted"), zones=zones)
    harness.advance(10, speed=1.3).advance(5, speed=1.7)
    assert [(event.zone, event.kind) for event in harness.events] == [("sensitive", "surge")]
