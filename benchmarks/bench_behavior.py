"""Learned steering against straight walking and JuPedSim, on held-out people."""

from collections.abc import Iterator

import numpy as np

from benchmarks.results import DATA_DIRECTORY, BenchmarkResult
from benchmarks.steering_baselines import PARAMETER_GRIDS, tune_parameters
from streamd.behavior import compare, learn, simulate_like, split_by_entry
from streamd.behavior.agents.spawns import extract_spawns
from streamd.trajectories.options import ReadOptions
from streamd.trajectories.reader import read_trajectories

SCENE_FPS = {"ucy/zara01": 25, "ucy/zara02": 25, "ucy/students03": 25, "eth": 15}
SEEDS = range(5)
DISTANCE, CLOSE, MISMATCH = range(3)


def read_scene(name: str):
    return read_trajectories(
        DATA_DIRECTORY / "tracks" / name / "obsmat.txt", ReadOptions(fps=SCENE_FPS[name])
    )


def run_benchmark() -> Iterator[BenchmarkResult]:
    baseline_scores, blend_scores = [], []
    for scene in SCENE_FPS:
        name, (training, test) = scene.removeprefix("ucy/"), split_by_entry(read_scene(scene))
        baselines = {
            f"{baseline.__name__} tuned for {objective} {parameters}": _compute_scores(
                test, [baseline(extract_spawns(test), *parameters)]
            )
            for baseline in PARAMETER_GRIDS
            for objective, parameters in zip(
                ("distance", "mismatch"), tune_parameters(baseline, training), strict=True
            )
        }
        models = {
            "plain tree": learn(training, plain=True),
            "forest": learn(training, regressor="forest"),
            "blend": learn(training),
        }
        learned = {
            kind: _compute_scores(test, [simulate_like(model, test, seed) for seed in SEEDS])
            for kind, model in models.items()
        }
        for method, (distance, close, mismatch) in (baselines | learned).items():
            yield BenchmarkResult(
                f"{name}: {method}", f"{distance:.3f} m, {close:.1%}, {mismatch:.3f}"
            )
        baseline_scores.append(np.min(list(baselines.values()), axis=0))
        blend_scores.append(learned["blend"])
        yield from _check_targets(name, blend_scores[-1], baseline_scores[-1])
        real_close = compare(test, test).real_close_fraction
        close = blend_scores[-1][CLOSE]
        yield BenchmarkResult(
            f"{name}: within 0.3 m",
            f"{close:.1%}",
            f"{real_close:.1%} real",
            "",
            "+1 point",
            close <= real_close + 0.01,
        )
    yield from _check_targets(
        "mean of the scenes", np.mean(blend_scores, axis=0), np.mean(baseline_scores, axis=0), 0.8
    )


def _compute_scores(real, simulations) -> np.ndarray:
    results = [compare(real, simulated) for simulated in simulations]
    return np.mean(
        [(result.distance_m, result.close_fraction, result.mismatch) for result in results], axis=0
    )


def _check_targets(
    name: str, blend_scores: np.ndarray, best: np.ndarray, max_distance_ratio: float = 0.9
) -> Iterator[BenchmarkResult]:
    for title, column, max_ratio in (
        ("distance, m", DISTANCE, max_distance_ratio),
        ("mismatch", MISMATCH, 0.5),
    ):
        ratio = blend_scores[column] / best[column]
        yield BenchmarkResult(
            f"{name}: {title}",
            f"{blend_scores[column]:.3f}",
            f"{best[column]:.3f} best baseline",
            f"{ratio:.2f}",
            f"{max_ratio} at most",
            bool(ratio <= max_ratio),
        )
