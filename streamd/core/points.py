"""Moving points: the common output of the keypoint tracker and the trajectory readers."""

import math
from dataclasses import dataclass
from enum import StrEnum

from streamd.core.arrays import FloatArray, Image, IntArray
from streamd.core.record import record
from streamd.core.status import UnreliableReason


class SpeedUnit(StrEnum):
    """The unit of measured speeds."""

    METERS = "m/s"
    BODY_WIDTHS = "bodies/s"
    """Apparent body widths at the image position, so independent of resolution and depth."""
    INPUT_UNITS = "units/s"
    """A trajectory file's own unit of length."""


@record
class TrackedPoints:
    """The n points tracked in one frame."""

    ids: IntArray
    """(n,), stable for the lifetime of a track."""
    image_positions: FloatArray
    """(n, 2) fractions of the image's width and height, from its top left corner."""
    image_velocities: FloatArray
    positions: FloatArray
    """(n, 2) for the neighbor search: on the ground if calibrated, else in image heights."""
    velocities: FloatArray
    """(n, 2) in the unit of `positions`, per second. In image heights, motion in depth is scaled
    to what it would be at the middle row."""
    body_sizes: FloatArray | None
    """(n,) widths in the unit of `positions`. None when each point is one individual."""
    speed_unit: SpeedUnit


@dataclass(frozen=True, slots=True)
class BodyScale:
    """The apparent size of one person, as a function of the image row."""

    row_widths: FloatArray
    """(n,) a body's width in image heights, at n evenly spaced rows from edge to edge."""
    elongation: float
    """A body's height over its width."""


@dataclass(frozen=True, slots=True, eq=False)
class PeopleCount:
    """The counting network's output for one image, on a (rows, columns) grid over it."""

    time_s: float
    cell_counts: FloatArray
    """People per cell, at the positions of their heads."""
    log_widths: FloatArray
    """The natural log of the image heights that 0.5 m spans. Valid where there are people."""

    @property
    def total(self) -> float:
        return float(self.cell_counts.sum())

    @property
    def mean_width(self) -> float | None:
        """The geometric mean width of the people in image heights, or None for under one person."""
        total = self.total
        if total < 1:
            return None
        return math.exp((self.cell_counts * self.log_widths).sum() / total)


@record
class Observation:
    """The input of the measurement stage for one frame."""

    time_s: float
    aspect: float
    """The image's width over its height."""
    points: TrackedPoints
    coverage: Image | None = None
    """A coarse grid over the image: the area of each cell that people cover, from 0 to 255."""
    unreliable_reason: UnreliableReason | None = None
    view_id: int = 0
    """Changes when the camera has settled on a different view."""
    body_scale: BodyScale | None = None
    """None when each point is one individual."""
    count: PeopleCount | None = None
    """The latest count of this view. None for trajectories, and where nothing is counted."""
    view_size_m: tuple[float, float] | None = None
    """The width and height of a top-down view of trajectories in meters."""

    def replace_count(self, count: PeopleCount | None) -> Observation:
        """Return a copy with `count`, several times faster than `dataclasses.replace` does."""
        return Observation(
            self.time_s,
            self.aspect,
            self.points,
            self.coverage,
            self.unreliable_reason,
            self.view_id,
            self.body_scale,
            count,
            self.view_size_m,
        )
