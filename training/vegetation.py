"""Fine, high-contrast textures such as hedges and flower beds, which resemble a distant crowd."""

from collections.abc import Iterable

import cv2
import numpy as np

from training.overlays import Overlay
from training.samples import Sample, draw_log_uniform
from training.textures import SIDE_PX, create_noise

PATCH_PX = 80
HEAD_MARGIN_PX = 50
PATCH_COUNT = 42
TILE_PX = 32


def find_textured_patches(samples: Iterable[Sample]) -> list[np.ndarray]:
    """Return the PATCH_COUNT patches without heads that have most detail, one at most per image."""
    candidates = []
    for sample in samples:
        image = sample.image.astype(np.float32)
        # The weaker of the two gradients, at the weakest position, is low on facades and lettering.
        detail = np.minimum(
            *(cv2.blur(np.abs(cv2.Sobel(image, -1, *axis)), (12, 12)) for axis in ((1, 0), (0, 1)))
        )
        scores = cv2.erode(detail, np.ones((PATCH_PX, PATCH_PX)), borderValue=0)
        for x, y in sample.heads[:, :2].astype(int).tolist():
            radius = PATCH_PX // 2 + HEAD_MARGIN_PX
            # Bodies extend below their heads.
            scores[max(y - radius, 0) : y + 2 * radius, max(x - radius, 0) : x + radius] = 0
        _, score, _, center = cv2.minMaxLoc(scores)
        candidates.append((score, cv2.getRectSubPix(sample.image, (PATCH_PX, PATCH_PX), center)))
    candidates.sort(key=lambda candidate: -candidate[0])
    return [patch for _, patch in candidates[:PATCH_COUNT]]


def quilt_patch(patch: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a texture of random tiles of `patch`, at a random scale."""
    tile_count = round(SIDE_PX / TILE_PX / draw_log_uniform(rng, 0.6, 1.8))
    corners = rng.integers(0, PATCH_PX - TILE_PX, (tile_count, tile_count, 2))
    detail = patch - 0.8 * cv2.GaussianBlur(patch.astype(np.float32), (0, 0), 10)
    tiles = [[np.rot90(detail[y:, x:][:TILE_PX, :TILE_PX], x) for x, y in row] for row in corners]
    return cv2.resize(np.block(tiles), (SIDE_PX, SIDE_PX))


def create_blossoms(rng: np.random.Generator) -> np.ndarray:
    """Return small leaves or petals, with dark gaps between them."""
    period_px = draw_log_uniform(rng, 1.7, 7)
    leaves = create_noise(rng, period_px) + rng.uniform(0, 0.8) * create_noise(rng, 2.7 * period_px)
    shaded = np.tanh(rng.uniform(0.5, 3) * (leaves + rng.uniform(-0.8, 0.8)))
    return shaded + rng.uniform(0.1, 0.6) * create_noise(rng, max(period_px / 2, 1.3))


def create_vegetation(rng: np.random.Generator, patches: list[np.ndarray]) -> Overlay:
    """Return an opaque bed of vegetation with an irregular outline."""
    if rng.random() < 0.65:
        texture = quilt_patch(patches[rng.integers(len(patches))], rng) * rng.choice([1, 1, -1])
    else:
        texture = create_blossoms(rng)
    contrast = rng.uniform(20, 65) * (1 + 0.15 * create_noise(rng, 70))
    luma = rng.uniform(60, 165) + contrast * (texture - texture.mean()) / texture.std()
    is_opaque = create_noise(rng, 260) + 0.05 * create_noise(rng, 6) > -0.3
    return 255 * is_opaque.view(np.uint8), luma.clip(0, 255).astype(np.uint8)
