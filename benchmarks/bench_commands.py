"""Each command as users run it, at a typical input size and at ten times that.

`analyze` and `behavior_speed` time plain analyses and learning, and `cameras` the daemon.
"""

import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.process_cost import measure_python_cost, measure_streamd_cost
from benchmarks.results import DATA_DIRECTORY, BenchmarkResult
from streamd.behavior import learn, save_model
from streamd.trajectories import write_csv
from testkit.http_receiver import HttpReceiver
from testkit.rule_based_crowds import make_rule_based_crowd
from testkit.storage_factories import (
    MIDNIGHT_S,
    FakeClock,
    make_ended_event,
    make_map_slice,
    make_measurements,
    open_store,
)

ArgumentFactory = Callable[[int], list]
"""Writes the input at a multiple of the base size, and returns the command's arguments."""
CAMERA_TEMPLATE = """
  gate-{}:
    source: rtsp://camera.example/stream
    zones:
      stairs: [[0.1, 0.2], [0.6, 0.2], [0.6, 0.9]]
      door: [[0.7, 0.1], [0.9, 0.1], [0.9, 0.4], [0.7, 0.4]]
    calibration:
      - {{picture: [0.3, 0.3], ground: [0, 10]}}
      - {{picture: [0.7, 0.3], ground: [6, 10]}}
      - {{picture: [0.9, 0.95], ground: [6, 0]}}
      - {{picture: [0.1, 0.95], ground: [0, 0]}}"""


class LargeBacklogReceiver(HttpReceiver):
    request_queue_size = 64
    """Every webhook connects at once, and the default of 5 refuses some."""


def run_benchmark() -> Iterator[BenchmarkResult]:
    python_s = min(measure_python_cost("-c", "pass").wall_s for _ in range(5))
    help_s = min(measure_streamd_cost("--help").wall_s for _ in range(5))
    comparison = f"{python_s:.2f} s, Python's start", f"{help_s / python_s:.0f}×"
    yield BenchmarkResult(
        "--help, wall time", f"{help_s:.2f} s", *comparison, "under 0.3 s", help_s < 0.3
    )
    with tempfile.TemporaryDirectory() as name, LargeBacklogReceiver() as receiver:
        for label, arguments in CommandInputs(Path(name), receiver.url).list_commands().items():
            base_cost, tenfold_cost = (measure_streamd_cost(*arguments(scale)) for scale in (1, 10))
            growth = tenfold_cost.cpu_s / base_cost.cpu_s
            costs = f"×10: {tenfold_cost}", f"×1: {base_cost}"
            yield BenchmarkResult(label, *costs, f"{growth:.1f}×", "≤ 11×", growth <= 11)
        yield BenchmarkResult(
            "paper figures", str(measure_streamd_cost("paper", "figures", "--out", name))
        )


