"""The long runs of the alert evaluation: whole simulated days, and an hour through a codec."""

from collections.abc import Iterator

import cv2

from benchmarks.bench_alerts import summarize_false_alarms
from benchmarks.results import BenchmarkResult
from streamd.core.event import Severity
from testkit.alerts import scenarios, synthetic_video
from testkit.alerts.runs import detect_events, measure_frames, measure_observations

HOUR_S = 3600.0


def run_benchmark() -> Iterator[BenchmarkResult]:
    cv2.setNumThreads(0)
    for benchmark in (measure_steady_days, measure_steady_video, measure_station_day):
        yield from benchmark()


def measure_steady_days() -> Iterator[BenchmarkResult]:
    """Each of three crowds goes through a day's rise and fall in 8 hours."""
    runs = []
    for seed, entrance_count in enumerate(scenarios.ENTRANCE_COUNTS.values(), start=100):
        scene = scenarios.SteadyDay(entrance_count, 8 * HOUR_S, seed)
        runs.append(
            detect_events(measure_observations(scenarios.observe_top_down(scene, 8 * HOUR_S)))
        )
    yield summarize_false_alarms("24 hours of steady crowds, as points", runs)


def measure_steady_video() -> Iterator[BenchmarkResult]:
    runs = []
    for seed, entrance_count in enumerate(scenarios.ENTRANCE_COUNTS.values(), start=200):
        scene = scenarios.SteadyDay(entrance_count, HOUR_S / 3, seed)
        frames = synthetic_video.render_scene(scene, HOUR_S / 3, fps=12, size=(480, 270))
        runs.append(detect_events(measure_frames(synthetic_video.transcode_h264(frames, fps=12))))
    yield summarize_false_alarms("An hour of steady crowds, through pixels and H.264", runs)


def measure_station_day() -> Iterator[BenchmarkResult]:
    """A train every 6 minutes for 18 hours. The operator confirms each proposed routine."""
    station = scenarios.Station(360.0, scatter_at=60, jam_at=120, seed=300)
    run = detect_events(scenarios.measure_station(station, 18 * HOUR_S), confirm_routines=True)
    notified = [event for event in run.events if event.severity is not Severity.ROUTINE]
    trains = [int(event.detected_seconds // station.period_s) for event in notified]
    for kind, train in (("surge", station.scatter_at), ("stall", station.jam_at)):
        start_s = train * station.period_s + station.INCIDENT_S
        delays = [e.detected_seconds - start_s for e in notified if e.kind == kind]
        delays = [delay for delay in delays if 0 <= delay < 60]
        yield BenchmarkResult(
            f"Station day: {kind} among a train's passengers",
            f"raised after {delays[0]:.1f} s" if delays else "missed",
            target="not routine",
            met=bool(delays),
        )
    first_hour_count = sum(train < 10 for train in trains)
    later_count = sum(
        train >= 10 and train not in (station.scatter_at, station.jam_at) for train in trains
    )
    yield BenchmarkResult(
        "Station day: 180 trains",
        f"{len(run.events) - len(notified)} routine events; "
        f"others: {first_hour_count} in the first hour, "
        f"{later_count} on the ordinary trains after it",
        target="none after the first hour",
        met=not later_count,
    )
    rigid_object_surges = [
        e for e in run.events if e.kind == "surge" and not station.is_rush(e.detected_seconds)
    ]
    yield BenchmarkResult(
        "Station day: surges of trains or the escalator",
        str(len(rigid_object_surges)),
        target="0",
        met=not rigid_object_surges,
    )
