import pytest

from streamd.core.points import SpeedUnit
from streamd.core.status import MeasurementStatus, UnreliableReason
from streamd.errors import InputError
from testkit.detector_harness import JAM, OFFLINE, STANDING, DetectorHarness


def make_unreliable(reason):
    return {"status": MeasurementStatus.UNRELIABLE, "reason": reason}


def make_jammed_harness(**options):
    return DetectorHarness(**options).advance(20).advance(15, **JAM)


def test_offline_camera_marks_open_stall_unknown():
    harness = make_jammed_harness().advance(600, cause="connection refused", **OFFLINE)
    assert harness.event_transitions == ["stall open", "stall unknown", "camera_offline open"]
    assert harness.events[1].summary == "The camera is offline: connection refused."
    harness.advance(1, **make_unreliable(UnreliableReason.STARTING)).advance(20, **STANDING)
    assert harness.event_transitions[3:] == ["stall open", "camera_offline ended"]
    assert harness.advance(20).event_transitions[5:] == ["stall ended"]
    assert len(harness.events) == 2


def test_stall_cleared_while_offline_ends_without_reopening():
    harness = make_jammed_harness().advance(5, **OFFLINE).advance(20)
    assert harness.event_transitions == ["stall open", "stall unknown", "stall ended"]


def test_brief_unreliable_interval_keeps_event_open():
    harness = (
        make_jammed_harness()
        .advance(1, **make_unreliable(UnreliableReason.DAMAGED))
        .advance(5, **JAM)
    )
    assert harness.event_transitions == ["stall open"]


def test_restart_during_jam_keeps_stall():
    harness = make_jammed_harness().restart()
    assert [event.kind for event in harness.detector.open_events] == ["stall"]
    harness.advance(1, **make_unreliable(UnreliableReason.STARTING)).advance(120, **JAM)
    assert harness.event_transitions == ["stall open", "stall unknown", "stall open"]
    assert len(harness.events) == 1


def test_loaded_state_continues_detection():
    harness = DetectorHarness().advance(10).restart().advance(0.5, speed=3.5)
    assert harness.event_transitions == ["surge open"]
    state = harness.detector.dump_state()
    assert harness.restart().detector.dump_state() == state


def test_backward_clock_step_keeps_detection_working():
    assert DetectorHarness().advance(10).restart(after_s=-900).advance(5).advance(
        1, speed=3.5
    ).event_transitions == ["surge open"]


def test_view_change_raises_camera_moved_and_resets_baselines():
    harness = make_jammed_harness().advance(3, **make_unreliable(UnreliableReason.CAMERA_MOVING))
    harness.view_id += 1
    assert not harness.advance(0.5, speed=1.7, phi=0.2).detector.is_armed("all")
    harness.advance(70, speed=1.7, phi=0.2)
    assert harness.event_transitions[1:] == [
        "stall unknown",
        "stall ended",
        "camera_moved open",
        "camera_moved ended",
    ]
    assert "outcome is unknown, because the camera moved" in harness.events[0].summary
    assert harness.events[1].onset_seconds == pytest.approx(1035, abs=0.2)


def test_speed_unit_change_raises_no_surge():
    harness = DetectorHarness().advance(10)
    harness.unit = SpeedUnit.BODY_WIDTHS
    assert harness.restart().advance(10, speed=4).event_transitions == []


@pytest.mark.parametrize(("old_speed", "new_speed"), [(0.9, 1.8), (120.0, 1.2)])
def test_changed_calibration_resets_baselines(old_speed, new_speed):
    harness = (
        DetectorHarness().restart(calibration_key="old").advance(70, speed=old_speed, bodies=10)
    )
    harness.restart(calibration_key="new").advance(5, speed=new_speed, bodies=10)
    assert harness.event_transitions == []
    assert harness.advance(2, speed=2 * new_speed, bodies=10).event_transitions == ["surge open"]


def test_renamed_camera_keeps_open_events():
    harness = make_jammed_harness()
    harness.camera = "renamed"
    assert [event.camera for event in harness.restart().detector.open_events] == ["renamed"]


def test_event_ends_when_its_limit_is_removed():
    harness = DetectorHarness(zones={"all": {"count_limit": 50}}).advance(10, people=100)
    harness.restart().advance(1, people=100)
    assert harness.event_transitions == ["crowded open", "crowded ended"]
    assert "limit was removed" in harness.events[0].summary


def test_events_end_when_zone_is_removed_redrawn_or_muted():
    harness = make_jammed_harness(zone_names=("all", "gone", "redrawn", "muted"))
    harness.zone_names = ("all", "redrawn", "muted")
    harness.restart(outlines={"redrawn": [(0, 0), (1, 0), (1, 1)]}, zones={"muted": {"kinds": []}})
    assert [event.zone for event in harness.advance(5, **JAM).detector.open_events] == ["all"]
    assert all("outcome is unknown" in event.summary for event in harness.events[1:])


@pytest.mark.parametrize(
    "reason",
    [
        UnreliableReason.FROZEN,
        UnreliableReason.DARK,
        UnreliableReason.COVERED,
        UnreliableReason.OVERLOADED,
        UnreliableReason.LOW_FRAME_RATE,
    ],
)
def test_camera_blind_opens_after_grace_period_and_ends(reason):
    harness = DetectorHarness().advance(5).advance(9, **make_unreliable(reason)).advance(5)
    assert harness.event_transitions == []
    harness.advance(20, **make_unreliable(reason)).advance(5)
    assert harness.event_transitions == ["camera_blind open", "camera_blind ended"]
    (event,) = harness.events
    times = (event.onset_seconds, event.detected_seconds, event.ended_seconds)
    assert times == pytest.approx((1019, 1029, 1039), abs=0.3)
    assert event.severity == "warning"


def test_starting_reason_has_longer_grace_period():
    harness = DetectorHarness(fps=1).advance(40, **make_unreliable(UnreliableReason.STARTING))
    assert harness.event_transitions == []
    assert harness.advance(30, **make_unreliable(UnreliableReason.STARTING)).event_transitions == [
        "camera_blind open"
    ]


def test_flapping_camera_raises_one_event():
    harness = DetectorHarness()
    for _ in range(10):
        harness.advance(6, **OFFLINE).advance(2)
    assert harness.advance(5).event_transitions == ["camera_offline open", "camera_offline ended"]


def test_offline_event_survives_restart():
    harness = (
        DetectorHarness(fps=1).advance(20, **OFFLINE).restart().advance(20, **OFFLINE).advance(5)
    )
    assert harness.event_transitions == ["camera_offline open", "camera_offline ended"]


def test_camera_event_kinds_and_grace_period_are_configurable():
    assert DetectorHarness(kinds=["surge"]).advance(30, **OFFLINE).event_transitions == []
    assert DetectorHarness(camera_grace_seconds=1).advance(2, **OFFLINE).event_transitions == [
        "camera_offline open"
    ]


def test_newer_or_invalid_state_is_rejected():
    detector = make_jammed_harness().detector
    state = detector.dump_state()
    with pytest.raises(InputError, match="version 4"):
        detector.load_state(state | {"version": 4})
    with pytest.raises(InputError, match=r"invalid: memory\.camera"):
        detector.load_state(state | {"memory": {"zones": 5}})
    with pytest.raises(InputError, match="version 1 is invalid"):
        detector.load_state({"version": 1, "memory": {"zones": 5}, "events": []})
    assert detector.dump_state() == state
