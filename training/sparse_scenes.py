"""Isolated walkers, which ShanghaiTech lacks: model-labelled frames, and cut-outs from them."""

from pathlib import Path

import cv2
import numpy as np

from training.detection import convert_boxes_to_sizes
from training.samples import Sample, create_sample, draw_log_uniform, read_luma
from training.textures import draw_street_furniture

# Scenes of fixed cameras in which DETR finds nearly everybody, and how many frames to label.
SPARSE_SCENES = {
    "ped1": 14,
    "cuhk-45": 5,
    "cuhk-71": 2,
    "cuhk-79": 2,
    "cuhk-109": 4,
    "cuhk-137": 2,
    "pavement-1": 3,
    "pavement-2": 3,
}
MAX_BOX_COUNT = 14
"""DETR seldom returns more boxes, so a frame with more probably has unlabelled people."""
FOREGROUND_THRESHOLD = 14


def list_sparse_frames(work_directory: Path) -> list[Path]:
    selected = []
    for scene, frame_count in SPARSE_SCENES.items():
        paths = sorted(work_directory.glob(f"frames/{scene}_*"))
        indices = np.unique(np.linspace(0, len(paths) - 1, frame_count).round().astype(int))
        selected += [paths[index] for index in indices]
    return selected


def extract_cutouts(image: np.ndarray, median: np.ndarray, boxes: np.ndarray) -> list[np.ndarray]:
    """Return float32 luma and opacity of each whole person whose box overlaps no other."""
    cutouts = []
    for x, y, width, height in boxes:
        overlaps = np.abs(boxes[:, :2] - (x, y)) < 0.45 * (boxes[:, 2:] + (width, height))
        if overlaps.all(axis=1).sum() > 1 or y - height / 2 < 3 or not 2 < height / width < 4.5:
            continue
        left, top = max(round(x - width / 2), 0), round(y - height / 2)
        region = np.s_[top : round(y + height / 2), left : round(x + width / 2)]
        mask = (cv2.absdiff(image[region], median[region]) > FOREGROUND_THRESHOLD).view(np.uint8)
        mask = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((3, 1), np.uint8))
        if 0.3 < mask.mean() < 0.85:
            cutouts.append(np.dstack([image[region], mask]).astype(np.float32))
    return cutouts


def read_sparse_frames(
    work_directory: Path, boxes: dict[str, np.ndarray]
) -> tuple[list[Sample], list[np.ndarray]]:
    """Return the sparse frames that have `boxes`, and the cut-outs of their people."""
    samples, cutouts = [], []
    for path in list_sparse_frames(work_directory):
        if (frame_boxes := boxes.get(path.stem)) is None:
            continue
        image, scene = read_luma(path), path.stem.split("_")[0]
        median = read_luma(work_directory / f"medians/{scene}.jpg")
        cutouts += extract_cutouts(image, median, frame_boxes)
        if len(frame_boxes) <= MAX_BOX_COUNT:
            x, y, width, height = frame_boxes.T
            head_rows = y - height / 2 + np.maximum(0.08 * height, 0.2 * width)
            heads = np.c_[x, head_rows, np.ones(len(x))][y - height / 2 > 2]
            samples.append(Sample(image, heads, convert_boxes_to_sizes(frame_boxes, image.shape)))
    return samples, cutouts


def paste_cutouts(
    background: np.ndarray, cutouts: list[np.ndarray], rng: np.random.Generator
) -> Sample:
    """Paste random `cutouts` on `background`, larger toward its bottom, with varied tone."""
    image = background.astype(np.float32)
    base_height_px, heads_xy, heights_px = draw_log_uniform(rng, 24, 95), [], []
    for fraction in np.sort(rng.random(rng.integers(4, 30))):
        cutout = cutouts[rng.integers(len(cutouts))][:, :: rng.choice([-1, 1])]
        height = int(base_height_px * (0.65 + 0.7 * fraction))
        cutout = cv2.resize(cutout, (int(height * cutout.shape[1] / cutout.shape[0]), height))
        head_offset_px = 0.0
        if rng.random() < 0.35:
            cutout, head_offset_px = imitate_running(cutout, rng)
        width = cutout.shape[1]
        top, left = int(fraction * (len(image) - height)), rng.integers(image.shape[1] - width)
        luma, opacity = cv2.split(cutout)
        # Trousers and coat get separate offsets.
        offsets = np.interp(np.linspace(0, 1, height), [0.12, 0.2, 0.5, 0.55], draw_offsets(rng))
        region = image[top : top + height, left : left + width]
        region += opacity * (luma * rng.uniform(0.6, 1.4) + offsets[:, None] - region)
        heads_xy.append((left + width / 2 + head_offset_px, top + 0.08 * height))
        heights_px.append(height)
    widths_px = 0.28 * np.array(heights_px)
    return create_sample(image.clip(0, 255).astype(np.uint8), np.array(heads_xy), widths_px)


def imitate_running(cutout: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """Return `cutout` leaning, with spread legs and motion blur, and its head's x offset."""
    height, width = cutout.shape[:2]
    y, x = np.indices((height, width + height // 2), np.float32)
    lean = rng.uniform(-0.3, 0.3)
    spread = np.interp(y / height, [0.5, 1], [1, rng.uniform(1, 2)])
    source_x = (x - x.mean() - lean * (height / 2 - y)) / spread + (width - 1) / 2
    warped = cv2.remap(cutout, source_x.astype(np.float32), y, cv2.INTER_LINEAR)
    warped[..., 0] *= warped[..., 1]
    luma, opacity = cv2.split(cv2.blur(warped, (int(height * rng.uniform(0, 0.2)) + 1, 1)))
    return np.dstack([luma / (opacity + 1e-6), opacity]), 0.42 * height * lean


def draw_offsets(rng: np.random.Generator) -> list[float]:
    coat, trousers = rng.random(2) ** 3 * (150, 80)
    return [0, coat, coat, trousers]


def paste_distractors(background: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add street furniture and irregular objects, so that isolation alone marks no person."""
    image = background.copy()
    height_px = draw_log_uniform(rng, 30, 95)
    for _ in range(rng.integers(4, 22)):
        draw_street_furniture(image, rng, height_px)
    for _ in range(rng.integers(6, 30)):
        extent = height_px * rng.uniform(0.06, (0.3, 0.45))
        corners = rng.uniform(0, image.shape[::-1]) + rng.uniform(-1, 1, (7, 2)) * extent
        mask = np.zeros_like(image)
        cv2.fillConvexPoly(mask, cv2.convexHull(corners.astype(np.int32)), 1)
        texture = np.roll(background, rng.integers(0, image.shape), (0, 1))
        gain, offset = rng.uniform(0.3, 2.5), rng.uniform(10, 230)
        shaded = cv2.convertScaleAbs(texture, alpha=gain, beta=offset - gain * texture.mean())
        cv2.copyTo(shaded, mask, image)
    return image
