"""The RTSP camera capacity of one daemon, and its behavior under overload. About 10 minutes.

Cameras send dense 640x360 H.264 at 25 fps and 1 Mb/s. MediaMTX and the publisher run on the same
cores as the daemon. CAMERAS_QUICK=1 omits the suspension of cameras at 3× load.
"""

import os
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from statistics import mean

import cv2

from benchmarks.load.harness import start_harness
from benchmarks.results import BenchmarkResult
from testkit.baselines import decode_all_frames
from testkit.daemon_process import DaemonProcess
from testkit.http_receiver import HttpReceiver
from testkit.prerequisites import wait_until

TRIAL_DURATION_S = 12
MIN_ANALYZED_FRACTION = 0.19
"""5 of 25 frames a second, minus the counting error."""
SEARCH_STEP = 4
"""The capacity search adds this many cameras at a time, and then bisects."""
RECOVERY_S = 20
"""The warm-up after a failed trial, whose backlog and overload mode would fail the next one."""


@contextmanager
def limit_cores(count):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def find_capacity(harness, initial_count):
    """Return the largest trial that meets the target, searching from `initial_count` cameras."""

    trials, passing_count, failing_count, count = {}, 0, None, initial_count
    while failing_count != passing_count + 1:
        harness.configure_cameras(harness.make_dense_cameras(count))
        options = {"warm_up_s": RECOVERY_S} if failing_count else {}
        trials[count] = harness.run_trial(TRIAL_DURATION_S, **options)
        print(" ", trials[count], file=sys.stderr)
        if trials[count].meets_target:
            passing_count = count
        else:
            failing_count = count
        if failing_count is None:
            count += SEARCH_STEP
        else:
            count = max(failing_count - SEARCH_STEP, (passing_count + failing_count) // 2)
    return trials[max(passing_count, 1)]


def measure_steady_state(harness, count):
    harness.configure_cameras(harness.make_dense_cameras(count))
    return harness.run_trial(TRIAL_DURATION_S, warm_up_s=15)


def report_memory_per_camera(small_trial, large_trial):
    per_camera_mb = (large_trial.memory_mb - small_trial.memory_mb) / (
        large_trial.cameras - small_trial.cameras
    )
    base = f"{small_trial.memory_mb - small_trial.cameras * per_camera_mb:.0f} MB with none"
    return BenchmarkResult(
        "Memory per camera", f"{per_camera_mb:.1f} MB", base, "", "≤ 25 MB", per_camera_mb <= 25
    )


def measure_decoding_s(path):
    """Return the CPU time per frame of decoding `path`, without that of the publisher's thread."""
    start_s = time.thread_time()
    frame_count = sum(decode_all_frames(path) for _ in range(3))
    return (time.thread_time() - start_s) / frame_count


def report_cpu_per_frame(harness, trial):
    daemon_s = trial.cores / trial.analyzed_per_s
    decoding_s = mean(map(measure_decoding_s, harness.dense_files))
    ratio = daemon_s / decoding_s
    return BenchmarkResult(
        f"CPU a frame, at {trial.cameras} cameras",
        f"{daemon_s * 1000:.2f} ms",
        f"{decoding_s * 1000:.2f} ms for decoding alone",
        f"{ratio:.2f}×",
        "≤ 2.2×, aim 1.5×",
        ratio <= 2.2,
    )


def measure_overload(harness, peak_trial):
    daemon = harness.daemon
    count = round(1.5 * peak_trial.cameras)
    harness.configure_cameras(
        harness.make_dense_cameras(count)
        | {"scatter": {"source": harness.server.url("scatter"), "priority": 1}}
    )
    result = harness.run_trial(25, warm_up_s=25)
    fractions = [
        fraction for name, fraction in result.analyzed_fractions.items() if name != "scatter"
    ]
    label = f"At 1.5× ({count} cameras)"
    running = [fraction for fraction in fractions if fraction > 0]
    spread = f"{min(running):.0%} to {max(running):.0%}; {len(fractions) - len(running)} suspended"
    yield BenchmarkResult(
        f"{label}: analyzed",
        spread,
        target="all at 5 fps",
        met=min(fractions) >= MIN_ANALYZED_FRACTION,
    )
    ratio = result.analyzed_per_s / peak_trial.analyzed_per_s
    yield BenchmarkResult(
        f"{label}: frames analyzed a second",
        f"{result.analyzed_per_s:.0f}",
        f"{peak_trial.analyzed_per_s:.0f} at the peak",
        f"{ratio:.0%}",
        "≥ 85%, aim 95%",
        ratio >= 0.85,
    )
    delay_s, http_s = result.p99_delay_s, result.max_http_latency_s
    yield BenchmarkResult(f"{label}: p99 delay", f"≤ {delay_s} s", target="≤ 1 s", met=delay_s <= 1)
    http = f"{http_s * 1000:.0f} ms"
    yield BenchmarkResult(
        f"{label}: slowest HTTP answer", http, target="≤ 200 ms", met=http_s <= 0.2
    )
    surges = len(daemon.list_events("scatter", "surge"))
    yield BenchmarkResult(f"{label}: scatter", f"{surges} surges", target="caught", met=surges > 0)


def measure_suspension(harness, capacity, receiver):
    daemon = harness.daemon
    notify = [{"webhook": receiver.url}]
    priority_cameras = {
        name: camera | {"priority": 1}
        for name, camera in harness.make_dense_cameras(capacity // 2).items()
    }
    harness.configure_cameras(
        harness.make_dense_cameras(3 * capacity) | priority_cameras, notify=notify
    )
    result = harness.run_trial(10, warm_up_s=60)
    metrics = daemon.scrape_metrics()
    suspended = [
        n
        for n in result.analyzed_fractions
        if metrics.sum_values("streamd_camera_suspended", camera=n)
    ]
    min_fraction = min(result.analyzed_fractions[name] for name in priority_cameras)
    label = f"At 3× ({result.cameras} cameras)"
    summary = f"{len(suspended)} suspended; those with priority ≥ {min_fraction:.0%} analyzed"
    met = (
        bool(suspended)
        and not priority_cameras.keys() & suspended
        and min_fraction >= MIN_ANALYZED_FRACTION
    )
    yield BenchmarkResult(label, summary, target="by priority", met=met)

    def count_reported_cameras():
        metrics, events = (
            daemon.scrape_metrics(),
            [request.json["data"] for request in receiver.requests],
        )
        notified = {event["camera"] for event in events if event["kind"] == "camera_blind"}
        get_overloaded_metric = partial(
            metrics.sum_values, "streamd_unreliable", reason="overloaded"
        )
        return sum(
            name in notified and bool(get_overloaded_metric(camera=name)) for name in suspended
        )

    with suppress(AssertionError):
        wait_until(lambda: count_reported_cameras() == len(suspended), 30)
    reported_count = count_reported_cameras()
    yield BenchmarkResult(
        f"{label}: unreliable and notified",
        f"{reported_count}",
        "",
        "",
        "all",
        reported_count == len(suspended),
    )

    resumed, all_cameras = suspended[:4], harness.make_dense_cameras(3 * capacity)
    start_s = time.monotonic()
    harness.configure_cameras(
        priority_cameras | {name: all_cameras[name] for name in resumed}, notify=notify
    )
    with suppress(AssertionError):
        wait_until(lambda: not daemon.get_metric("streamd_camera_suspended"), 400)
    recovery_s, result = time.monotonic() - start_s, harness.run_trial(5)
    summary = f"{len(resumed)} resumed in {recovery_s:.0f} s; {result}"
    yield BenchmarkResult(
        "When the load is taken off", summary, target="recovers", met=result.meets_target
    )


def measure_start_up(directory, url, label, target_s, env=None):
    start_s = time.monotonic()
    with DaemonProcess(directory, url, env=env) as daemon:
        wait_until(lambda: daemon.get_metric("streamd_collectiveness"))
        first_s = time.monotonic() - start_s
    return BenchmarkResult(
        f"{label} to first Φ", f"{first_s:.1f} s", target=f"≤ {target_s} s", met=first_s <= target_s
    )


def measure_start_ups(directory):
    """Time two starts that share an initially empty kernel cache, with no other daemon running."""
    env = {"NUMBA_CACHE_DIR": str(directory / "kernels")}
    with start_harness(directory, with_daemon=False) as harness:
        url = harness.server.url("dense-0")
        yield measure_start_up(directory / "first", url, "First start", 20, env)
        yield measure_start_up(directory / "warm", url, "Warm start", 3, env)


def run_benchmark():
    cv2.setNumThreads(0)
    is_quick = bool(os.environ.get("CAMERAS_QUICK"))
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        with limit_cores(2):
            yield from measure_start_ups(directory / "start")
        with limit_cores(2), start_harness(directory / "two") as harness:
            small_trial, large_trial = (measure_steady_state(harness, count) for count in (2, 12))
            yield report_memory_per_camera(small_trial, large_trial)
            two_cores = find_capacity(harness, initial_count=16)
            yield BenchmarkResult(
                "Two cores", str(two_cores), target="≥ 32, aim 48", met=two_cores.cameras >= 32
            )
            harness.configure_cameras(harness.make_dense_cameras(1))
            yield report_cpu_per_frame(harness, two_cores)
            yield from measure_overload(harness, two_cores)
            if not is_quick:
                with HttpReceiver() as receiver:
                    yield from measure_suspension(harness, two_cores.cameras, receiver)
        with limit_cores(1), start_harness(directory / "one") as harness:
            one_core = find_capacity(harness, initial_count=max(two_cores.cameras // 2, 1))
        scaling = two_cores.cameras / one_core.cameras
        yield BenchmarkResult(
            "Two cores against one",
            "",
            str(one_core),
            f"{scaling:.2f}×",
            "≥ 1.8×, aim 1.95×",
            scaling >= 1.8,
        )
