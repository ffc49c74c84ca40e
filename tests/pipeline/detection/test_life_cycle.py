import json
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from streamd.core.points import SpeedUnit
from streamd.core.status import MeasurementStatus, UnreliableReason
from testkit.detector_harness import JAM, OFFLINE, STANDING, DetectorHarness

crowd_states = st.fixed_dictionaries(
    {
        "speed": st.sampled_from([0.0, 1e-9, 0.2, 1.2, 4.0, 1e6]),
        "bodies": st.sampled_from([0, 1, 4, 30, 100]),
        "phi": st.floats(0, 1),
        "occupancy": st.sampled_from([None, 0.0, 0.3, 1.0]),
        "peak_density": st.sampled_from([None, 0.0, 4.5, 9.0]),
        "pressure": st.sampled_from([None, 0.0, 1.0]),
        "is_person": st.sampled_from([True, True, False]),
        "opposing_count": st.sampled_from([0, 3]),
        "train_speed": st.sampled_from([0.0, 0.0, 0.5, 10.0]),
    }
)
faults = st.sampled_from(
    [OFFLINE, STANDING, {"status": MeasurementStatus.UNRELIABLE, "reason": UnreliableReason.DARK}]
)
intervals = st.tuples(st.sampled_from([0.5, 4, 12]), crowd_states | faults, st.integers(0, 9))


@given(st.lists(intervals, min_size=3, max_size=8), st.sampled_from(SpeedUnit))
def test_event_revisions_follow_life_cycle_for_any_input(intervals, unit):
    zones = {"all": {"crowded_above": 0.5, "allowed_heading": 0}}
    harness = DetectorHarness(fps=2, unit=unit, zones=zones).advance(6)
    for seconds, crowd, disruption in intervals:
        harness.advance(seconds, **crowd)
        harness.view_id += disruption == 1
        if disruption == 2:
            harness.restart(zones=zones)
    for event in harness.events + harness.suppressed_events:
        revisions = [revision for revision in harness.revisions if revision.id == event.id]
        assert [revision.revision for revision in revisions] == list(range(len(revisions)))
        assert len({revision.severity for revision in revisions}) == 1
        assert revisions[0].state == "open"
        assert all(revision.ended_seconds is None for revision in revisions[:-1])
        assert (
            event.onset_seconds <= event.detected_seconds <= (event.ended_seconds or harness.time_s)
        )
        json.dumps([event.before, event.after, event.region, event.evidence], allow_nan=False)
    still_open = {
        event.id for event in harness.events + harness.suppressed_events if event.state != "ended"
    }
    assert {event.id for event in harness.restart().detector.open_events} == still_open


def test_version_1_migration_keeps_baselines():
    saved = json.loads(Path(__file__).with_name("state-1.json").read_text())
    detector = DetectorHarness().detector
    detector.load_state(saved)
    old, new = (state["memory"]["zones"]["all"] for state in (saved, detector.dump_state()))
    for median in (old["surge"]["recent"], *(test["baseline"] for test in old["order"]["scales"])):
        del median["deviation"]
    for section, keys in {
        "surge": ("recent", "usual"),
        "stall": ("free_speed", "footprint"),
        "order": ("scales", "stray"),
    }.items():
        assert [new[section][key] for key in keys] == [old[section][key] for key in keys]
    speeds = [past["traits"]["speed"] for past in new["routine"]["precedents"]["surge"]]
    assert len(speeds) == 4
    assert all(2 < speed < 3.5 for speed in speeds)


def test_version_1_state_loads():
    """The state was saved during a jam, after four surges. Never regenerate the file."""
    harness = DetectorHarness()
    harness.detector.load_state(json.loads(Path(__file__).with_name("state-1.json").read_text()))
    harness.time_s = 1200.0
    (stall,) = harness.detector.open_events
    harness.advance(10, **JAM).advance(20)
    assert harness.event_transitions[-1] == "stall ended"
    assert [event.id for event in harness.events] == [stall.id]
    # The saved precedents lie within minutes of each other, so one more must extend their span.
    for _ in range(2):
        harness.time_s += 1800
        harness.advance(20).advance(2, speed=2.6).advance(5)
    assert harness.event_severities[1:] == ["critical surge"] * 2
    assert [event.proposed_routine for event in harness.events[1:]] == [False, True]


def test_version_2_state_loads():
    """The state was saved during a suppressed surge. Never regenerate the file."""
    harness = DetectorHarness()
    harness.detector.load_state(json.loads(Path(__file__).with_name("state-2.json").read_text()))
    harness.time_s = 1020.0
    (surge,) = harness.detector.open_events
    assert [(e.id, e.state) for e in harness.advance(10).suppressed_events] == [(surge.id, "ended")]
