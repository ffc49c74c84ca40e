"""Snow, rain, insects and a spider's web in front of footage. All move faster during a gust."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from streamd.core.frame import Frame

GUST_PROFILE = ((6, 6.7, 8.3, 9), (0, 1, 1, 0))
"""Times in seconds, and the strength of the gust at each."""
THREAD_COUNT = 14
SUBPIXEL_BITS = 4
EXPOSURE_S = 1 / 30


@dataclass(frozen=True)
class ParticleEffect:
    """Particles at different depths. Velocities are in fractions of the image per second."""

    count: int
    calm_velocity: tuple[float, float]
    gust_velocity: tuple[float, float]
    width_px: int = 1
    blur_px: float = 0.6
    heading_diffusion: float = 0.0
    """In radians per square root of a second. If it is not 0, headings also start at random."""
    start_s: float = 0.0
    seed: int = 1

    def __call__(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        rng = np.random.default_rng(self.seed)
        positions, depths = rng.random((self.count, 2)), rng.uniform(0.4, 1.3, self.count)
        headings = rng.uniform(0, 2 * np.pi, self.count) * bool(self.heading_diffusion)
        calm, gust, previous_s = complex(*self.calm_velocity), complex(*self.gust_velocity), 0.0
        for frame in frames:
            dt_s, previous_s = frame.time_s - previous_s, frame.time_s
            headings += rng.normal(0, self.heading_diffusion * dt_s**0.5, self.count)
            wind = calm + (gust - calm) * np.interp(frame.time_s, *GUST_PROFILE)
            velocities = (wind * depths * np.exp(1j * headings)).view(float).reshape(-1, 2)
            positions = (positions + velocities * dt_s) % 1
            streaks = np.stack([positions, positions + velocities * EXPOSURE_S], axis=1)
            if frame.time_s < self.start_s:
                yield frame
            else:
                yield _overlay_segments(frame, streaks, self.width_px, self.blur_px)


def add_web(frames: Iterable[Frame]) -> Iterator[Frame]:
    rng = np.random.default_rng(1)
    threads, phases = rng.random((THREAD_COUNT, 2, 2)), rng.uniform(0, 3, (THREAD_COUNT, 2, 1))
    for frame in frames:
        amplitude = 0.006 + 0.015 * np.interp(frame.time_s, *GUST_PROFILE)
        offsets = amplitude * np.sin(3.1 * frame.time_s + phases) * (1, 0.4)
        yield _overlay_segments(frame, threads + offsets, width_px=2, blur_px=1.0)


LENS_EFFECTS = {
    "snow": ParticleEffect(120, (0.02, 0.15), (0.21, 0.15)),
    "large, slow snow": ParticleEffect(60, (-0.02, 0.05), (-0.16, 0.07), 3, 1.0, seed=2),
    "rain": ParticleEffect(250, (0.03, 0.5), (0.4, 0.6), seed=3),
    "sudden sleet": ParticleEffect(150, (-0.05, 0.25), (-0.2, 0.3), 2, start_s=4.0, seed=5),
    "insects": ParticleEffect(12, (0.09, 0), (0.27, 0), 6, 1.5, heading_diffusion=1.2, seed=4),
    "a web": add_web,
}


def _overlay_segments(frame: Frame, segments: np.ndarray, width_px: int, blur_px: float) -> Frame:
    """Blend white (n, 2, 2) `segments`, in fractions of the image, into `frame`."""
    alpha = np.zeros_like(frame.luma)
    vertices = (segments * frame.luma.shape[::-1] * 2**SUBPIXEL_BITS).astype(np.int32)
    cv2.polylines(alpha, list(vertices), False, 180, width_px, cv2.LINE_AA, SUBPIXEL_BITS)
    alpha = cv2.GaussianBlur(alpha, (0, 0), blur_px)
    return replace(frame, luma=frame.luma + cv2.multiply(255 - frame.luma, alpha, scale=1 / 255))
