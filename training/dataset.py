"""Mixes annotated, model-labelled, rendered and empty images into a stream of batches."""

import multiprocessing
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import skimage
import torch

from training import augmentation
from training.detection import label_sizes_from_boxes, label_sizes_from_spacing
from training.overlays import Overlay, create_overlay
from training.samples import Sample, draw_log_uniform, read_luma, read_shanghaitech
from training.sparse_scenes import paste_cutouts, paste_distractors, read_sparse_frames
from training.synthesis import create_figure_sample, create_simulator_sample
from training.textures import create_background
from training.vegetation import create_vegetation, find_textured_patches

# Scenes whose temporal median shows nobody (model-labelled).
EMPTY_CUHK_SCENES = (
    77, 83, 91, 95, 107, 109, 111, 125, 127, 131, 137, 141, 157, 165, 183, 187, 199, 201, 209,
    215,
)  # fmt: skip
EMPTY_SCENES = ("ped1", "pavement-1", *(f"cuhk-{number}" for number in EMPTY_CUHK_SCENES))
# Public-domain and CC0 photographs without people, bundled with scikit-image.
PHOTOGRAPHS = ("brick.png", "grass.png", "gravel.png", "coffee.png", "rocket.jpg", "text.png")
VEGETATION_PROBABILITY = 0.07


@dataclass(frozen=True, slots=True)
class Source:
    groups: list[list[Sample]]
    """A group is drawn first, so that a scene with many frames does not dominate."""
    weight: float
    zoom_range: tuple[float, float]
    clean_probability: float
    """How often a crop keeps about its own scale and gets no overlay or degradation."""
    overlay_probability: float = 0.3


def generate_synthetic(
    photographs: list[np.ndarray], cutouts: list[np.ndarray], seed: int
) -> tuple[Sample, Sample, Sample, Sample, Sample, Overlay]:
    """Return a simulator view, figures, empty ground, clutter, pasted walkers and an overlay."""
    rng = np.random.default_rng(seed)
    empty = create_background(rng, photographs)
    photograph = photographs[rng.integers(len(photographs))]
    cluttered = paste_distractors(empty if rng.random() < 0.5 else photograph, rng)
    return (
        create_simulator_sample(rng),
        create_figure_sample(rng, photographs),
        Sample(empty),
        Sample(cluttered),
        paste_cutouts(cluttered, cutouts, rng),
        create_overlay(rng),
    )


def read_labelled_frames(work_directory: Path) -> list[list[Sample]]:
    """Return the frames and medians that the teacher labelled, grouped by scene."""
    scenes = defaultdict(list)
    with np.load(work_directory / "labels.npz") as labels:
        for name in labels:
            table = labels[name].astype(np.float64)
            directory = "frames" if "_" in name else "medians"
            image = read_luma(work_directory / directory / f"{name}.jpg")
            sizes = table[:, [0, 1, 3, 2]] * (1, 1, 1, 0.4)
            scenes[name.split("_")[0]].append(Sample(image, table[:, :3], sizes))
    return list(scenes.values())


class CropStream(torch.utils.data.IterableDataset):
    """Yields batches of uint8 crops and their targets without end.

    Needs the output of the `prepare` and `detect` stages.
    """

    def __init__(
        self, data_directory: Path, work_directory: Path, synthetic_count: int, seed: int
    ) -> None:
        self.batch_size = 1
        boxes = dict(np.load(work_directory / "boxes.npz"))
        part_a, part_b = (
            read_shanghaitech(data_directory, part, validation=False) for part in "ab"
        )
        packed = [label_sizes_from_spacing(sample) for sample in part_a.values()]
        sized = {
            name: label_sizes_from_boxes(sample, boxes[name])
            for name, sample in part_b.items()
            if name in boxes
        }
        photographs = [read_luma(work_directory / f"medians/{name}.jpg") for name in EMPTY_SCENES]
        photographs += [read_luma(Path(skimage.data_dir) / name) for name in PHOTOGRAPHS]
        sparse, cutouts = read_sparse_frames(work_directory, boxes)
        generate = partial(generate_synthetic, photographs, cutouts)
        seeds = range(seed * synthetic_count, (seed + 1) * synthetic_count)
        generate(seeds[0])  # Compiles the simulator's kernel once, before the fork.
        with multiprocessing.get_context("fork").Pool() as pool:
            simulated, figures, empty, cluttered, pasted, self.overlays = zip(
                *pool.map(generate, seeds), strict=True
            )
        patches, rng = find_textured_patches(part_b.values()), np.random.default_rng(seed)
        self.vegetation = [create_vegetation(rng, patches) for _ in seeds]
        streets = [*(part_b | sized).values()]
        self.sources = [
            Source([packed], 0.26, (0.45, 1.7), 0.6, 0.2),
            Source([streets], 0.2, (0.5, 1.3), 0.6),
            Source([streets], 0.08, (0.28, 0.7), 0.0),
            Source([streets], 0.03, (1.3, 3.2), 0.0),
            Source([sparse], 0.04, (1.0, 2.4), 0.0),
            Source([pasted], 0.08, (0.6, 1.4), 0.4, 0.4),
            Source([cluttered], 0.14, (0.6, 1.4), 0.25, 0.6),
            Source([simulated], 0.06, (0.7, 1.5), 0.5, 0.15),
            Source([figures], 0.09, (0.7, 1.5), 0.4, 0.15),
            Source([empty], 0.02, (0.6, 1.8), 0.1, 0.6),
            Source([[Sample(image) for image in photographs]], 0.05, (0.7, 2.4), 0.05, 0.8),
        ]

    def add_labelled_frames(self, work_directory: Path) -> None:
        """Mix in the output of the `label` stage."""
        self.sources.append(Source(read_labelled_frames(work_directory), 0.28, (0.6, 2.1), 0.15))

    def create_crop(self, source: Source, rng: np.random.Generator) -> Sample:
        group = source.groups[rng.integers(len(source.groups))]
        is_clean = rng.random() < source.clean_probability
        zoom = draw_log_uniform(rng, *((0.72, 1.35) if is_clean else source.zoom_range))
        angle = rng.normal(0, 9) if rng.random() < 0.25 else 0
        crop = augmentation.crop_sample(group[rng.integers(len(group))], zoom, angle, rng)
        if rng.random() < VEGETATION_PROBABILITY:
            vegetation = self.vegetation[rng.integers(len(self.vegetation))]
            crop = augmentation.apply_overlay(crop, vegetation, rng)
        image = augmentation.adjust_tone(crop.image, 0.5 if is_clean else 1, rng)
        crop = Sample(image, crop.heads, crop.sizes)
        if is_clean:
            return crop
        if rng.random() < source.overlay_probability:
            overlay = self.overlays[rng.integers(len(self.overlays))]
            crop = augmentation.apply_overlay(crop, overlay, rng)
        return Sample(augmentation.degrade_image(crop.image, zoom, rng), crop.heads, crop.sizes)

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        rng = np.random.default_rng(torch.initial_seed())
        weights = np.array([source.weight for source in self.sources])
        while True:
            indices = rng.choice(len(weights), self.batch_size, p=weights / weights.sum())
            crops = [self.create_crop(self.sources[index], rng) for index in indices]
            images = np.array([crop.image[None] for crop in crops])
            yield images, np.array([augmentation.create_targets(crop) for crop in crops])
