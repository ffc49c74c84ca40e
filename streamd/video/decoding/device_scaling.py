"""Let a GPU scale large frames, so that fewer pixels are copied to main memory and scaled there."""

from contextlib import suppress

import av
import cv2
from av.video.codeccontext import VideoCodecContext

from streamd.video.decoding.pixels import DecodedPixels
from streamd.video.packets import EncodedPacket

OVERSAMPLING = 2
"""The device outputs this multiple of the analysis resolution, which the live view needs."""
MAX_LUMA_ERROR = 2.0
"""The limit on the mean absolute difference between the device's analysis image and the CPU's."""


def create_scaling_context(
    keyframe: EncodedPacket, expected_pixels: DecodedPixels, device_type: str
) -> VideoCodecContext | None:
    """Return a decoder that scales on `device_type`, or None if it cannot for this stream.

    `expected_pixels` is `keyframe` as decoded on the CPU. A scaling decoder has no fallback for a
    profile that the device lacks, and its filter depends on the driver, so it must match them.
    """
    geometry, parameters = expected_pixels.geometry, keyframe.codec_parameters
    width, height = (OVERSAMPLING * side for side in geometry.working_size)
    # With B-frames, the driver's parser may not keep each timestamp with its frame.
    if width >= geometry.width or geometry.pixel_aspect != 1 or parameters.has_b_frames:
        return None
    trial_context = parameters.create_hardware_context(device_type, (width, height))
    if trial_context is None:
        return None
    with suppress(av.FFmpegError):
        for frame in trial_context.decode(keyframe.data) or trial_context.decode(None):
            luma = DecodedPixels(frame, geometry).to_luma()
            if cv2.absdiff(luma, expected_pixels.to_luma()).mean() <= MAX_LUMA_ERROR:
                return parameters.create_hardware_context(device_type, (width, height))
    return None
