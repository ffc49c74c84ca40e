"""Person tracking accuracy on the PETS 2009 S2L1 video and on a rendered crowd."""

import time
from collections.abc import Iterator

import cv2
import numpy as np

from benchmarks.results import DATA_DIRECTORY, BenchmarkResult, measure_cpu_seconds
from streamd.behavior import track
from streamd.behavior.agents.spawns import select_rows
from streamd.simulation.render import Renderer
from streamd.simulation.replay import compute_bounds, interpolate_trajectories
from streamd.trajectories.formats.tsai import read_tsai
from streamd.trajectories.options import ReadOptions
from streamd.trajectories.reader import read_trajectories
from streamd.trajectories.trajectories import Trajectories
from streamd.video.recording import read_video
from testkit.tracking_metrics import compute_clear_mot, compute_mean_speed

VIDEO, PETS = DATA_DIRECTORY / "video/campus.avi", DATA_DIRECTORY / "tracks/pets"


def run_benchmark() -> Iterator[BenchmarkResult]:
    cv2.setNumThreads(0)
    yield from _measure_rendered_crowd()
    camera_model = read_tsai(PETS / "View_001.xml")
    options = ReadOptions(fps=10, calibration=PETS / "View_001.xml")
    truth = read_trajectories(PETS / "PETS2009-S2L1.xml", options)
    start = time.process_time()
    tracked = track(
        read_video(VIDEO), lambda fractions: camera_model.to_ground(fractions * camera_model.size)
    )
    tracking_s = time.process_time() - start
    yield from _measure_accuracy("campus", truth, tracked)
    decoding_s = measure_cpu_seconds(lambda: sum(1 for _ in read_video(VIDEO)), repeats=1)
    yield BenchmarkResult(
        "campus: 80 s of video",
        f"{tracking_s:.1f} s",
        f"{decoding_s:.1f} s decoding",
        f"{tracking_s / decoding_s:.1f}×",
    )


def _measure_rendered_crowd() -> Iterator[BenchmarkResult]:
    """A medium crowd: a minute of students03, about 40 people at once."""
    tracks = read_trajectories(
        DATA_DIRECTORY / "tracks/ucy/students03/obsmat.txt", ReadOptions(fps=25)
    )
    tracks = select_rows(tracks, (tracks.times_s > 60) & (tracks.times_s < 120))
    renderer = Renderer(compute_bounds(tracks), (520, 520))
    timed_states = list(interpolate_trajectories(tracks, 10))
    origin = renderer.to_image_fractions(np.zeros((1, 2)))
    tracked = track(
        (renderer.render_frame(time_s, states) for time_s, states in timed_states),
        lambda fractions: (fractions - origin) * renderer.size / renderer.pixels_per_meter,
    )
    times = np.concatenate([np.full(len(states.ids), time_s) for time_s, states in timed_states])
    ids = np.concatenate([states.ids for _, states in timed_states])
    positions = np.concatenate([states.positions for _, states in timed_states])
    order = np.argsort(ids, kind="stable")
    truth = Trajectories(times[order], ids[order], positions[order])
    yield from _measure_accuracy("students03 rendered", truth, tracked)


def _measure_accuracy(
    name: str, truth: Trajectories, tracked: Trajectories
) -> Iterator[BenchmarkResult]:
    scores = compute_clear_mot(truth, tracked)
    tracked_speed = compute_mean_speed(tracked)
    true_speed = compute_mean_speed(truth)
    mota = scores["mota"]
    yield BenchmarkResult(
        f"{name}: MOTA at 1 m", f"{mota:.3f}", "", "", "0.92 at least", mota >= 0.92
    )
    yield BenchmarkResult(
        f"{name}: people", f"{len(set(tracked.ids))}", f"{len(set(truth.ids))} annotated"
    )
    yield BenchmarkResult(
        f"{name}: IDF1, recall, precision, switches",
        "{idf1:.2f}, {recall:.2f}, {precision:.2f}, {num_switches:.0f}".format(**scores),
    )
    yield BenchmarkResult(
        f"{name}: mean speed",
        f"{tracked_speed:.2f} m/s",
        f"{true_speed:.2f} m/s",
        f"{tracked_speed / true_speed:.2f}",
        "within 10%",
        abs(tracked_speed / true_speed - 1) <= 0.1,
    )
