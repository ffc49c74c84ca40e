"""The first pipeline stage: frame quality and tracking, from frames to observations."""

from collections.abc import Sequence
from typing import Annotated, Any, Protocol

import numpy as np
from pydantic import Field, FiniteFloat

from streamd.core.arrays import FloatArray
from streamd.core.frame import Frame
from streamd.core.homography import Homography
from streamd.core.points import Observation
from streamd.core.polygons import Polygon
from streamd.core.saved_state import StateSchema, VersionedState
from streamd.core.status import UnreliableReason
from streamd.pipeline.quality.duplicate_frames import MAX_FRAME_INTERVAL_S
from streamd.pipeline.quality.monitor import FrameQualityMonitor
from streamd.pipeline.tracking.body_scale import TERM_COUNT, BodyScaleEstimator
from streamd.pipeline.tracking.moving_points import (
    EMPTY_POINTS,
    extract_moving_points,
    extract_scale_samples,
    project_to_ground,
)
from streamd.pipeline.tracking.resampler import FrameResampler
from streamd.pipeline.tracking.resolution import TrackingResolution, select_resolution
from streamd.pipeline.tracking.tracker import KeypointTracker
from streamd.pipeline.tracking.tracks import TRACK_DTYPE, Tracks

WARMUP_S = 0.55
"""Time needed to detect keypoints, establish that they move, and estimate the body size."""
MAX_GAP_S = 1.0
MIN_DISCONTINUITY_POINT_COUNT = 30
"""Fewer moving points than this cannot reveal a discontinuity."""
MIN_SURVIVAL_RATIO = 0.4
"""Even runners retain two thirds of their tracks between consecutive frames."""
SURVIVAL_REFERENCE_DT_S = 0.15
"""MIN_SURVIVAL_RATIO shrinks for longer time steps, over which runners lose more tracks."""
MIN_BRIDGING_TRACK_COUNT = 10
"""Warm-up restarts unless this many moving tracks survive a step over MAX_FRAME_INTERVAL_S. In
bursts of frames too short to establish a track, a walking crowd would otherwise seem to stand."""

_EMPTY_TRACKS = np.zeros(0, TRACK_DTYPE)


class SceneGeometry(Protocol):
    """The scene settings that motion extraction reads."""

    @property
    def masks(self) -> Sequence[Polygon]: ...

    def fit_body_homography(self, aspect: float) -> Homography | None: ...


type _PerTerm[Item] = Annotated[list[Item], Field(min_length=TERM_COUNT, max_length=TERM_COUNT)]


class _BodyScaleSchema(StateSchema):
    moments: _PerTerm[_PerTerm[FiniteFloat]]


class _ExtractorSchema(VersionedState):
    """Stored format 1. `view` is the frame quality state, which has its own version."""

    view_id: int
    view: dict[str, Any]
    body_size: _BodyScaleSchema