class CommandInputs:
    def __init__(self, work_directory: Path, webhook: str) -> None:
        self._work_directory, self._webhook = work_directory, webhook
        self._model = work_directory / "a.model"
        save_model(learn(make_rule_based_crowd(["closest"], person_count=60, seed=7)), self._model)

    def list_commands(self) -> dict[str, ArgumentFactory]:
        work_directory = self._work_directory
        output_flags, render_flags = ["--out", work_directory / "out"], ["--report", "--overlay"]
        calibration_flags = ["--calibration", DATA_DIRECTORY / "tracks/pets/View_001.xml"]
        simulate = ["behavior", "simulate", self._model, "--out"]
        to_csv = ["--out", work_directory / "out.csv"]
        forest = ["--regressor", "forest", "--out", work_directory / "b.model", "--examples"]
        day = time.strftime("%F", time.gmtime(MIDNIGHT_S))
        report_flags = ["--date", day, "--out", work_directory / "report.html"]
        rank_flags = ["--seeds", 2, "--arcs", 360, "--look-back", 1.2, "--jobs", 1]
        return {
            "check, 32 cameras": lambda scale: [
                "check",
                *self._write_camera_config(32 * scale),
            ],
            "check --probe, 3 files": lambda scale: [
                "check",
                "--probe",
                *self._write_file_config(3 * scale),
            ],
            "test-notification, 3 webhooks": lambda scale: [
                "test-notification",
                *self._write_webhook_config(3 * scale),
            ],
            "backup, an hour of 4 cameras": lambda scale: [
                "backup",
                work_directory / f"{scale}.zip",
                *self._write_data_directory(scale),
            ],
            "restore, the same": lambda scale: (
                [
                    "restore",
                    work_directory / f"{scale}.zip",
                    "--data-dir",
                    work_directory / f"restored-{scale}",
                ]
            ),
            "report, the same": lambda scale: [
                "report",
                *report_flags,
                "--data-dir",
                work_directory / f"data-{scale}",
            ],
            "count --heat-maps, 10 images": lambda scale: [
                "count",
                self._copy_files("counting/shanghaitech-b-train", "*.jpg", 10 * scale),
                "--heat-maps",
                work_directory / "heat-maps",
                *to_csv,
            ],
            "similar, 3 clips": lambda scale: (
                ["similar", self._copy_files("steady", "*.mp4", 3 * scale), *to_csv, "--jobs", 1]
            ),
            "analyze --report --overlay, 2 s of video": lambda scale: (
                [
                    "analyze",
                    self._write_video("video/station-hall.mov", 2 * scale),
                    *output_flags,
                    *render_flags,
                ]
            ),
            "analyze --report --overlay --points, 40 people": lambda scale: (
                [
                    "analyze",
                    self._write_tracks(40 * scale),
                    *output_flags,
                    *render_flags,
                    "--points",
                ]
            ),
            "behavior track, 7 s": lambda scale: (
                [
                    "behavior",
                    "track",
                    self._write_video("video/campus.avi", 7 * scale),
                    *calibration_flags,
                    *to_csv,
                ]
            ),
            "behavior stats --out, 300 people": lambda scale: (
                ["behavior", "stats", self._write_tracks(300 * scale), *output_flags]
            ),
            "behavior learn --regressor forest --examples, 60 people": lambda scale: (
                [
                    "behavior",
                    "learn",
                    self._write_tracks(60 * scale),
                    *forest,
                    work_directory / "examples.csv",
                ]
            ),
            "behavior simulate, 5 minutes": lambda scale: (
                [*simulate, work_directory / "twin.csv", "--duration", 300 * scale]
            ),
            "behavior simulate, 3 s of video": lambda scale: (
                [*simulate, work_directory / "twin.mp4", "--duration", 3 * scale]
            ),
            "behavior rank, 15 people, 2 seeds": lambda scale: (
                ["behavior", "rank", self._write_tracks(15 * scale), *rank_flags]
            ),
            "paper ratings, 3 clips": lambda scale: (
                [
                    "paper",
                    "ratings",
                    *self._write_rated_clips(3 * scale),
                    *output_flags,
                    "--jobs",
                    1,
                ]
            ),
        }

    def _write_config(self, text: str) -> list:
        (self._work_directory / "streamd.yaml").write_text(text)
        return ["--config", self._work_directory / "streamd.yaml"]

    def _write_camera_config(self, count: int) -> list:
        return self._write_config("cameras:" + "".join(map(CAMERA_TEMPLATE.format, range(count))))

    def _write_file_config(self, count: int) -> list:
        video = DATA_DIRECTORY / "video/station-hall.mov"
        return self._write_config(
            "cameras:" + "".join(f"\n  c{index}: {video}" for index in range(count))
        )

    def _write_webhook_config(self, count: int) -> list:
        hooks = (f"\n  - webhook: {self._webhook}/{index}" for index in range(count))
        return self._write_config("notify:" + "".join(hooks))

    def _write_data_directory(self, hours: int) -> list:
        directory, rng = self._work_directory / f"data-{hours}", np.random.default_rng(0)
        with open_store(directory, FakeClock(MIDNIGHT_S + 3600 * hours)) as store:
            for start_s in range(MIDNIGHT_S, MIDNIGHT_S + 3600 * hours, 60):
                for camera in "abcd":
                    for second, (phi, speed) in enumerate(rng.random((60, 2)).tolist()):
                        values = make_measurements(
                            start_s + second, collectiveness=phi, speed=speed
                        )
                        store.add_measurements(camera, values)
                    store.maps.add(camera, make_map_slice(start_s))
                store.record_events("a", [make_ended_event(f"e{start_s}", start_s, camera="a")])
                store.flush()
        return ["--data-dir", directory]

    def _copy_files(self, name: str, pattern: str, count: int) -> Path:
        directory = self._work_directory / f"{count}-{Path(name).name}"
        directory.mkdir()
        for path in sorted((DATA_DIRECTORY / name).rglob(pattern))[:count]:
            shutil.copy(path, directory)
        return directory

    def _write_video(self, name: str, seconds: int) -> Path:
        path = self._work_directory / f"{seconds}-{Path(name).name}"
        source = ["-stream_loop", "-1", "-i", DATA_DIRECTORY / name, "-t", str(seconds)]
        subprocess.run(["ffmpeg", "-v", "error", "-y", *source, "-c", "copy", path], check=True)
        return path

    def _write_tracks(self, person_count: int, seed: int = 7) -> Path:
        path = self._work_directory / "tracks.csv"
        write_csv(make_rule_based_crowd(["closest"], person_count, seed=seed), path)
        return path

    def _write_rated_clips(self, count: int) -> list:
        clips, ratings = (
            self._work_directory / f"clips-{count}",
            self._work_directory / "ratings.csv",
        )
        clips.mkdir()
        for number in range(count):
            shutil.copy(self._write_tracks(30, seed=number), clips / f"{number}.csv")
        ratings.write_text(
            "clip,rating\n" + "".join(f"{index},{index % 3}\n" for index in range(count))
        )
        return [clips, ratings]
