"""Alert delay and false alarm rate, with default settings."""

import time
from collections.abc import Iterator
from statistics import median

import cv2
import numpy as np

from benchmarks.results import DATA_DIRECTORY, BenchmarkResult, measure_cpu_seconds
from benchmarks.steady_scenes import measure_steady_scenes
from streamd.core.frame import Frame
from streamd.simulation.scenes import CrushScene
from streamd.trajectories.top_down_view import iterate_observations
from streamd.video.recording import read_video
from testkit import image_faults as faults
from testkit.alerts import emergencies, footage, lens_effects, scenarios, synthetic_video
from testkit.alerts.runs import DetectionRun, detect_events, measure_frames, measure_observations

VIDEO = DATA_DIRECTORY / "video"


def run_benchmark() -> Iterator[BenchmarkResult]:
    cv2.setNumThreads(0)
    for benchmark in (
        measure_scatters,
        measure_steady_clips,
        measure_obstructed_scatters,
        measure_steady_scenes,
        measure_emergencies,
        measure_crush,
        measure_overload,
        measure_injected_faults,
        measure_merging_flows,
        measure_demo_scenes,
        measure_jams,
        measure_particles,
    ):
        yield from benchmark()
    yield from measure_cpu_cost()


def measure_scatters() -> Iterator[BenchmarkResult]:
    for name, variant in footage.VARIANTS.items():
        yield _measure_surge_delays(name, variant, 0.5 if name == "original" else 0.7)


def measure_obstructed_scatters() -> Iterator[BenchmarkResult]:
    for name, add_effect in lens_effects.LENS_EFFECTS.items():
        yield _measure_surge_delays(f"behind {name}", add_effect, max_median_s=1)


def measure_emergencies() -> Iterator[BenchmarkResult]:
    for name, emergency in emergencies.EMERGENCIES.items():
        run = detect_events(measure_observations(emergency.iterate_observations()))
        yield BenchmarkResult(
            f"{name}, as points",
            str(run),
            target="{} between {:g} and {:g} s".format(emergency.kind, *emergency.interval_s),
            met=emergency.is_detected(run),
        )


def measure_crush() -> Iterator[BenchmarkResult]:
    truth = synthetic_video.compute_crush_onsets(fps=25)
    for name, scene in (
        ("calibrated", synthetic_video.make_top_down_calibration()),
        ("uncalibrated", None),
    ):
        frames = synthetic_video.render_scene(CrushScene(), 85, 25, (640, 360))
        run = detect_events(measure_frames(frames, scene))
        for (kind, severity), onset_s in truth.items():
            detected_s = run.find_first_time(kind, severity)
            yield BenchmarkResult(
                f"Crush through the tracker, {name}: {severity} {kind}",
                f"at {detected_s:.1f} s",
                target=f"{onset_s:.1f} ± 10 s",
                met=abs(detected_s - onset_s) <= 10,
            )


def measure_overload() -> Iterator[BenchmarkResult]:
    yield _measure_surge_delays("under overload", footage.drop_frames_as_overloaded, max_median_s=2)
    clips = (footage.loop_clip(VIDEO / clip) for clip in footage.STEADY_CLIPS)
    runs = [
        detect_events(measure_frames(footage.drop_frames_as_overloaded(frames))) for frames in clips
    ]
    yield summarize_false_alarms("All steady clips under overload", runs)


def _measure_surge_delays(
    name: str, variant: footage.Variant, max_median_s: float
) -> BenchmarkResult:
    delays, other_event_count = [], 0
    for clip, onset_s in footage.SCATTER_ONSETS_S.items():
        events = detect_events(measure_frames(variant(read_video(VIDEO / clip)))).events
        surges = [e for e in events if e.kind == "surge" and e.detected_seconds >= onset_s]
        delays.append(surges[0].detected_seconds - onset_s if surges else np.inf)
        other_event_count += len(events) - bool(surges)
    delays_text = ", ".join(f"{delay:.2f}" for delay in delays)
    return BenchmarkResult(
        f"Five scatters, {name}: delay of surge",
        f"median {median(delays):.2f} s ({delays_text}); {other_event_count} other events",
        target=f"median ≤ {max_median_s} s, none > 2 s, no other event",
        met=median(delays) <= max_median_s and max(delays) <= 2 and not other_event_count,
    )


def measure_steady_clips() -> Iterator[BenchmarkResult]:
    runs: list[DetectionRun] = []
    for clip in footage.STEADY_CLIPS:
        frames = list(footage.loop_clip(VIDEO / clip))
        clip_runs = {
            name: detect_events(measure_frames(variant(frames)))
            for name, variant in footage.VARIANTS.items()
        }
        armed_fractions = [run.armed_seconds / run.seconds for run in clip_runs.values()]
        raised = [f"{name}: {run}" for name, run in clip_runs.items() if run.events]
        yield BenchmarkResult(
            f"{clip}, five variants",
            f"{'; '.join(raised) or 'no event'}; "
            f"armed {min(armed_fractions):.0%} to {max(armed_fractions):.0%}",
            target="no event",
            met=not raised and min(armed_fractions) > 0,
        )
        runs += clip_runs.values()
    yield summarize_false_alarms("All steady clips and variants", runs)


