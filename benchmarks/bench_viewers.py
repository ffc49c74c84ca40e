"""The daemon's CPU cost per viewer, and the latency from camera to display in a real browser."""

import asyncio
import socket
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import expect
from websockets.sync.client import connect

from benchmarks.results import DATA_DIRECTORY, BenchmarkResult
from benchmarks.viewer_clients import (
    BARCODE_MASK,
    RECORD_FRAME_NUMBERS,
    Viewer,
    serve_numbered_frames,
)
from testkit.browser import launch_chromium
from testkit.daemon_process import DaemonProcess
from testkit.footage import run_ffmpeg
from testkit.prerequisites import wait_until

FOOTAGE = DATA_DIRECTORY / "video" / "junction.mp4"
MEASURE_S = 8
RECORD_WALL_FRAMES = """() => {
    window.shown = new Map([...document.querySelectorAll("canvas")].map((tile) => [tile, 0]));
    addEventListener("frameshown", ({ target }) => shown.set(target, shown.get(target) + 1));
    window.refreshes = [];
    const recordRefresh = (at) => refreshes.push(at) && requestAnimationFrame(recordRefresh);
    requestAnimationFrame(recordRefresh);
}"""


@dataclass(frozen=True)
class LoadResult:
    cores: float
    slowest_fps: float
    on_webrtc: int


def run_benchmark() -> Iterable[BenchmarkResult]:
    yield from measure_viewer_cpu()
    yield from measure_display_latency()
    yield from measure_wall()


def measure_viewer_cpu() -> Iterator[BenchmarkResult]:
    with _run_daemon({"gate": {"source": str(FOOTAGE)}}) as daemon:
        no_viewers = asyncio.run(_measure_load(daemon, 0))
        for kind, emulate_page in (("WebSocket viewers", False), ("camera pages", True)):
            one_viewer, fifty_viewers = (
                asyncio.run(_measure_load(daemon, n, emulate_page)) for n in (1, 50)
            )
            ratio = fifty_viewers.cores / one_viewer.cores
            yield BenchmarkResult(
                f"Daemon CPU, 50 {kind} ({fifty_viewers.on_webrtc} on WebRTC)",
                f"{fifty_viewers.cores:.0%} of a core, slowest {fifty_viewers.slowest_fps:.0f} fps",
                f"one: {one_viewer.cores:.0%}, {one_viewer.slowest_fps:.0f} fps; "
                f"none: {no_viewers.cores:.0%}",
                f"{ratio:.2f}×",
                "≤ 2×",
                ratio <= 2 and fifty_viewers.slowest_fps >= 0.9 * one_viewer.slowest_fps,
            )
        yield _measure_blocked_viewers(daemon)


def measure_display_latency() -> Iterator[BenchmarkResult]:
    """Measured from the camera's socket write, which slightly precedes the daemon's receipt."""
    for transport in ("WebRTC", "WebSocket"):
        webrtc = {"enabled": transport == "WebRTC"}
        with (
            serve_numbered_frames(FOOTAGE) as (url, sent_s),
            _run_daemon(
                {"gate": {"source": url, "masks": [BARCODE_MASK]}}, webrtc=webrtc
            ) as daemon,
            launch_chromium() as browser,
        ):
            page = browser.new_page(viewport={"width": 1280, "height": 720})
            page.goto(f"{daemon.url}/#/cameras/gate")
            expect(page.locator(".transport")).to_have_text(transport)
            page.wait_for_timeout(3000)
            page.evaluate(RECORD_FRAME_NUMBERS)
            page.wait_for_timeout(1500 * MEASURE_S)
            delays_ms = [
                1000 * (at_s - sent_s[frame_number])
                for frame_number, at_s in page.evaluate("displayedFrames")
            ]
            expect(page.locator(".transport")).to_have_text(transport)
        median, p95 = np.percentile(delays_ms, (50, 95))
        yield BenchmarkResult(
            f"Frame sent by the camera to shown in Chromium, {transport}",
            f"p95 {p95:.0f} ms, median {median:.0f} ms, {len(delays_ms)} frames",
            target="p95 < 150 ms",
            met=bool(p95 < 150),
        )


