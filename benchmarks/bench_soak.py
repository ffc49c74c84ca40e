"""Sixteen cameras for an hour (or SOAK_CAMERAS for SOAK_MINUTES), with viewers and faults."""

import asyncio
import math
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from benchmarks.load.harness import start_harness
from benchmarks.results import BenchmarkResult
from benchmarks.viewer_clients import Viewer
from testkit.http_receiver import HttpReceiver
from testkit.prerequisites import wait_until
from testkit.rtp_proxy import FaultyProxy

CAMERA_COUNT = int(os.environ.get("SOAK_CAMERAS", "16"))
FAULTY_CAMERA_COUNT = 3
ROUND_DURATION_S = 20
WARM_UP_FRACTION = 0.25
OVERLOAD_START_FRACTION, OVERLOAD_S = 0.45, 45
"""Other processes saturate the CPU once, at this fraction of the run, for this many seconds."""
CRASH_FRACTION = 0.1
"""A worker is killed once, during warm-up, so that its replacement cannot hide a leak."""
MAX_RECOVERY_S = 5
MAX_RETRY_DELAY_S = 330


class SoakTest:
    def __init__(self, harness, receiver, proxies):
        self.daemon = harness.daemon
        self.receiver, self.proxies = receiver, proxies
        self.rng = random.Random(0)
        self.crashed_camera_count, self.recovery_s = 0, math.inf
        self.faults, self.received_frames = Counter(), Counter()
        self.cameras = harness.make_dense_cameras(CAMERA_COUNT - FAULTY_CAMERA_COUNT - 1) | {
            "scatter": harness.server.url("scatter")
        }
        self.cameras |= {f"faulty-{n}": p.url(f"dense-{n}") for n, p in enumerate(proxies)}
        harness.configure_cameras(
            self.cameras, notify=[{"webhook": receiver.url, "min_severity": "routine"}]
        )

    def run_round(self):
        """Inject one fault, connect two viewers in turn, and then clear the fault."""
        proxy = self.rng.choice(self.proxies)
        fault = self.rng.choice(["disconnect", "silence", "loss", "receiver", "disk"])
        self.faults[fault] += 1
        match fault:
            case "disconnect":
                proxy.close_connections()
            case "silence":
                proxy.silent = True
            case "loss":
                proxy.transform_packet = lambda rtp: [rtp] if random.random() > 0.02 else []
            case "receiver":
                self.receiver.respond = lambda: (503, {})
            case "disk":
                self._set_file_size_limit(0)
        for use_webrtc in (True, False):
            name = self.rng.choice(list(self.cameras))
            self.received_frames[use_webrtc] += asyncio.run(
                self._count_viewer_frames(name, use_webrtc)
            )
            for page in ("map.png", "history", "events"):
                self.daemon.http.get(f"/api/cameras/{name}/{page}")
            self.daemon.scrape_metrics()
        proxy.silent, proxy.transform_packet = False, lambda rtp: [rtp]
        self.receiver.respond = lambda: (200, {})
        self._set_file_size_limit(resource.RLIM_INFINITY)
        time.sleep(ROUND_DURATION_S * 0.2)

    async def _count_viewer_frames(self, name, use_webrtc):
        viewer = Viewer(self.daemon.url, use_webrtc, name)
        with suppress(TimeoutError):
            await asyncio.wait_for(viewer.task, ROUND_DURATION_S * 0.4)
        return viewer.frames

    def inject_overload(self):
        self.faults["overload"] += 1
        command = ["timeout", str(OVERLOAD_S), sys.executable, "-c", "while True: pass"]
        for process in [subprocess.Popen(command) for _ in range(2 * os.cpu_count())]:
            process.wait()

    def kill_worker(self):
        """Send SIGKILL to a worker, and time how long its cameras take to be analyzed again."""

        def count_by_camera(name, **labels):
            metrics = self.daemon.scrape_metrics()
            return Counter({n: metrics.sum_values(name, camera=n, **labels) for n in self.cameras})

        def have_all_resumed():
            time.sleep(0.2)
            counts = count_by_camera("streamd_frames_total", outcome="analyzed") - frame_counts
            return all(counts[name] for name in crashed if not name.startswith("faulty"))

        self.faults["worker crash"] += 1
        failure_counts = count_by_camera("streamd_analysis_failures_total")
        start_s = time.monotonic()
        self.daemon.list_workers()[0].kill()
        wait_until(lambda: count_by_camera("streamd_analysis_failures_total") - failure_counts)
        frame_counts = count_by_camera("streamd_frames_total", outcome="analyzed")
        crashed = count_by_camera("streamd_analysis_failures_total") - failure_counts
        self.crashed_camera_count = len(crashed)
        with suppress(AssertionError):
            wait_until(have_all_resumed, 60)
            self.recovery_s = time.monotonic() - start_s

    def measure_resources(self):
        """Return the megabytes (PSS), threads and descriptors of all the daemon's processes."""
        main_process = psutil.Process(self.daemon.process.pid)
        processes = [main_process, *main_process.children(recursive=True)]
        return (
            round(sum(process.memory_full_info().pss for process in processes) / 1e6),
            sum(process.num_threads() for process in processes),
            sum(process.num_fds() for process in processes),
        )

    def _set_file_size_limit(self, size):
        """At 0, every write to a file fails."""
        limits = (size, resource.RLIM_INFINITY)
        resource.prlimit(self.daemon.process.pid, resource.RLIMIT_FSIZE, limits)

    def list_stored_events(self):
        events, parameters = [], {"limit": 1000}
        while True:
            response = self.daemon.http.get("/api/groups/default/events", params=parameters)
            page = response.raise_for_status().json()
            events += page["events"]
            if not page["next_cursor"]:
                return events
            parameters["cursor"] = page["next_cursor"]

    def find_undelivered_ids(self, events):
        return {event["id"] for event in events if not event["suppressed_reason"]} - {
            event_id for event_id, _ in self.receiver.event_phases
        }