class MotionExtractor:
    """Extract the moving points of one camera, using the masks and calibration of `scene`."""

    def __init__(self, scene: SceneGeometry) -> None:
        self._scene = scene
        self._homography: Homography | None = None
        self._quality_monitor = FrameQualityMonitor(scene.masks)
        self._standard_resampler = FrameResampler((1, 1))
        self._tracker = KeypointTracker(self._standard_resampler)
        self._counted_width_heights: float | None = None
        self._body_scale = BodyScaleEstimator()
        self._view_id = 0
        self._body_widths_px: FloatArray = np.zeros(0)
        self._started_s: float | None = None
        self._time_s = self._received_s = -np.inf
        """The times of the last unique frame, and of the last frame."""
        self._last_points = EMPTY_POINTS

    def process_frame(self, frame: Frame) -> Observation | None:
        """Return the observation for `frame`, or None if it duplicates the previous frame."""
        assessment = self._quality_monitor.assess_frame(
            frame, self._last_points.image_positions, self._last_points.body_sizes
        )
        if frame.luma.shape != self._tracker.resampler.luma_shape:
            self._homography = self._scene.fit_body_homography(frame.aspect)
            self._standard_resampler = FrameResampler(frame.luma.shape)
            self._tracker = KeypointTracker(
                self._standard_resampler, self._scene.masks, self._tracker.next_id
            )
            self._reset_tracks()
        if assessment.view_id != self._view_id:
            self._view_id, self._body_scale = assessment.view_id, BodyScaleEstimator()
            self._counted_width_heights = None
            self._reset_tracks()
        dt_s = frame.time_s - self._time_s
        is_long_step = frame.time_s - self._received_s > MAX_FRAME_INTERVAL_S
        self._received_s = frame.time_s
        if assessment.unreliable_reason or frame.restarted or not 0 < dt_s < MAX_GAP_S:
            self._reset_tracks()
        if assessment.is_duplicate:
            return None
        self._time_s = frame.time_s
        unreliable_reason, tracks = assessment.unreliable_reason, _EMPTY_TRACKS
        if not unreliable_reason:
            tracks = self._track_frame(frame, assessment.motion)
            if self._detect_discontinuity(dt_s):
                self._reset_tracks()
                tracks = _EMPTY_TRACKS
            has_bridged = self._tracker.matched_moving_count >= MIN_BRIDGING_TRACK_COUNT
            if self._started_s is None or (is_long_step and not has_bridged):
                self._started_s = frame.time_s
            if frame.time_s - self._started_s < WARMUP_S:
                unreliable_reason = UnreliableReason.STARTING

        resampler = self._tracker.resampler
        points = self._last_points = extract_moving_points(
            tracks, resampler.width, resampler.height, self._body_widths_px
        )
        if self._homography is not None:
            points = project_to_ground(points, self._homography)
        return Observation(
            time_s=frame.time_s,
            aspect=frame.aspect,
            points=points,
            coverage=assessment.coverage,
            unreliable_reason=unreliable_reason,
            view_id=assessment.view_id,
            body_scale=self._body_scale.scale,
        )

    def report_count(self, people: float, body_width_heights: float | None = None) -> None:
        """Record the latest count of `people`, and their mean width in image heights."""
        self._counted_width_heights = body_width_heights
        self._quality_monitor.report_count(people)

    def dump_state(self) -> dict[str, Any]:
        """Return the learned state as JSON values."""
        return _ExtractorSchema(
            version=_ExtractorSchema.VERSION,
            view_id=self._view_id,
            view=self._quality_monitor.dump_state(),
            body_size=_BodyScaleSchema(moments=self._body_scale.dump_moments()),
        ).to_json()

    def load_state(self, state: dict[str, Any]) -> None:
        """Load `state`, or raise InputError and change nothing if it is invalid."""
        saved = _ExtractorSchema.parse_state(state, "body size")
        self._quality_monitor.load_state(saved.view)
        self._view_id = saved.view_id
        self._body_scale.load_moments(saved.body_size.moments)
        self._reset_tracks()

    def _track_frame(self, frame: Frame, motion: FloatArray | None) -> Tracks:
        tracks, image = self._tracker.track_frame(
            frame.time_s, frame.luma, motion, self._body_widths_px
        )
        if image is not None and self._body_scale.is_due(frame.time_s):
            resampler = self._tracker.resampler
            if resampler is not self._standard_resampler:
                # The estimate must not depend on the resolution that it selects.
                image = self._standard_resampler.build_pyramid(frame.luma)[0]
            samples = extract_scale_samples(tracks, resampler.width, resampler.height)
            self._body_scale.update(frame.time_s, image, samples)
            if (resolution := self._select_resolution()) is not resampler.resolution:
                tracks = self._tracker.replace_resampler(
                    self._standard_resampler
                    if resolution is TrackingResolution.STANDARD
                    else FrameResampler(frame.luma.shape, resolution),
                    frame.luma,
                )
            self._update_body_widths()
        return tracks

    def _select_resolution(self) -> TrackingResolution:
        if not self._body_scale.has_samples:
            return TrackingResolution.STANDARD
        resampler = self._tracker.resampler
        return select_resolution(
            resampler.resolution,
            resampler.luma_shape,
            self._body_scale.scale,
            self._counted_width_heights,
        )

    def _detect_discontinuity(self, dt_s: float) -> bool:
        """Whether frames are missing despite continuous timestamps, leaving only chance matches."""
        previous_count = len(self._last_points.ids)
        matched_count = self._tracker.matched_moving_count
        min_survival_ratio = MIN_SURVIVAL_RATIO / max(dt_s / SURVIVAL_REFERENCE_DT_S, 1.0)
        return (
            previous_count >= MIN_DISCONTINUITY_POINT_COUNT
            and matched_count < min_survival_ratio * previous_count
        )

    def _reset_tracks(self) -> None:
        self._tracker.reset()
        self._body_scale.reset_mean_image()
        self._started_s, self._last_points = None, EMPTY_POINTS
        self._update_body_widths()

    def _update_body_widths(self) -> None:
        rows, height = self._body_scale.scale.row_widths, self._tracker.resampler.height
        row_positions = np.linspace(0, len(rows) - 1, height)
        self._body_widths_px = height * np.interp(row_positions, np.arange(len(rows)), rows)