def measure_injected_faults() -> Iterator[BenchmarkResult]:
    """Inject faults at 6 s, in a still scene and in steady crowds."""
    scenes = {"a still image": (list(faults.repeat_image(faults.make_background(), 14)), 25)}
    for clip, fps in (("station-hall.mov", 30), ("junction.mp4", 25), ("scatter-1.mp4", 30)):
        steady_lumas = [frame.luma for frame in read_video(VIDEO / clip) if frame.time_s < 15]
        scenes[f"{clip}, up to 15 s"] = steady_lumas, fps
    for scene_name, (lumas, fps) in scenes.items():
        runs = {
            name: detect_events(measure_frames(frames))
            for name, frames in _inject_faults(lumas, fps)
        }
        raised = [f"{name}: {run}" for name, run in runs.items() if run.events]
        yield BenchmarkResult(
            f"{len(runs)} faults on {scene_name}",
            "; ".join(raised) or "no event",
            target="no event",
            met=not raised,
        )


def _inject_faults(lumas: list[np.ndarray], fps: int) -> Iterator[tuple[str, Iterator[Frame]]]:
    for name in faults.FAULTS:
        yield (
            name,
            faults.make_frames(
                faults.add_sensor_noise(faults.inject_fault(lumas, name, 6, fps=fps)), fps
            ),
        )
    noisy = list(faults.add_sensor_noise(lumas))
    yield "freeze", faults.make_frames(faults.inject_freeze(noisy, 6, 10, fps), fps)
    yield "repeated frames", faults.make_frames(faults.pad_with_duplicates(noisy, 8, fps), fps)
    yield (
        "keyframes pulse",
        synthetic_video.transcode_h264(faults.make_frames(noisy, fps), fps, crf=38),
    )


def measure_merging_flows() -> Iterator[BenchmarkResult]:
    dips = []
    for variant in footage.VARIANTS.values():
        frame_measurements = measure_frames(variant(read_video(VIDEO / "flows-meet.mov")))
        curve = [(s.time_s, s.measurements[0].collectiveness) for s in frame_measurements]
        apart = [phi for time_s, phi in curve if phi is not None and time_s < 2]
        mixed = [phi for time_s, phi in curve if phi is not None and 4.5 <= time_s <= 8]
        dips.append(np.mean(apart) - np.mean(mixed))
    yield BenchmarkResult(
        "flows-meet.mov, five variants: dip of Φ",
        f"{min(dips):.2f} to {max(dips):.2f}",
        target="≥ 0.15",
        met=bool(min(dips) >= 0.15),
    )


def measure_demo_scenes() -> Iterator[BenchmarkResult]:
    for name, expected in synthetic_video.DEMO_EVENTS.items():
        run = detect_events(measure_frames(synthetic_video.render_demo_scene(name)))
        yield BenchmarkResult(
            f"Demo scene {name}, through the tracker",
            str(run),
            target=", ".join(
                f"{kind} after {script_time_s:.0f} s" for kind, script_time_s in expected
            )
            or "none",
            met=synthetic_video.matches_demo_script(run, name),
        )


def measure_jams() -> Iterator[BenchmarkResult]:
    for name, jam_s in footage.JAM_TIMES_S.items():
        trajectories = footage.read_juelich(DATA_DIRECTORY / "tracks" / "juelich" / name)
        frames = list(synthetic_video.render_trajectories(trajectories))
        videos = [
            detect_events(measure_frames(variant(frames))) for variant in footage.VARIANTS.values()
        ]
        for source, runs in (
            (
                "trajectories",
                [detect_events(measure_observations(iterate_observations(trajectories)))],
            ),
            ("video, five variants", videos),
        ):
            yield BenchmarkResult(
                f"{name.removesuffix('.txt')}, {source}",
                "; ".join(dict.fromkeys(map(str, runs))),
                target=f"stall at {jam_s:.0f} ± 10 s" if jam_s else "no event",
                met=all(footage.matches_jam_time(run, jam_s) for run in runs),
            )


def measure_particles() -> Iterator[BenchmarkResult]:
    correct_count, delays = 0, {"ordering": [], "disordering": []}
    for seed in range(100):
        kind, before, after = scenarios.draw_noise_step(seed)
        run = detect_events(measure_observations(scenarios.observe_particles(before, after, seed)))
        if run.kinds == [kind] and run.events[0].detected_seconds >= scenarios.NOISE_STEP_S:
            correct_count += 1
            delays[kind].append(run.events[0].detected_seconds - scenarios.NOISE_STEP_S)
    medians = ", ".join(
        f"{kind} {median(kind_delays):.2f} s" for kind, kind_delays in delays.items() if kind_delays
    )
    yield BenchmarkResult(
        "Particles: the right event and no other",
        f"{correct_count} of 100; median delay of {medians}",
        target="≥ 98",
        met=correct_count >= 98,
    )


def measure_cpu_cost() -> Iterator[BenchmarkResult]:
    frames = list(read_video(VIDEO / "junction.mp4"))
    start = time.process_time()
    frame_measurements = list(measure_frames(frames))
    measure_s = (time.process_time() - start) / len(frames)
    detect_s = measure_cpu_seconds(lambda: detect_events(frame_measurements)) / len(frames)
    yield BenchmarkResult(
        "Detector, CPU a frame of junction.mp4",
        f"{detect_s * 1e6:.0f} µs",
        f"tracking and measuring: {measure_s * 1e6:.0f} µs",
        f"{detect_s / measure_s:.1%}",
    )


def summarize_false_alarms(work: str, runs: list[DetectionRun]) -> BenchmarkResult:
    """Return the false alarm rate of `runs`, in which no event is expected."""
    count = sum(len(run.events) for run in runs)
    hours = sum(run.armed_seconds for run in runs) / 3600
    armed_fraction = hours * 3600 / sum(run.seconds for run in runs)
    rate = f"{count / hours:.2f}" if hours else "no"
    return BenchmarkResult(
        work,
        f"{rate} false alarms per armed hour "
        f"({count} in {hours:.2f} h, armed {armed_fraction:.0%})",
        target="0",
        met=not count and armed_fraction > 0.5,
    )
