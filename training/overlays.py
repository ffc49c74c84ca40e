"""Layers that are not people: precipitation, insects, webs, shadows, screens and captions."""

import cv2
import numpy as np

from training.samples import draw_log_uniform
from training.textures import SIDE_PX, create_fractal, create_noise, create_paving

type Overlay = tuple[np.ndarray, np.ndarray]
"""Opacity and luma, both uint8 of shape (SIDE_PX, SIDE_PX)."""


def draw_streaks(
    starts: np.ndarray, steps: np.ndarray, widths_px: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    opacity = np.zeros((SIDE_PX, SIDE_PX), np.uint8)
    # An opacity of 255 is reserved for screens, which remove the labels behind them.
    peak_level = min(rng.uniform(110, 310), 254)
    levels = peak_level * rng.uniform(min(rng.uniform(0.4, 1.3), 1), 1, len(starts))
    for row in np.c_[starts, starts + steps, levels, widths_px + 1].astype(int).tolist():
        cv2.line(opacity, row[:2], row[2:4], row[4], row[5], cv2.LINE_AA)
    return cv2.GaussianBlur(opacity, (0, 0), draw_log_uniform(rng, 0.25, 1 + widths_px.mean() / 2))


def fill_luma(level: float) -> np.ndarray:
    return np.full((SIDE_PX, SIDE_PX), int(level), np.uint8)


def create_precipitation(rng: np.random.Generator) -> Overlay:
    is_rain = rng.random() < 0.25
    width_px = rng.uniform(0.3, 1.5) if is_rain else draw_log_uniform(rng, 1, 7)
    particle_count = int(draw_log_uniform(rng, 60, 1800) / max(width_px / 2, 1))
    scales = rng.uniform(rng.uniform(0.2, 1), 1.2, particle_count)
    velocity = np.array([rng.normal(0, 0.8), 1]) * draw_log_uniform(rng, 0.2, 9) * (1 + 5 * is_rain)
    steps = (velocity + rng.normal(0, 0.7, (particle_count, 2))) * scales[:, None]
    starts = rng.uniform(0, SIDE_PX, (particle_count, 2))
    return draw_streaks(starts, steps, width_px * scales, rng), fill_luma(rng.uniform(205, 256))


def create_insects(rng: np.random.Generator) -> Overlay:
    insect_count = rng.integers(4, 40)
    starts = rng.uniform(0, SIDE_PX, (insect_count, 2))
    steps = rng.normal(0, draw_log_uniform(rng, 1, 16), (insect_count, 2))
    widths_px = draw_log_uniform(rng, 3, 20) * rng.uniform(0.5, 1.3, insect_count)
    level = rng.uniform(210, 256) if rng.random() < 0.8 else rng.uniform(0, 50)
    return draw_streaks(starts, steps, widths_px, rng), fill_luma(level)


def create_web(rng: np.random.Generator) -> Overlay:
    thread_count = rng.integers(4, 26)
    starts, ends = rng.uniform(-40, SIDE_PX + 40, (2, thread_count, 2))
    if rng.random() < 0.4:
        angles = np.sort(rng.uniform(0, 2 * np.pi, thread_count))
        spokes, hub = np.c_[np.cos(angles), np.sin(angles)], starts[0]
        rings = [hub + radius * spokes for radius in np.arange(20, 260, rng.uniform(20, 60))]
        starts = np.concatenate([hub + 0 * spokes, *rings])
        ends = np.concatenate([hub + 400 * spokes, *(np.roll(ring, 1, 0) for ring in rings)])
    widths_px = draw_log_uniform(rng, 0.7, 6) * rng.uniform(0.6, 1.2, len(starts))
    opacity = draw_streaks(starts, ends - starts, widths_px, rng)
    y, x = np.indices(opacity.shape, np.float32)
    sag = rng.uniform(0, 9) * create_noise(rng, 130)
    return cv2.remap(opacity, x + sag, y + sag, cv2.INTER_LINEAR), fill_luma(rng.uniform(200, 256))


def create_shadows(rng: np.random.Generator) -> Overlay:
    leaves = create_noise(rng, draw_log_uniform(rng, 4, 24), draw_log_uniform(rng, 0.5, 1.6))
    leaves += rng.uniform(0, 0.7) * create_fractal(rng)
    mask = (leaves > rng.uniform(-0.5, 0.7)) & (create_noise(rng, 220) > rng.uniform(-1.2, 0.3))
    opacity = (mask * rng.uniform(50, 165)).astype(np.uint8)
    level = 0 if rng.random() < 0.85 else 255
    return cv2.GaussianBlur(opacity, (0, 0), rng.uniform(0.6, 3)), fill_luma(level)


def create_screens(rng: np.random.Generator) -> Overlay:
    opacity, luma = fill_luma(0), fill_luma(0)
    for _ in range(rng.integers(1, 4)):
        width, height = rng.integers(40, 170), rng.integers(30, 120)
        left, top = rng.integers(0, SIDE_PX - width), rng.integers(0, SIDE_PX - height)
        if rng.random() < 0.65:
            blocks = rng.integers(0, 256, rng.integers(2, 18, 2), np.uint8)
            blocks = cv2.convertScaleAbs(blocks, alpha=rng.uniform(0.5, 1), beta=rng.uniform(0, 50))
            interpolation = cv2.INTER_NEAREST if rng.random() < 0.75 else cv2.INTER_CUBIC
            content = cv2.resize(blocks, (width, height), interpolation=interpolation)
        else:
            texture = create_paving(rng) if rng.random() < 0.5 else create_fractal(rng)
            content = (128 + 55 * texture[:height, :width]).clip(0, 255)
        luma[top : top + height, left : left + width] = content
        opacity[top : top + height, left : left + width] = 255
    return opacity, luma


def create_captions(rng: np.random.Generator) -> Overlay:
    opacity = fill_luma(0)
    for _ in range(rng.integers(1, 5)):
        text = "".join(map(chr, rng.integers(45, 123, rng.integers(4, 22))))
        origin, scale = rng.integers(0, SIDE_PX, 2).tolist(), draw_log_uniform(rng, 0.3, 1.3)
        cv2.putText(opacity, text, origin, 0, scale, 240, int(rng.integers(1, 3)), cv2.LINE_AA)
    return opacity, fill_luma(rng.choice([0, 255, 255]))


def create_overlay(rng: np.random.Generator) -> Overlay:
    probabilities = {
        create_precipitation: 0.27,
        create_insects: 0.14,
        create_web: 0.17,
        create_shadows: 0.28,
        create_screens: 0.08,
        create_captions: 0.06,
    }
    index = rng.choice(len(probabilities), p=list(probabilities.values()))
    return list(probabilities)[index](rng)
