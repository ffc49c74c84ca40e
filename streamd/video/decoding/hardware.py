"""Open a GPU, and create decoders on it. Their frames are copied to main memory."""

from functools import cache
from typing import cast

import av
from av.codec.context import Flags
from av.codec.hwaccel import HWAccel, HWDevice
from av.video.codeccontext import VideoCodecContext

from streamd.video import ffmpeg_log
from streamd.video.faults import SourceError, SourceFault

CPU = "cpu"
"""The decoder name that selects no device."""

# Without primary_ctx, each camera would get a CUDA context of its own.
_DEVICE_OPTIONS: dict[str, dict[str, object]] = {"cuda": {"primary_ctx": "1"}, "qsv": {}}
_REQUIREMENTS = {
    "cuda": "an NVIDIA GPU and its driver (in a container, with the video capability)",
    "qsv": "an Intel GPU, its media driver, and a PyAV that was built with VA-API",
}


@cache
def open_device(device_type: str) -> HWDevice:
    """Open the `cuda` or `qsv` device for the life of the process, or raise SourceError."""
    ffmpeg_log.capture_ffmpeg_log()
    try:
        return HWDevice(device_type, options=dict(_DEVICE_OPTIONS[device_type]))
    except (av.FFmpegError, ValueError) as error:
        raise _make_device_error(device_type, error) from None


def create_hardware_context(
    codec_name: str, device_type: str, output_size: tuple[int, int] | None = None
) -> VideoCodecContext | None:
    """Return a decoder for `codec_name` on `device_type`, or None if FFmpeg has none.

    With `output_size`, a width and a height, the decoder must scale to it on the device. Only
    NVIDIA's own decoders can. Raises SourceError if the device cannot be opened.
    """
    if device_type == "qsv" and output_size:
        return None
    suffix = "_qsv" if device_type == "qsv" else "_cuvid" if output_size else ""
    decoder_name = codec_name + suffix
    if decoder_name not in av.codecs_available:
        return None
    hwaccel = HWAccel(device_type, options=dict(_DEVICE_OPTIONS[device_type]))
    configs = av.Codec(decoder_name, "r").hardware_configs
    if all(config.device_type.name != device_type for config in configs):
        return None
    open_device(device_type)
    try:
        context = cast(VideoCodecContext, av.CodecContext.create(decoder_name, "r", hwaccel))
    except av.FFmpegError as error:
        raise _make_device_error(device_type, error) from None
    if output_size:
        context.options["resize"] = "{}x{}".format(*output_size)
        context.flags |= Flags.low_delay  # Otherwise the decoder buffers four frames.
    return context


def _make_device_error(device_type: str, error: Exception) -> SourceError:
    log_entry = getattr(error, "log", None)
    detail = log_entry[2].strip() if log_entry else str(error)
    return SourceError(
        SourceFault.NO_DEVICE,
        f"the {device_type} device cannot be opened ({detail})",
        f"decoder: {device_type} needs {_REQUIREMENTS[device_type]}; or set decoder: cpu",
    )
