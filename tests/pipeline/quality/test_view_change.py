import json

import cv2
import numpy as np
import pytest

from streamd.core.status import UnreliableReason
from streamd.errors import InputError
from streamd.pipeline.quality.camera_motion import THUMBNAIL_HEIGHT_PX, THUMBNAIL_WIDTH_PX
from streamd.pipeline.quality.monitor import FrameQualityMonitor
from streamd.pipeline.quality.saved_state import decode_descriptor
from streamd.pipeline.quality.view_change import ViewChangeDetector, correlate_descriptors
from testkit import image_faults as faults

NO_POSITIONS = np.zeros((0, 2))
BACKGROUND = faults.make_background()
STORED_KEYS = [
    "version",
    "view_id",
    "signature",
    "samples",
    "usual_likeness",
    "coverage",
    "crowd_slope",
    "covered_s",
    "frozen",
]
SAME_VIEW_IMAGES = {
    "unchanged": BACKGROUND,
    "at half the resolution": cv2.resize(BACKGROUND, (240, 180), interpolation=cv2.INTER_AREA),
    "under infrared": faults.simulate_infrared(BACKGROUND, 1),
    "slightly shifted": faults.warp_image(BACKGROUND, right=0.015),
}
OTHER_VIEW_IMAGES = {
    "turned": faults.warp_image(BACKGROUND, right=0.1),
    "zoomed": faults.warp_image(BACKGROUND, zoom=1.25),
    "another scene": faults.make_background(1),
}


def assess_static_image(monitor, image, seconds, start_s):
    frames = faults.make_frames(
        faults.add_sensor_noise(faults.repeat_image(image, seconds, 10)), 10, start_s
    )
    return [monitor.assess_frame(frame, NO_POSITIONS) for frame in frames]


@pytest.fixture(params=["reconnect", "restart"])
def monitor(request):
    first = FrameQualityMonitor()
    assess_static_image(first, BACKGROUND, 4, 0)
    if request.param == "reconnect":
        return first
    second = FrameQualityMonitor()
    second.load_state(json.loads(json.dumps(first.dump_state(), allow_nan=False)))
    return second


@pytest.mark.parametrize("name", SAME_VIEW_IMAGES)
def test_view_id_is_unchanged_after_gap(monitor, name):
    assessments = assess_static_image(monitor, SAME_VIEW_IMAGES[name], 5, 1000)
    assert {
        (assessment.unreliable_reason, assessment.view_id) for assessment in assessments[5:]
    } == {(None, 0)}


@pytest.mark.parametrize("name", OTHER_VIEW_IMAGES)
def test_camera_moved_during_gap_is_unreliable_until_new_view(monitor, name):
    assessments = assess_static_image(monitor, OTHER_VIEW_IMAGES[name], 6, 1000)
    assert all(
        assessment.unreliable_reason for assessment in assessments if assessment.view_id == 0
    )
    assert assessments[20].unreliable_reason is UnreliableReason.CAMERA_MOVING
    assert (assessments[-1].unreliable_reason, assessments[-1].view_id) == (None, 1)


def test_brief_cut_keeps_view_id():
    monitor = FrameQualityMonitor()
    images = faults.inject_fault(faults.repeat_image(BACKGROUND, 9), "cut", 3, 5.5)
    assessments = [
        monitor.assess_frame(frame, NO_POSITIONS)
        for frame in faults.make_frames(faults.add_sensor_noise(images))
    ]
    assert assessments[100].unreliable_reason is UnreliableReason.CAMERA_MOVING
    assert (assessments[-1].unreliable_reason, assessments[-1].view_id) == (None, 0)


def test_saved_descriptor_is_invariant_to_inversion():
    descriptors = []
    for image in (BACKGROUND, 255 - BACKGROUND):
        monitor = FrameQualityMonitor()
        monitor.assess_frame(next(faults.make_frames([image])), NO_POSITIONS)
        descriptors.append(decode_descriptor(monitor.dump_state()["signature"]))
        assert len(json.dumps(monitor.dump_state())) < 6000
    assert correlate_descriptors(*descriptors) > 0.98


def test_initial_state_round_trips():
    monitor = FrameQualityMonitor()
    monitor.load_state(json.loads(json.dumps(FrameQualityMonitor().dump_state(), allow_nan=False)))
    assert {
        assessment.unreliable_reason
        for assessment in assess_static_image(monitor, BACKGROUND, 1, 0)
    } == {None}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 2}, "version 2"),
        ({"signature": "AAAA"}, "signature.*expected 2400 bytes"),
        ({"samples": []}, "invalid: samples"),
        ({"sample_count": 1}, "invalid: sample_count"),
    ],
)
def test_invalid_state_is_rejected_with_cause(change, cause):
    with pytest.raises(InputError, match=cause):
        FrameQualityMonitor().load_state(FrameQualityMonitor().dump_state() | change)


@pytest.mark.parametrize("key", STORED_KEYS)
def test_missing_state_key_is_rejected(key):
    state = FrameQualityMonitor().dump_state()
    assert list(state) == STORED_KEYS
    del state[key]
    with pytest.raises(InputError, match=key):
        FrameQualityMonitor().load_state(state)


def make_thumbnail(seed):
    noise = np.random.default_rng(seed).integers(
        0, 256, (THUMBNAIL_HEIGHT_PX, THUMBNAIL_WIDTH_PX), np.uint8
    )
    return cv2.GaussianBlur(noise, (0, 0), 1)


@pytest.mark.parametrize(("dt_s", "view_id"), [(0.4, 1), (2.0, 0)])
def test_new_view_requires_continuous_observation(dt_s, view_id):
    detector = ViewChangeDetector()
    for time_s in range(5):
        detector.update_reference(time_s, make_thumbnail(0))
    detector.mark_unverified()
    for index in range(9):
        detector.verify_view(5 + index * dt_s, make_thumbnail(1))
    assert detector.view_id == view_id
