"""The measurements of one frame."""

import numpy as np

from streamd.core.arrays import BoolArray, FloatArray, IntArray
from streamd.core.points import SpeedUnit
from streamd.core.record import record
from streamd.core.status import MeasurementStatus, UnreliableReason


@record
class Measurement:
    """One zone's values. A value that could not be measured is None, never 0."""

    zone: str
    status: MeasurementStatus
    reason: UnreliableReason | None = None
    points: int | None = None
    """Moving keypoints tracked, before they are grouped into people."""
    bodies: int | None = None
    """Moving people, estimated by grouping the keypoints."""
    collectiveness: float | None = None
    """Φ, normalized to [0, 1]."""
    order: float | None = None
    speed: float | None = None
    """In `speed_unit`: a capped mean of moving people in video, the median in trajectories."""
    occupancy: float | None = None
    clusters: int | None = None
    salient_share: float | None = None
    """The fraction of moving people in counterflow to the direction learned at their position."""
    people: float | None = None
    """Moving or not: exact from trajectories, estimated from video. None with `subject: any`."""
    density: float | None = None
    """People/m², as the zone's mean."""
    peak_density: float | None = None
    """People/m²: the highest local density in the zone, and never under `density`."""
    pressure: float | None = None
    """In 1/s²: the highest local density × velocity variance around the zone's densest part."""
    level_of_service: str | None = None
    """Fruin's walkway level of `density`, "A" to "F"."""
    scale_estimated: bool = False
    """Meters come from people's apparent size, not from a calibration or a given area."""
    unrecognized_motion: bool = False
    """The motion looks like a crowd, but no people are recognized in it."""


@record
class LineMeasurement:
    """One counting line's totals since the pipeline started, and its current flow."""

    line: str
    forward: int
    """Crossings from left to right, as seen along the line in the image."""
    backward: int
    people_per_minute: float | None = None
    """Both directions, over the last minute. None while the frame is not measured."""
    people_per_meter_per_minute: float | None = None


@record
class MovingBodies:
    """The moving bodies of the full frame, one row each."""

    ids: IntArray
    image_positions: FloatArray
    image_velocities: FloatArray
    speeds: FloatArray
    individual_collectiveness: FloatArray
    """φ, normalized to [0, 1]."""
    cluster_ids: IntArray
    """Stable across frames for the lifetime of a cluster; -1 for an outlier."""
    salient: BoolArray
    is_person: BoolArray | None = None
    """Whether the body counts in `Measurement`; False for weather or a vehicle. None: all do."""
    ground_speeds: FloatArray | None = None
    """In m/s, calibrated or estimated; NaN near the horizon. None without any scale."""


NO_MOVING_BODIES = MovingBodies(
    ids=np.zeros(0, np.int64),
    image_positions=np.zeros((0, 2)),
    image_velocities=np.zeros((0, 2)),
    speeds=np.zeros(0),
    individual_collectiveness=np.zeros(0),
    cluster_ids=np.zeros(0, np.int64),
    salient=np.zeros(0, np.bool_),
)
DEFAULT_ASPECT = 16 / 9
"""Reported until the first frame arrives."""


@record
class FrameMeasurements:
    """The measurements of all zones, and the moving bodies, at `time_s`."""

    time_s: float
    aspect: float
    view_id: int
    speed_unit: SpeedUnit
    measurements: tuple[Measurement, ...]
    """One for each zone, the full-frame zone first."""
    moving_bodies: MovingBodies
    zone_membership: BoolArray
    """(zones, bodies) mask, with zones in the order of `measurements`."""
    from_video: bool = False
    """The bodies are grouped keypoints, not individuals read from trajectories."""
    lines: tuple[LineMeasurement, ...] = ()
    density_map: FloatArray | None = None
    """People/m² on the grid of a map slice. The same array until it is next recomputed."""
    calibration_warning: str | None = None
    """Why the calibration is implausible, as a sentence for the operator."""