def run_benchmark():
    minutes = float(os.environ.get("SOAK_MINUTES", "60"))
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        harness = stack.enter_context(start_harness(directory / "soak"))
        proxies = [
            stack.enter_context(FaultyProxy(harness.server.port))
            for _ in range(FAULTY_CAMERA_COUNT)
        ]
        soak = SoakTest(harness, stack.enter_context(HttpReceiver()), proxies)
        start_s, samples = time.monotonic(), []
        while (progress := (time.monotonic() - start_s) / 60 / minutes) < 1:
            if progress > OVERLOAD_START_FRACTION and not soak.faults["overload"]:
                soak.inject_overload()
            if progress > CRASH_FRACTION and not soak.faults["worker crash"]:
                soak.kill_worker()
            soak.run_round()
            samples.append(soak.measure_resources())
            print("  MB, threads and descriptors:", *samples[-1], file=sys.stderr)
        yield from report_resource_growth(samples, minutes)
        yield from report_outcome(soak)


def report_resource_growth(samples, minutes):
    steady_samples = samples[round(len(samples) * WARM_UP_FRACTION) :]
    span = max(len(steady_samples) // 5, 1)
    for column, (resource_name, max_ratio) in enumerate(
        {"MB": 1.05, "Threads": 1, "Descriptors": 1}.items()
    ):
        first, last = (
            statistics.median(sample[column] for sample in part)
            for part in (steady_samples[:span], steady_samples[-span:])
        )
        label, ratio = f"{resource_name} after {minutes:g} minutes", last / first
        baseline = f"{first:.0f} after warm-up"
        yield BenchmarkResult(
            label, f"{last:.0f}", baseline, f"{ratio:.2f}×", f"≤ {max_ratio}×", ratio <= max_ratio
        )


def report_outcome(soak):
    metrics = soak.daemon.scrape_metrics()
    raised, stored = round(metrics.sum_values("streamd_events_total")), soak.list_stored_events()
    with suppress(AssertionError):
        wait_until(lambda: not soak.find_undelivered_ids(stored), MAX_RETRY_DELAY_S)
    lost_count = max(raised - len(stored), 0) + len(soak.find_undelivered_ids(stored))
    label, baseline = "Events not stored or not delivered", f"{raised} raised"
    yield BenchmarkResult(
        label, str(lost_count), baseline, target="0", met=raised > 0 and not lost_count
    )
    kinds = Counter(f"{event['kind']} on {event['camera'].split('-')[0]}" for event in stored)
    yield BenchmarkResult("Events", _format_counts(kinds))
    yield BenchmarkResult("Faults", _format_counts(soak.faults))
    webrtc, jpeg = soak.received_frames[True], soak.received_frames[False]
    yield BenchmarkResult("Frames that viewers got", f"{webrtc} over WebRTC, {jpeg} as JPEG")
    yield BenchmarkResult(
        f"From a killed worker until its {soak.crashed_camera_count} cameras are analyzed again",
        f"{soak.recovery_s:.1f} s",
        target=f"≤ {MAX_RECOVERY_S} s",
        met=soak.recovery_s <= MAX_RECOVERY_S,
    )
    failures = metrics.sum_values("streamd_analysis_failures_total") - soak.crashed_camera_count
    yield BenchmarkResult("Internal errors", f"{failures:.0f}", target="0", met=not failures)
    analyzed_count = metrics.sum_values("streamd_frames_total", outcome="analyzed")
    yield BenchmarkResult(
        "Frames analyzed", f"{analyzed_count / metrics.sum_values('streamd_frames_total'):.1%}"
    )


def _format_counts(counts):
    return ", ".join(f"{count} {name}" for name, count in counts.most_common())
