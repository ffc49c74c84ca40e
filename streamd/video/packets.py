"""The source protocol, and the packets and frames that sources yield."""

from collections.abc import Generator
from dataclasses import dataclass
from threading import Event
from typing import Any, Protocol, cast

import av
from av.video.codeccontext import VideoCodecContext

from streamd.core.arrays import Image
from streamd.core.frame import Frame
from streamd.core.points import Observation
from streamd.video.decoding.hardware import create_hardware_context
from streamd.video.faults import SourceError, SourceFault

MAX_PIXELS = 8192 * 4608
"""The largest frame that is decoded: 8K, with room for a decoder's padding."""

type AvPacket = "av.Packet[Any]"


def check_frame_size(width: int, height: int) -> None:
    """Raise SourceError if a frame of `width` by `height` pixels exceeds `MAX_PIXELS`."""
    if width * height > MAX_PIXELS:
        cause = f"the frame is too large: {width}x{height}, and the limit is 8192x4608"
        raise SourceError(SourceFault.TOO_LARGE, cause, "use a smaller stream")


def create_av_packet(data: bytes) -> AvPacket:
    """Copy `data` into a packet that has the padding FFmpeg requires."""
    packet: AvPacket = av.Packet(len(data))
    packet.update(data)
    return packet


class CodecParameters:
    """The decoder settings for one connection, or for one pass over a file."""

    def __init__(self, context: VideoCodecContext, pixel_aspect: float = 0.0) -> None:
        self.codec = context.codec.canonical_name
        self.extradata = context.extradata
        self.pixel_aspect = pixel_aspect
        """The container's, which overrides the codec's. 0 if it states none."""
        self.rotation = 0
        """Degrees counterclockwise. Set by the decoder, since PyAV exposes it only on frames."""
        self.has_b_frames = False
        """Set by the decoder, like `has_decode_order_pts`."""
        self.has_decode_order_pts = False
        self._decoder_name = context.name
        self._size = context.width, context.height
        self._pixel_format = context.pix_fmt
        self._unused_contexts = [context]

    def create_decoder_context(self, reuse_demuxer_context: bool) -> VideoCodecContext:
        """Return a single-threaded decoder context.

        With `reuse_demuxer_context`, the first call returns the demuxer's own context, which alone
        holds the container's rotation.
        """
        if reuse_demuxer_context and self._unused_contexts:
            context = self._unused_contexts.pop()
        else:
            context = cast(VideoCodecContext, av.CodecContext.create(self._decoder_name, "r"))
            self._copy_parameters(context)
            if self._pixel_format:
                context.pix_fmt = self._pixel_format
        _set_decoder_options(context)
        return context

    def create_hardware_context(
        self, device_type: str, output_size: tuple[int, int] | None = None
    ) -> VideoCodecContext | None:
        """Return a decoder context on `device_type` that scales to `output_size`, if it has one."""
        context = create_hardware_context(self.codec, device_type, output_size)
        if context is not None:
            self._copy_parameters(context)
            _set_decoder_options(context)
        return context

    def _copy_parameters(self, context: VideoCodecContext) -> None:
        context.extradata = self.extradata
        context.width, context.height = self._size


def _set_decoder_options(context: VideoCodecContext) -> None:
    context.thread_count = 1
    context.options |= {"max_pixels": str(MAX_PIXELS), "flags": "+output_corrupt"}


class FramePixels(Protocol):
    """The pixels of one upright frame, converted or rendered only on demand."""

    @property
    def size(self) -> tuple[int, int]:
        """The full-resolution width and height, with square pixels."""

    def to_luma(self) -> Image:
        """Return the grayscale image at the analysis resolution."""

    def to_bgr(self, max_width: int) -> Image:
        """Return a BGR image at most `max_width` pixels wide."""


@dataclass(slots=True)
class SourceFrame:
    """One frame of a source, with what decoding found out about it."""

    pixels: FramePixels
    pts_s: float | None
    keyframe: bool
    damaged: bool
    restarted: bool
    """It does not continue the previous frame. If it is skipped, set this on the next one."""
    observation: Observation | None = None
    """Set by a trajectory source: analyze this, and use the pixels only for viewers."""
    time_s: float = 0.0
    is_backlog: bool = False
    """It came in a burst of old video for which the stream clock has no time left: skip it."""

    def to_frame(self) -> Frame:
        """Return the frame that the pipeline analyzes."""
        return Frame(self.time_s, self.pixels.to_luma(), self.to_bgr, self.damaged, self.restarted)

    def to_bgr(self, max_width: int) -> Image:
        """Return a BGR image at most `max_width` pixels wide."""
        return self.pixels.to_bgr(max_width)


@dataclass(slots=True)
class EncodedPacket:
    """One frame of compressed video."""

    codec_parameters: CodecParameters
    data: AvPacket | None
    """None at the end of a file, to flush the frames that the decoder still buffers."""
    keyframe: bool
    pts_s: float | None
    """The presentation time by the source's own clock, which may be wrong in any way."""
    has_packet_loss: bool = False
    """Data was lost in this packet or just before it."""
    dts_s: float | None = None
    """The decoding time, which is monotonic even where B-frames reorder `pts_s`."""
    late_s: float = 0.0
    """How long after its due time a throttled source delivered it."""

    @property
    def session(self) -> object:
        """The same object for all packets of one connection, or of one pass over a file."""
        return self.codec_parameters

    @property
    def has_frame(self) -> bool:
        """False for the flush packet at the end of a file."""
        return self.data is not None


@dataclass(slots=True)
class SyntheticPacket:
    """One frame of a simulation or a trajectory replay. It is rendered, and needs no decoder."""

    session: object
    """The same object for all frames of one simulation, or of one pass over a file."""
    pts_s: float
    pixels: FramePixels
    memory_bytes: int
    """The approximate memory that buffering it takes."""
    observation: Observation | None = None
    late_s: float = 0.0
    dts_s = None
    keyframe = True
    has_frame = True

    def to_source_frame(self, restarted: bool = False) -> SourceFrame:
        """Return the frame, without rendering it yet."""
        return SourceFrame(self.pixels, self.pts_s, True, False, restarted, self.observation)


type SourcePacket = EncodedPacket | SyntheticPacket


class Source(Protocol):
    """A camera, file or simulation. Each call is one connection."""

    def __call__(self, stop_event: Event, open_timeout_s: float, /) -> Generator[SourcePacket]:
        """Yield packets in real time until the source ends or fails with SourceError.

        Args:
            stop_event: Interrupts the throttling of a source that can be read faster than it plays.
            open_timeout_s: The time allowed for connecting.
        """
