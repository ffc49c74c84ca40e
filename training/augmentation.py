"""Turns samples into augmented crops with targets at the network's output stride."""

import cv2
import numpy as np

from training.overlays import Overlay
from training.samples import Sample, draw_log_uniform
from training.textures import SIDE_PX

CROP_PX = 256
CELL_PX = 8
CELL_COUNT = CROP_PX // CELL_PX


def crop_sample(sample: Sample, zoom: float, angle: float, rng: np.random.Generator) -> Sample:
    """Return a random crop, magnified by `zoom`, rotated by `angle` degrees and maybe mirrored."""
    zooms = zoom * np.exp(rng.normal(0, 0.05) * np.array([1, -1]))
    shape = np.array(sample.image.shape[::-1])
    window = CROP_PX / zooms
    # The margin gives the image's borders about the same coverage as its center.
    start = rng.uniform(-0.15 * window, np.maximum(shape - 0.85 * window, 0.01))
    start = start.clip(0, np.maximum(shape - window, 0)).astype(int)
    end = np.minimum(start + np.ceil(window).astype(int), shape)
    size = np.minimum(((end - start) * zooms).round().astype(int), CROP_PX)
    is_area = zoom < 0.6 or (zoom < 1 and rng.random() < 0.5)
    interpolation = cv2.INTER_AREA if is_area else rng.choice([cv2.INTER_LINEAR, cv2.INTER_CUBIC])
    region = sample.image[start[1] : end[1], start[0] : end[0]]
    resized = cv2.resize(region, size.tolist(), interpolation=int(interpolation))
    zooms = size / (end - start)
    matrix = cv2.getRotationMatrix2D(((CROP_PX - 1) / 2, (CROP_PX - 1) / 2), angle, 1)
    matrix[:, 2] += matrix[:, :2] @ rng.integers(0, CROP_PX - size + 1)
    if rng.random() < 0.5:
        matrix[0] = np.array([0, 0, CROP_PX - 1]) - matrix[0]
    border = int(rng.choice([0, rng.integers(256)]))
    image = cv2.warpAffine(resized, matrix, (CROP_PX, CROP_PX), borderValue=border)

    def transform_rows(rows: np.ndarray) -> np.ndarray:
        rows = rows[is_within(rows, start, end)]
        rows[:, :2] = ((rows[:, :2] - start) * zooms - 0.5) @ matrix[:, :2].T + matrix[:, 2] + 0.5
        return rows[is_within(rows, (0, 0), (CROP_PX, CROP_PX))]

    sizes = transform_rows(sample.sizes)
    sizes[:, 2] += np.log(zooms).mean()
    return Sample(image, transform_rows(sample.heads), sizes)


def is_within(rows: np.ndarray, start: tuple[int, int], end: tuple[int, int]) -> np.ndarray:
    x, y = rows[:, 0], rows[:, 1]
    return (x >= start[0]) & (x < end[0]) & (y >= start[1]) & (y < end[1])


def apply_overlay(sample: Sample, overlay: Overlay, rng: np.random.Generator) -> Sample:
    """Blend in a random crop of `overlay`, and drop the labels of heads that a screen hides."""
    top, left = rng.integers(0, SIDE_PX - CROP_PX, 2)
    opacity, luma = (layer[top : top + CROP_PX, left : left + CROP_PX] for layer in overlay)
    image = cv2.add(
        cv2.multiply(sample.image, ~opacity, scale=1 / 255),
        cv2.multiply(luma, opacity, scale=1 / 255),
    )
    heads, sizes = (
        rows[opacity[rows[:, 1].astype(int), rows[:, 0].astype(int)] < 255]
        for rows in (sample.heads, sample.sizes)
    )
    return Sample(image, heads, sizes)


def adjust_tone(image: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    levels = np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.35 * strength))
    if rng.random() < 0.1 * strength:
        # Near-infrared: dark fabrics and foliage are bright, so the curve is not monotonic.
        knots = np.linspace(0, 1, 5)
        levels = np.interp(levels, knots, 0.2 + 0.7 * knots + rng.normal(0, 0.17, 5))
    contrast = 1 + strength * rng.uniform(-0.55, 0.3)
    levels = (levels - 0.45) * contrast + 0.45 + rng.normal(0, 0.08 * strength)
    return cv2.LUT(image, (255 * levels).clip(0, 255).astype(np.uint8))


def degrade_image(image: np.ndarray, zoom: float, rng: np.random.Generator) -> np.ndarray:
    """Apply uneven lighting, blur, a lower resolution, sensor noise and compression."""
    if rng.random() < 0.25:
        gains = cv2.resize(rng.uniform(0.35, 1.35, (3, 3)).astype(np.float32), image.shape)
        image = cv2.convertScaleAbs(image * gains)
    choice = rng.random()
    if choice < 0.15:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 1.1) * max(zoom, 1))
    elif choice < 0.27:
        image = cv2.blur(image, (int(rng.integers(2, 9)), int(rng.integers(1, 3))))
    elif choice < 0.37:
        image = cv2.addWeighted(image, 1.8, cv2.GaussianBlur(image, (0, 0), 1.2), -0.8, 0)
    if rng.random() < 0.35:
        side = int(CROP_PX * rng.uniform(0.5, 0.9))
        image = cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA)
    if rng.random() < 0.35:
        noise = rng.standard_normal(image.shape, np.float32) * draw_log_uniform(rng, 1, 10)
        image = (image + noise).clip(0, 255).astype(np.uint8)
    if rng.random() < 0.5:
        options = [cv2.IMWRITE_JPEG_QUALITY, int(draw_log_uniform(rng, 12, 90))]
        image = cv2.imdecode(cv2.imencode(".jpg", image, options)[1], cv2.IMREAD_GRAYSCALE)
        if rng.random() < 0.3:
            # Approximates a video codec's deblocking filter.
            image = cv2.bilateralFilter(image, 3, 25, 2)
    return cv2.resize(image, (CROP_PX, CROP_PX))


def accumulate_points(points_xy: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Distribute each value bilinearly over the four nearest cells, preserving the sum."""
    cells = (points_xy / CELL_PX - 0.5).clip(0, CELL_COUNT - 1.001)
    corners = cells.astype(int)
    x, y = (cells - corners).T
    indices = corners[:, 1] * CELL_COUNT + corners[:, 0]
    indices = np.concatenate([indices + offset for offset in (0, 1, CELL_COUNT, CELL_COUNT + 1)])
    weights = np.array([(1 - x) * (1 - y), x * (1 - y), (1 - x) * y, x * y]) * values
    return np.bincount(indices, weights.ravel(), CELL_COUNT**2).reshape(CELL_COUNT, CELL_COUNT)


def create_targets(sample: Sample) -> np.ndarray:
    """Return three maps: people, weighted log body width, and the weight of that width."""
    heads, sizes = sample.heads, sample.sizes
    maps = [
        accumulate_points(heads[:, :2], heads[:, 2]),
        accumulate_points(sizes[:, :2], sizes[:, 2] * sizes[:, 3]),
        accumulate_points(sizes[:, :2], sizes[:, 3]),
    ]
    return np.array(maps, np.float32)