def measure_wall() -> Iterator[BenchmarkResult]:
    """The cameras run at 320 pixels and 5 fps, to leave the browser room on the same two cores."""
    with tempfile.TemporaryDirectory() as directory:
        footage = Path(directory) / "slow.mp4"
        run_ffmpeg("-i", FOOTAGE, "-t", "20", "-r", "5", "-an", "-vf", "scale=320:-2", footage)
        cameras = {f"gate-{frame_number}": {"source": str(footage)} for frame_number in range(32)}
        with _run_daemon(cameras) as daemon, launch_chromium() as browser:
            idle_cores = _measure_cores(daemon, time.sleep)
            page = browser.new_page(viewport={"width": 1920, "height": 1080})
            page.goto(daemon.url)
            expect(page.locator("canvas")).to_have_count(32)
            page.wait_for_timeout(5000)
            page.evaluate(RECORD_WALL_FRAMES)
            wall_cores = _measure_cores(
                daemon, lambda seconds: page.wait_for_timeout(1000 * seconds)
            )
            counts, refreshes = page.evaluate("[[...shown.values()], refreshes]")
    slowest_fps = 1000 * min(counts) / (refreshes[-1] - refreshes[0])
    pause_ms = np.percentile(np.diff(refreshes), 95)
    yield BenchmarkResult(
        "A wall of 32 tiles in Chromium",
        f"slowest tile {slowest_fps:.1f} fps, p95 between repaints {pause_ms:.0f} ms",
        target="≥ 3.5 of 4 fps, ≤ 50 ms",
        met=bool(slowest_fps >= 3.5 and pause_ms <= 50.5),
    )
    yield BenchmarkResult(
        "Daemon CPU with that wall open",
        f"{wall_cores:.0%} of a core",
        f"unwatched: {idle_cores:.0%}",
        f"{wall_cores / idle_cores:.2f}×",
    )


@contextmanager
def _run_daemon(cameras: dict, **settings) -> Iterator[DaemonProcess]:
    with tempfile.TemporaryDirectory() as directory:
        daemon = DaemonProcess(Path(directory), config={"cameras": cameras, **settings})
        try:
            daemon.start()
            wait_until(lambda: _count_analyzed_frames(daemon) >= 25 * len(cameras), 120)
            yield daemon
        finally:
            daemon.kill()


def _count_analyzed_frames(daemon: DaemonProcess) -> float:
    return daemon.get_metric("streamd_frames_total", outcome="analyzed") or 0


def _get_cpu_time_s(daemon: DaemonProcess) -> float:
    return daemon.get_metric("process_cpu_seconds_total")


def _measure_cores(daemon: DaemonProcess, wait) -> float:
    cpu_s, start_s = _get_cpu_time_s(daemon), time.monotonic()
    wait(MEASURE_S)
    return (_get_cpu_time_s(daemon) - cpu_s) / (time.monotonic() - start_s)


async def _measure_load(
    daemon: DaemonProcess, count: int, emulate_page: bool = False
) -> LoadResult:
    viewers = [Viewer(daemon.url, emulate_page) for _ in range(count)]
    await asyncio.to_thread(wait_until, lambda: all(viewer.frames > 25 for viewer in viewers), 90)
    before = [viewer.frames for viewer in viewers]
    cores = await asyncio.to_thread(_measure_cores, daemon, time.sleep)
    frames = [
        viewer.frames - initial_count for viewer, initial_count in zip(viewers, before, strict=True)
    ]
    for viewer in viewers:
        viewer.task.cancel()
    await asyncio.gather(*(viewer.task for viewer in viewers), return_exceptions=True)
    return LoadResult(
        cores, min(frames, default=0) / MEASURE_S, sum(viewer.on_webrtc for viewer in viewers)
    )


def _measure_blocked_viewers(daemon: DaemonProcess, count: int = 20) -> BenchmarkResult:
    process = psutil.Process(daemon.process.pid)
    url = f"ws://127.0.0.1:{daemon.port}/api/cameras/gate/live"
    baseline = asyncio.run(_measure_load(daemon, 1))
    initial_rss = process.memory_info().rss
    with ExitStack() as stack:
        for _ in range(count):
            blocked_socket = socket.socket()
            blocked_socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            blocked_socket.connect(("127.0.0.1", daemon.port))
            stack.enter_context(connect(url, sock=blocked_socket, max_queue=1, close_timeout=0))
        with_blocked = asyncio.run(_measure_load(daemon, 1))
        per_viewer_mb = (process.memory_info().rss - initial_rss) / count / 1e6
    return BenchmarkResult(
        f"{count} viewers that never read, for {MEASURE_S + 1} s",
        f"{per_viewer_mb:.2f} MB each; a reader gets {with_blocked.slowest_fps:.0f} fps",
        f"alone: {baseline.slowest_fps:.0f} fps",
        f"{with_blocked.slowest_fps / baseline.slowest_fps:.2f}×",
        "< 1 MB, ≥ 0.95×",
        per_viewer_mb < 1 and with_blocked.slowest_fps >= 0.95 * baseline.slowest_fps,
    )
