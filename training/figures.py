"""Renders upright figures through a pinhole camera at any tilt, with occlusion."""

from dataclasses import dataclass

import cv2
import numpy as np

from training.samples import BODY_WIDTH_M, Sample, create_sample

SUBPIXEL_BITS = 4


@dataclass(frozen=True, slots=True)
class PinholeCamera:
    """Looks along +y at the ground origin, `tilt` radians below the horizontal."""

    size: tuple[int, int]
    tilt: float
    focal_length_px: float
    distance_m: float

    def project_points(self, points_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return pixel coordinates and pixels per meter for points of shape (..., 3)."""
        x, y, z = np.moveaxis(points_m, -1, 0)
        sine, cosine = np.sin(self.tilt), np.cos(self.tilt)
        scales = self.focal_length_px / np.maximum(self.distance_m + y * cosine - z * sine, 0.3)
        offsets = np.stack([x, -y * sine - z * cosine], -1) * scales[..., None]
        return offsets + np.array(self.size) / 2, scales


def build_capsules(style: str, rng: np.random.Generator) -> np.ndarray:
    """Return rows of start (lateral, forward, z), end, radius and material for a 1.72 m figure.

    Materials: 0 trousers, 1 coat, 2 sleeves, 3 skin, 4 hair. The last row is the head.
    """
    stride, torso_radius = rng.uniform(-0.28, 0.28), rng.uniform(0.12, 0.16)
    head_radius = rng.uniform(0.09, 0.115)
    rows = []
    if style == "capsule":
        rows.append([0, 0, 0.22, 0, 0, 1.28, torso_radius + 0.07, 1])
    else:
        for side in (-1, 1):
            rows.append([0.1 * side, stride * side, 0.06, 0.08 * side, 0, 0.85, 0.075, 0])
        for side in (-1, 1):
            if style == "articulated":
                rows.append([0.24 * side, -stride * side / 2, 0.85, 0.2 * side, 0, 1.38, 0.05, 2])
        for side in (-1, 1):
            rows.append([0.05 * side, 0, 0.92, 0.08 * side, 0, 1.35, torso_radius, 1])
    rows.append([0, 0.025, 1.58, 0, 0.025, 1.6, head_radius * 0.92, 3])
    rows.append([0, -0.01, 1.62, 0, -0.01, 1.63, head_radius, 4])
    return np.array(rows)


def render_figures(
    background: np.ndarray,
    positions_m: np.ndarray,
    headings: np.ndarray,
    camera: PinholeCamera,
    rng: np.random.Generator,
) -> Sample:
    """Draw one figure per ground position over `background`, from far to near."""
    style = str(rng.choice(["articulated", "articulated", "armless", "capsule"]))
    poses = np.array([build_capsules(style, rng) for _ in range(16)])
    person_count = len(positions_m)
    capsules = poses[rng.integers(0, len(poses), person_count)]
    local = capsules[..., :6].reshape(person_count, poses.shape[1], 2, 3)
    sines, cosines = np.sin(headings)[:, None, None], np.cos(headings)[:, None, None]
    world = np.stack(
        [
            positions_m[:, :1, None] + local[..., 1] * cosines - local[..., 0] * sines,
            positions_m[:, 1:, None] + local[..., 1] * sines + local[..., 0] * cosines,
            local[..., 2] * rng.normal(1, 0.04, (person_count, 1, 1)),
        ],
        -1,
    )
    pixels, scales = camera.project_points(world)
    coats = rng.uniform(rng.uniform(10, 60), rng.uniform(130, 245), person_count)
    skin = rng.uniform(90, 205, person_count)
    hair = skin if rng.random() < 0.2 else 15 + 150 * rng.random(person_count) ** 4
    materials = np.c_[rng.uniform(15, 110, person_count), coats, coats * 0.8, skin, hair]
    if rng.random() < 0.15:
        materials[:] = materials[:1]
    levels = materials[:, poses[0, :, 7].astype(int)].tolist()
    # Drawing at twice the resolution gives sub-pixel line widths.
    canvas = cv2.resize(background, (2 * camera.size[0], 2 * camera.size[1]))
    ends = ((2 * pixels - 0.5) * 2**SUBPIXEL_BITS).round().astype(int).tolist()
    thicknesses = (4 * capsules[..., 6] * scales[..., 1]).round().clip(1, 400).astype(int).tolist()
    edge_gain = rng.choice([1.0, rng.uniform(0.55, 0.9)])
    order = np.argsort(-positions_m[:, 1]).tolist()
    body, head = range(poses.shape[1] - 2), range(poses.shape[1] - 2, poses.shape[1])
    # Seen from above, no body occludes a head.
    for parts in [body, head] if camera.tilt > 0.9 else [[*body, *head]]:
        for index in order:
            for part in parts:
                (start, end), level = ends[index][part], levels[index][part]
                thickness = thicknesses[index][part]
                cv2.line(canvas, start, end, level * edge_gain, thickness, 8, SUBPIXEL_BITS)
                if edge_gain < 1:
                    cv2.line(canvas, start, end, level, thickness * 2 // 3 + 1, 8, SUBPIXEL_BITS)
    image = cv2.resize(canvas, camera.size, interpolation=cv2.INTER_AREA)
    return create_sample(image, pixels[:, -1, 0], BODY_WIDTH_M * scales[:, -1, 0])
