"""Per-frame assessment: runs the frame quality detectors and the state machine."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamd.core.arrays import FloatArray, Image
from streamd.core.frame import Frame
from streamd.core.jit import jit_with_gil
from streamd.core.polygons import Polygon, rasterize_polygons
from streamd.core.record import record
from streamd.core.status import UnreliableReason
from streamd.pipeline.quality import occlusion, saved_state
from streamd.pipeline.quality.camera_motion import (
    MAX_DT_S,
    MIN_DT_S,
    THUMBNAIL_HEIGHT_PX,
    THUMBNAIL_WIDTH_PX,
    CameraMotionEstimator,
)
from streamd.pipeline.quality.coverage import ForegroundCoverageEstimator
from streamd.pipeline.quality.duplicate_frames import DuplicateFrameDetector
from streamd.pipeline.quality.frame_statistics import (
    CAPTION_BAND_FRACTION,
    FrameStatistics,
    Pyramid,
    build_pyramid,
    compute_frame_statistics,
)
from streamd.pipeline.quality.freeze import FreezeDetector, StaleStartDetector, StillCrowdDetector
from streamd.pipeline.quality.illumination import IlluminationMonitor
from streamd.pipeline.quality.saved_state import FrameQualitySchema
from streamd.pipeline.quality.state_machine import (
    QualitySignals,
    QualityState,
    get_next_state,
    get_unreliable_reason,
)
from streamd.pipeline.quality.view_change import ViewChangeDetector

MAX_OFFSET_DIAGONALS = 0.045
"""Further than this from the reference pose, the zones no longer fit the view."""
MAX_VERIFYING_DRIFT_DIAGONALS = 0.015
"""Verification of a view restarts if the camera drifts further than this."""
MIN_FRAME_SIDE_PX = 32
DEFAULT_BODY_WIDTH_HEIGHTS = 0.03
"""Body width, in image heights, where the caller gives none."""
BORDER_FRACTION = 0.06
"""Moving points this near the border may be leaving, so a static image after them is no freeze."""

_VIDEO_FAULTS = frozenset(
    {
        UnreliableReason.DAMAGED,
        UnreliableReason.DARK,
        UnreliableReason.COVERED,
        UnreliableReason.FROZEN,
    }
)


@record
class FrameAssessment:
    """The quality of one frame, and what was estimated from it."""

    is_duplicate: bool
    """The frame duplicates the previous one: skip it. Never set with `unreliable_reason`."""
    unreliable_reason: UnreliableReason | None
    motion: FloatArray | None
    """(2, 3) affine transform, in luma pixels, of the background from the last unique frame to
    this one. None if the camera was static."""
    view_id: int
    coverage: Image | None
    """How much of each grid cell people cover, from 0 to 255."""


class FrameQualityMonitor:
    """Assess one camera's frames in order, ignoring the polygons in `masks`."""

    def __init__(self, masks: Sequence[Polygon] = ()) -> None:
        self._masks = masks
        self._state = QualityState.STABLE
        self._duplicates = DuplicateFrameDetector()
        self._freeze = FreezeDetector()
        self._still_crowd = StillCrowdDetector()
        self._occlusion = self._create_occlusion_detector()
        self._illumination = IlluminationMonitor()
        self._view = ViewChangeDetector()
        self._foreground = self._create_coverage_estimator()
        self._camera = CameraMotionEstimator((1, 1))
        self._valid_mask = _build_valid_mask((), 1, 1)
        self._last_unique: Pyramid | None = None
        self._previous: Pyramid | None = None
        self._time_s = -math.inf
        self._unverified_offset_diagonals = 0.0
        self._stale_start = StaleStartDetector()
        self._has_loaded_reference = False

    def assess_frame(
        self, frame: Frame, moving_positions: FloatArray, body_sizes: FloatArray | None = None
    ) -> FrameAssessment:
        """Assess `frame`, and update the camera pose, the reference view and the coverage.

        `moving_positions` are the previous frame's (n, 2) moving points, in image fractions.
        `body_sizes` is the body width at each, in image heights.
        """
        if min(frame.luma.shape) < MIN_FRAME_SIDE_PX:
            return self._reject_frame(UnreliableReason.COVERED)
        # A read-only array would make Numba compile every kernel a second time.
        pyramid = build_pyramid(frame.luma if frame.luma.flags.writeable else frame.luma.copy())
        restarted = frame.restarted
        if (
            self._last_unique is None
            or self._previous is None
            or self._previous[0].shape != frame.luma.shape
        ):
            self._last_unique = self._previous = pyramid
            self._valid_mask = _build_valid_mask(self._masks, *pyramid[2].shape)
            self._reset_camera_motion(frame)
            restarted = True
        frame_stats = compute_frame_statistics(
            pyramid, self._last_unique, self._previous, self._valid_mask
        )
        is_duplicate = self._duplicates.update_and_check_duplicate(
            frame.time_s, frame_stats, restarted
        )
        self._freeze.update(
            frame.time_s, frame_stats, _count_interior_points(moving_positions), is_duplicate
        )
        self._still_crowd.update(frame.time_s, frame_stats)
        self._stale_start.update(frame.time_s, frame_stats, self._still_crowd.is_frozen)
        self._previous = pyramid
        if is_duplicate:
            return self._assess_duplicate()
        self._last_unique = pyramid
        unreliable_reason = self._classify_fault(frame, pyramid, frame_stats)
        if unreliable_reason not in _VIDEO_FAULTS:
            if self._occlusion.is_due(frame.time_s):
                self._occlusion.update(frame.time_s, pyramid[3], moving_positions)
            if self._occlusion.is_covered:
                self._freeze.reset()
                unreliable_reason = UnreliableReason.COVERED
        if unreliable_reason:
            return self._reject_frame(unreliable_reason)
        self._update_models(frame, pyramid, moving_positions, body_sizes)
        return FrameAssessment(
            False, None, self._camera.motion, self._view.view_id, self._foreground.coverage
        )

    def report_count(self, people: float) -> None:
        """Record a recent count of `people`, which tells frozen video from an empty still scene."""
        self._still_crowd.report_count(people)

    def dump_state(self) -> dict[str, Any]:
        """Return the learned state as JSON values."""
        view, foreground = self._view, self._foreground
        return FrameQualitySchema(
            version=FrameQualitySchema.VERSION,
            view_id=view.view_id,
            signature=saved_state.encode_descriptor(view.reference_descriptor),
            samples=view.sample_count,
            usual_likeness=view.mean_correlation,
            coverage=saved_state.encode_coverage(foreground.coverage),
            crowd_slope=foreground.crowd_gradient,
            covered_s=foreground.coverage_time_s,
            frozen=self._freeze.is_frozen,
        ).to_json()

    def load_state(self, state: dict[str, Any]) -> None:
        """Load `state` from `dump_state`, or raise InputError and change nothing."""
        saved = FrameQualitySchema.parse_state(state, "view")
        self._view.view_id = saved.view_id
        self._view.reference_descriptor = saved_state.decode_descriptor(saved.signature)
        self._has_loaded_reference = saved.signature is not None
        self._view.sample_count = saved.samples
        self._view.mean_correlation = saved.usual_likeness
        self._foreground = self._create_coverage_estimator()
        coverage = saved_state.decode_coverage(saved.coverage)
        self._foreground.restore_coverage(coverage, saved.crowd_slope, saved.covered_s)
        self._freeze.stopped_abruptly = saved.frozen
        self._previous = None

    @property
    def _is_frozen(self) -> bool:
        return self._freeze.is_frozen or self._still_crowd.is_frozen

    def _assess_duplicate(self) -> FrameAssessment:
        if self._duplicates.is_frame_rate_low:
            return self._reject_frame(UnreliableReason.LOW_FRAME_RATE)
        if self._is_frozen:
            return self._reject_frame(UnreliableReason.FROZEN)
        return FrameAssessment(True, None, None, self._view.view_id, self._foreground.coverage)

    def _classify_fault(
        self, frame: Frame, pyramid: Pyramid, frame_stats: FrameStatistics
    ) -> UnreliableReason | None:
        """Advance the state machine, and reset the detectors whose history the frame spoils."""
        signals = self._collect_signals(frame, pyramid, frame_stats)
        self._state = get_next_state(self._state, signals)
        if signals.video_fault is UnreliableReason.DAMAGED:
            self._freeze.hold_moving_points()
        elif signals.video_fault in (UnreliableReason.DARK, UnreliableReason.COVERED):
            self._freeze.reset()
            self._duplicates.reset_baseline(reset_update_count=True)
        elif signals.video_fault is None and self._state is not QualityState.STABLE:
            self._freeze.reset()
            self._duplicates.reset_baseline(reset_update_count=signals.is_lighting_settling)
            self._foreground.invalidate_background()
        return get_unreliable_reason(self._state, signals, self._duplicates.is_frame_rate_low)

    def _collect_signals(
        self, frame: Frame, pyramid: Pyramid, frame_stats: FrameStatistics
    ) -> QualitySignals:
        """Run the detectors in order. Those after a video fault do not see the frame."""
        if frame.damaged:
            return QualitySignals(UnreliableReason.DAMAGED)
        dt_s = min(max(frame.time_s - self._time_s, MIN_DT_S), MAX_DT_S)
        self._time_s = frame.time_s
        if video_loss := self._illumination.detect_video_loss(frame_stats, dt_s):
            return QualitySignals(video_loss)
        if self._is_frozen and not self._duplicates.is_frame_rate_low:
            return QualitySignals(UnreliableReason.FROZEN)
        is_settling = self._illumination.update_and_check_settling(frame.time_s, frame_stats, dt_s)
        self._camera.update(
            frame.time_s, pyramid, frame_stats, force=is_settling or frame.restarted
        )
        is_unconfirmed = self._update_view_state(frame, pyramid)
        return QualitySignals(
            is_lighting_settling=is_settling,
            is_panning=self._camera.is_panning,
            is_view_unconfirmed=is_unconfirmed,
            matches_reference=not is_unconfirmed
            or self._view.matches_reference(
                self._camera.render_thumbnail(pyramid, stabilized=True)
            ),
        )

    def _update_view_state(self, frame: Frame, pyramid: Pyramid) -> bool:
        """Start or continue verification of the view; return whether it is unconfirmed."""
        if frame.restarted and (self._camera.is_lost or self._camera.is_panning):
            self._reset_camera_motion(frame)
        elif self._camera.is_lost and self._stale_start.consume_resumption():
            if not self._has_loaded_reference:
                self._view.discard_reference()
            self._reset_camera_motion(frame)
        camera, view = self._camera, self._view
        if view.is_unverified:
            drift_diagonals = abs(camera.offset_diagonals - self._unverified_offset_diagonals)
            has_moved = camera.is_panning or drift_diagonals > MAX_VERIFYING_DRIFT_DIAGONALS
        else:
            has_moved = camera.offset_diagonals > MAX_OFFSET_DIAGONALS
        if camera.is_lost or has_moved:
            view.mark_unverified()
            self._unverified_offset_diagonals = camera.offset_diagonals
        if camera.is_lost or camera.is_panning:
            return True
        if view.is_unverified and view.is_due(frame.time_s):
            previous_view_id = view.view_id
            view.verify_view(frame.time_s, camera.render_thumbnail(pyramid, stabilized=False))
            if view.view_id != previous_view_id:
                self._foreground = self._create_coverage_estimator()
                self._occlusion = self._create_occlusion_detector()
            if not view.is_unverified:
                camera.reset_reference_pose()
        return view.is_unverified

    def _update_models(
        self,
        frame: Frame,
        pyramid: Pyramid,
        moving_positions: FloatArray,
        body_sizes: FloatArray | None,
    ) -> None:
        """Add a reliable frame to the reference descriptor and the coverage, when each is due."""
        camera, time_s = self._camera, frame.time_s
        if self._view.is_due(time_s):
            self._view.update_reference(time_s, camera.render_thumbnail(pyramid, stabilized=True))
        if self._foreground.is_due(time_s, len(moving_positions)):
            if body_sizes is None:
                body_sizes = np.full(len(moving_positions), DEFAULT_BODY_WIDTH_HEIGHTS)
            thumbnail = camera.render_thumbnail(pyramid, stabilized=True)
            positions = camera.stabilize_positions(moving_positions)
            self._foreground.update(time_s, thumbnail, positions, body_sizes, frame.aspect)

    def _reset_camera_motion(self, frame: Frame) -> None:
        self._camera = CameraMotionEstimator(frame.luma.shape)
        self._unverified_offset_diagonals = 0.0
        self._view.mark_unverified()

    def _create_coverage_estimator(self) -> ForegroundCoverageEstimator:
        return ForegroundCoverageEstimator(
            _build_valid_mask(self._masks, THUMBNAIL_HEIGHT_PX, THUMBNAIL_WIDTH_PX)
        )

    def _create_occlusion_detector(self) -> occlusion.PartialOcclusionDetector:
        return occlusion.PartialOcclusionDetector(
            _build_valid_mask(self._masks, occlusion.GRID_ROWS, occlusion.GRID_COLUMNS)
        )

    def _reject_frame(self, unreliable_reason: UnreliableReason) -> FrameAssessment:
        return FrameAssessment(False, unreliable_reason, None, self._view.view_id, None)


def _build_valid_mask(masks: Sequence[Polygon], rows: int, columns: int) -> Image:
    """Return a grid that is 0 in every cell that one of `masks` touches, and 1 elsewhere."""
    return (~rasterize_polygons(masks, rows, columns, all_touched=True)).astype(np.uint8)


@jit_with_gil
def _count_interior_points(positions: FloatArray) -> int:
    count = 0
    for i in range(len(positions)):
        offset_x, offset_y = abs(positions[i, 0] - 0.5), abs(positions[i, 1] - 0.5)
        count += max(offset_x, offset_y + CAPTION_BAND_FRACTION) < 0.5 - BORDER_FRACTION
    return count
