"""False alarms on the steady clips, and the detection of a speed-up spliced into them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle
from statistics import median

import numpy as np

from benchmarks.results import DATA_DIRECTORY, BenchmarkResult
from streamd.core.measurement import FrameMeasurements
from streamd.core.status import MeasurementStatus
from streamd.pipeline.detection.speeds import MIN_RUNNER_COUNT, SPEED_THRESHOLDS
from streamd.video.recording import read_video
from testkit.alerts import steady
from testkit.alerts.runs import DetectionRun, detect_events, measure_frames

MIN_CAUGHT_FRACTION = 0.9
EXTENDED_DURATION_S = 20.0


class SteadyTally:
    """The results of one part of the scenes."""

    def __init__(self, part: str) -> None:
        self.part = part
        self.runs: dict[str, dict[str, DetectionRun]] = defaultdict(dict)
        """By variant, then by clip."""
        self.extended_runs: dict[str, DetectionRun] = {}
        self.splices: list[tuple[bool, float]] = []
        """Whether the speed-up makes people run, and the delay of its surge or infinity."""

    def add_clip(self, clip: str, variant: str, measured: Sequence[FrameMeasurements]) -> None:
        self.runs[variant][clip] = detect_events(measured)
        if variant == "original":
            self.extended_runs[clip] = detect_events(_extend_measurements(measured))

    def add_splice(self, measured: Sequence[FrameMeasurements], onset_s: float) -> None:
        delay_s = detect_events(measured).find_first_time("surge", "critical", onset_s) - onset_s
        lead_in = [frame for frame in measured if frame.time_s < onset_s]
        self.splices.append((_is_run_after_speedup(lead_in), delay_s))

    def iterate_results(self) -> Iterator[BenchmarkResult]:
        for variant, runs in self.runs.items():
            alarms = [f"{clip}: {run}" for clip, run in runs.items() if run.alarms]
            armed_s = sum(run.armed_seconds for run in runs.values())
            yield BenchmarkResult(
                f"{len(runs)} steady clips, {self.part}, {variant}",
                f"{'; '.join(alarms) or 'no alarm'}; armed for {armed_s / 60:.1f} of"
                f" {sum(run.seconds for run in runs.values()) / 60:.1f} minutes",
                target="no warning or critical event",
                met=not alarms and armed_s > 0,
            )
        # Most clips end before an absolute limit has been exceeded for long enough.
        alarms = [f"{clip}: {run}" for clip, run in self.extended_runs.items() if run.alarms]
        yield BenchmarkResult(
            f"Steady clips, {self.part}, repeated to {EXTENDED_DURATION_S:g} s",
            "; ".join(alarms) or "no alarm",
        )
        running_delays = [delay_s for is_run, delay_s in self.splices if is_run]
        caught_count = int(np.isfinite(running_delays).sum())
        total_caught_count = sum(np.isfinite(delay_s) for _, delay_s in self.splices)
        yield BenchmarkResult(
            f"Threefold speed-up, {self.part}",
            f"caught in {caught_count} of {len(running_delays)} where people then run, median delay"
            f" {median(running_delays):.2f} s; in {total_caught_count} of all {len(self.splices)}",
            target=f"≥ {MIN_CAUGHT_FRACTION:.0%}",
            met=caught_count >= MIN_CAUGHT_FRACTION * len(running_delays),
        )


def measure_steady_scenes() -> Iterator[BenchmarkResult]:
    tallies = {False: SteadyTally("tuning scenes"), True: SteadyTally("held-out scenes")}
    for clip in steady.list_steady_clips(DATA_DIRECTORY / "steady"):
        frames, tally = list(read_video(clip.path)), tallies[clip.is_held_out]
        for name, variant in steady.STEADY_VARIANTS.items():
            tally.add_clip(clip.path.stem, name, list(measure_frames(variant(frames))))
        spliced_frames, onset_s = steady.splice_speedup(frames)
        tally.add_splice(list(measure_frames(spliced_frames)), onset_s)
    for tally in tallies.values():
        yield from tally.iterate_results()


def _extend_measurements(measured: Sequence[FrameMeasurements]) -> Iterator[FrameMeasurements]:
    """Repeat the reliable part of `measured` forward and backward, for EXTENDED_DURATION_S."""
    dt_s = (measured[-1].time_s - measured[0].time_s) / (len(measured) - 1)
    reliable = [
        frame
        for frame in measured
        if frame.measurements[0].status is not MeasurementStatus.UNRELIABLE
    ]
    times_s = np.arange(0, EXTENDED_DURATION_S, dt_s).tolist()
    for time_s, frame in zip(times_s, cycle(reliable + reliable[::-1]), strict=False):
        yield replace(frame, time_s=time_s)


def _is_run_after_speedup(lead_in: Sequence[FrameMeasurements]) -> bool:
    """Return whether the people in `lead_in` would run at SPEEDUP_FACTOR times their speed.

    Only frames before the speed-up are used, so losing the runners afterwards counts as a miss.
    """
    zones = [frame.measurements[0] for frame in lead_in]
    zones = [zone for zone in zones if zone.status is not MeasurementStatus.UNRELIABLE]
    return bool(zones) and (
        median(zone.bodies or 0 for zone in zones) >= MIN_RUNNER_COUNT
        and steady.SPEEDUP_FACTOR * median(zone.speed or 0.0 for zone in zones)
        >= SPEED_THRESHOLDS[lead_in[0].speed_unit].run
    )
