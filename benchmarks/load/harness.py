"""Runs a daemon against a number of cameras, and measures frame loss, delay, CPU and memory."""

import sys
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from benchmarks.results import DATA_DIRECTORY
from testkit.daemon_process import DaemonProcess
from testkit.mediamtx import MediaMTX
from testkit.prerequisites import ROOT, wait_until
from testkit.rtsp_cameras import FPS, RtspCameraPublisher, encode_camera_stream

STREAM_COUNT = 8
"""Distinct streams. Each camera is a connection of its own to one of them."""
DENSE_CLIPS = ("junction.mp4", "marathon.mov")
DENSE_FILTER = "scale=640:-2,crop=640:360,setsar=1"
LINES = {"gate": [[0.1, 0.5], [0.9, 0.5]]}


@dataclass(frozen=True)
class TrialResult:
    cameras: int
    analyzed_fractions: dict[str, float]
    """By camera, the fraction of the sent frames that were analyzed."""
    p99_delay_s: float
    """The upper bound of its histogram bucket."""
    cores: float
    """CPU cores used by the daemon's main process and its workers."""
    memory_mb: float
    max_http_latency_s: float

    @property
    def analyzed_per_s(self):
        return FPS * sum(self.analyzed_fractions.values())

    @property
    def lost_fraction(self):
        return max(1 - sum(self.analyzed_fractions.values()) / len(self.analyzed_fractions), 0)

    @property
    def meets_target(self):
        return self.lost_fraction < 0.01 and self.p99_delay_s <= 0.1

    def __str__(self):
        delay = f"p99 delay ≤ {self.p99_delay_s * 1000:.0f} ms"
        loss = f"{self.lost_fraction:.1%} lost"
        return f"{self.cameras} cameras: {loss}, {delay}, {self.cores:.2f} cores"


class LoadTestHarness:
    def __init__(self, server, publisher, daemon, dense_files):
        self.server, self.publisher, self.daemon = server, publisher, daemon
        self.dense_files = dense_files
        self._urls = {}

    def make_dense_cameras(self, count):
        return {
            f"dense-{n}": {"source": self.server.url(f"dense-{n % STREAM_COUNT}"), "lines": LINES}
            for n in range(count)
        }

    def configure_cameras(self, cameras, **extra_config):
        """Run `cameras`, and wait until each is up or suspended."""
        self._urls = {n: c if isinstance(c, str) else c["source"] for n, c in cameras.items()}
        self.daemon.write_config({"cameras": cameras, **extra_config})

        def are_all_connected():
            time.sleep(1)
            metrics = self.daemon.scrape_metrics()
            up, suspended = (
                metrics.list_values(f"streamd_camera_{suffix}") for suffix in ("up", "suspended")
            )
            return len(up) == sum(map(max, up, suspended, strict=True)) == len(cameras)

        wait_until(are_all_connected, 90)

    def run_trial(self, seconds, warm_up_s=6):
        time.sleep(warm_up_s)
        # Parsed only afterwards: that takes a core, and stalls the publisher in this process.
        start_s, initial_scrape = time.monotonic(), self._scrape_daemon()
        latencies_s = []
        while time.monotonic() < start_s + seconds:
            time.sleep(0.5)
            request_s = time.monotonic()
            self.daemon.http.get("/api/cameras").raise_for_status()
            latencies_s.append(time.monotonic() - request_s)
        elapsed_s, (counts, memory) = (
            time.monotonic() - start_s,
            self._read_counts(*self._scrape_daemon()),
        )
        counts.subtract(self._read_counts(*initial_scrape)[0])
        buckets = sorted((key[1], n) for key, n in counts.items() if key[0] == "delay")
        p99_s = next(bound for bound, n in buckets if n >= 0.99 * buckets[-1][1])
        analyzed_fractions = {
            name: counts["processed", name] / counts["sent", name] for name in self._urls
        }
        cores = counts["cpu", ""] / elapsed_s
        return TrialResult(
            len(self._urls), analyzed_fractions, p99_s, cores, memory / 1e6, max(latencies_s)
        )

    def _scrape_daemon(self):
        return self.publisher.sent.copy(), self.daemon.scrape_metrics()

    def _read_counts(self, sent, metrics):
        counts = Counter({("cpu", ""): metrics.sum_values("process_cpu_seconds_total")})
        for name, labels, value, *_ in metrics.samples:
            if name == "streamd_frame_delay_seconds_bucket":
                counts["delay", float(labels["le"])] += value
            elif name == "streamd_frames_total":
                camera = labels["camera"]
                counts["sent", camera] = sent[self._urls[camera]]
                if labels["outcome"] in ("analyzed", "repeated"):
                    counts["processed", camera] += value
        return counts, metrics.sum_values("process_resident_memory_bytes")


@contextmanager
def start_harness(directory, with_daemon=True, bit_rate="1M"):
    """Start MediaMTX, a publisher at `bit_rate`, and a daemon if `with_daemon`."""
    directory.mkdir(parents=True)
    clips = {f"dense-{n}": DENSE_CLIPS[n % len(DENSE_CLIPS)] for n in range(STREAM_COUNT)} | {
        "scatter": "scatter-1.mp4"
    }
    encoded = {clip: directory.parent / f"{clip}-{bit_rate}.h264" for clip in clips.values()}
    for clip, path in encoded.items():
        if not path.exists():
            video_filter = DENSE_FILTER if clip in DENSE_CLIPS else "null"
            encode_camera_stream(DATA_DIRECTORY / "video" / clip, path, bit_rate, video_filter)
    program = [sys.executable, "-m", "benchmarks.load.timestamped_daemon"]
    env = {"PYTHONPATH": str(ROOT)}
    with ExitStack() as stack:
        server = stack.enter_context(MediaMTX(directory))
        feeds = {server.url(name): encoded[clip] for name, clip in clips.items()}
        publisher = stack.enter_context(RtspCameraPublisher(feeds))
        config = {"cameras": {"dense-0": server.url("dense-0")}}
        daemon = DaemonProcess(directory / "daemon", config=config, env=env, program=program)
        if with_daemon:
            stack.callback(daemon.kill)
            daemon.start()
        yield LoadTestHarness(server, publisher, daemon, [encoded[clip] for clip in DENSE_CLIPS])
