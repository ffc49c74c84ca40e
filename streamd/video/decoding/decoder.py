"""Decode packets into frames, and track which frames are damaged."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress

import av
from av.video.codeccontext import VideoCodecContext

from streamd.video import ffmpeg_log
from streamd.video.decoding.device_scaling import create_scaling_context
from streamd.video.decoding.h264 import H264FrameGapDetector
from streamd.video.decoding.hardware import CPU
from streamd.video.decoding.pixels import DecodedPixels, FrameGeometry
from streamd.video.faults import SourceError, SourceFault
from streamd.video.packets import CodecParameters, EncodedPacket, SourceFrame, check_frame_size

_MAX_BUFFERED_PACKETS = 40
_MAX_CONSECUTIVE_FAILURES = 100
_MAX_OVERSIZE_FAILURES = 3
_MAX_PIXEL_ASPECT = 8.0
_MAX_UNFILTERED_GOP_FRAMES = 100
"""Without the loop filter, errors accumulate from one keyframe to the next."""
_OVERSIZE_LOG_LINE = re.compile(r"Picture size (\d+)x(\d+) (?:exceeds|is invalid)")


class VideoDecoder:
    """Decodes one source across its sessions. Use it on one thread at a time.

    Set `reuse_demuxer_context` to False for a second decoder of the same packets. `device_type`
    is `cpu`, `cuda` or `qsv`.
    """

    def __init__(self, reuse_demuxer_context: bool = True, device_type: str = CPU) -> None:
        self.skip_loop_filter = False
        """Whether to omit H.264's and H.265's deblocking from the next keyframe on, to save CPU."""
        self.is_loop_filter_skipped = False
        self._can_replace_context = False
        self._device_type = device_type
        self._hardware_context: VideoCodecContext | None = None
        """Replaces the CPU's context at the first keyframe of a session."""
        self._unscaled_size: tuple[int, int] | None = None
        """The stream's width and height, while the device scales its frames."""
        self._reuse_demuxer_context = reuse_demuxer_context
        self._codec_parameters: CodecParameters | None = None
        self._context: VideoCodecContext
        self._geometry: FrameGeometry | None = None
        self._pending_packets: dict[int, tuple[EncodedPacket, bool]] = {}
        self._gap_detector: H264FrameGapDetector | None = None
        self._packet_index = 0
        self._keyframe_index = 0
        self._last_corrupt_index = -1
        self._is_keyframe_output = False
        self._needs_keyframe = True
        self._damaged = False
        self._restarted = False
        self._failure_count = 0
        self._rejected_size = 0, 0

    @property
    def is_last_packet_corrupt(self) -> bool:
        """After the flush packet, whether the packet before it had a decoding error."""
        return self._last_corrupt_index >= self._packet_index - 1

    def resume_at_keyframe(self) -> None:
        """Discard packets until the next keyframe, because earlier ones were dropped."""
        self._needs_keyframe = True

    def decode(self, packet: EncodedPacket) -> list[SourceFrame]:
        """Return the frames that `packet` completes, in presentation order.

        Raises SourceError only for a stream that will never decode.
        """
        if packet.codec_parameters is not self._codec_parameters:
            self._start_session(packet.codec_parameters)
        if self._needs_keyframe:
            if not packet.keyframe:
                return []
            if self._pending_packets:
                self._context.flush_buffers()
                self._pending_packets.clear()
            self._needs_keyframe = False
            if self._hardware_context:
                self._context = self._select_device_context(packet, self._hardware_context)
                self._hardware_context = None
        self._packet_index += 1
        if packet.keyframe:
            self._update_loop_filter(packet)
            self._damaged = self._is_keyframe_output = False
            self._keyframe_index = self._packet_index
        self._damaged |= packet.has_packet_loss
        if packet.data is not None:
            if self._gap_detector:
                self._damaged |= self._gap_detector.detect_gap(bytes(packet.data), packet.keyframe)
            # The index comes back as the frame's PTS, however the codec reorders frames.
            packet.data.pts, packet.data.dts = self._packet_index, None
            if not packet.data.is_discard:
                self._pending_packets[self._packet_index] = packet, self._damaged
            self._pending_packets.pop(self._packet_index - _MAX_BUFFERED_PACKETS, None)
        log = ffmpeg_log.capture_ffmpeg_log()
        try:
            frames = self._context.decode(packet.data)
        except av.FFmpegError:
            frames = []
            self._pending_packets.pop(self._packet_index, None)
            self._damaged, self._last_corrupt_index = True, self._packet_index
        if frames:
            self._failure_count, self._rejected_size = 0, (0, 0)
        else:
            self._raise_if_undecodable(log, is_flush=packet.data is None)
        return [self._build_frame(frame, packet) for frame in frames]

    def _start_session(self, codec_parameters: CodecParameters) -> None:
        self._restarted = self._codec_parameters is not None
        self._codec_parameters = codec_parameters
        self._context = codec_parameters.create_decoder_context(self._reuse_demuxer_context)
        self._geometry, self._needs_keyframe, self._failure_count = None, True, 0
        self._gap_detector = (
            H264FrameGapDetector(codec_parameters.extradata)
            if codec_parameters.codec == "h264"
            else None
        )
        self._rejected_size, self._unscaled_size = (0, 0), None
        self._pending_packets.clear()
        self.is_loop_filter_skipped = False
        self._can_replace_context = (
            codec_parameters.codec in ("h264", "hevc") and self._device_type == CPU
        )
        if self._device_type != CPU:
            self._hardware_context = codec_parameters.create_hardware_context(self._device_type)

    def _update_loop_filter(self, keyframe: EncodedPacket) -> None:
        """Apply `skip_loop_filter`. That takes a new context, since options are read on opening."""
        gop_frames = self._packet_index - self._keyframe_index
        skip = self.skip_loop_filter and gop_frames <= _MAX_UNFILTERED_GOP_FRAMES
        if skip == self.is_loop_filter_skipped or not self._can_replace_context:
            return
        context = keyframe.codec_parameters.create_decoder_context(reuse_demuxer_context=False)
        if skip:
            context.options["skip_loop_filter"] = "all"
        # A new context lacks earlier parameter sets and reference frames, and B-frames are lost
        # with the old one. A trial decode shows whether this stream depends on any of them.
        with suppress(av.FFmpegError):
            frames = context.decode(keyframe.data)
            if frames and not (frames[0].is_corrupt or self._context.has_b_frames):
                context.flush_buffers()
                self._context, self.is_loop_filter_skipped = context, skip
                return
        self._can_replace_context = self.is_loop_filter_skipped

    def _select_device_context(
        self, keyframe: EncodedPacket, full_size_context: VideoCodecContext
    ) -> VideoCodecContext:
        """Return a context that scales on the device, or else `full_size_context`.

        `keyframe` is first decoded on the CPU, since only the demuxer's context reports rotation.
        """
        frames = []
        with suppress(av.FFmpegError):
            frames = self._context.decode(keyframe.data) or self._context.decode(None)
        if not frames:
            return full_size_context
        geometry = self._read_geometry(frames[0], keyframe.codec_parameters, damaged=False)
        pixels = DecodedPixels(frames[0], geometry)
        if scaling_context := create_scaling_context(keyframe, pixels, self._device_type):
            self._unscaled_size = geometry.width, geometry.height
        return scaling_context or full_size_context

    def _raise_if_undecodable(self, log: Iterable[str], is_flush: bool) -> None:
        sizes = [
            (int(size[1]), int(size[2]))
            for line in log
            if (size := _OVERSIZE_LOG_LINE.search(line))
        ]
        self._rejected_size = max([self._rejected_size, *sizes], key=math.prod)
        self._failure_count += 1
        # A single oversized frame may be only a corrupt header.
        if self._failure_count >= _MAX_OVERSIZE_FAILURES or (is_flush and self._geometry is None):
            check_frame_size(*self._rejected_size)
        if self._failure_count >= _MAX_CONSECUTIVE_FAILURES:
            cause = f"none of {_MAX_CONSECUTIVE_FAILURES} packets in a row could be decoded"
            raise SourceError(
                SourceFault.UNREADABLE, cause, "switch off stream encryption, if it is on"
            )

    def _build_frame(self, frame: av.VideoFrame, latest_packet: EncodedPacket) -> SourceFrame:
        packet_index = frame.pts or 0
        packet, damaged = self._pending_packets.pop(packet_index, (latest_packet, self._damaged))
        self._is_keyframe_output |= packet_index == self._keyframe_index
        # Damage to a frame output before the keyframe does not spread past the keyframe.
        if self._is_keyframe_output:
            self._damaged |= frame.is_corrupt
            damaged |= self._damaged
        if frame.is_corrupt:
            damaged, self._last_corrupt_index = True, max(self._last_corrupt_index, packet_index)
        geometry = self._geometry
        if (
            geometry is None
            or (packet.keyframe and not damaged)
            or self._get_size(frame) != (geometry.width, geometry.height)
        ):
            geometry = self._read_geometry(frame, packet.codec_parameters, damaged)
            self._restarted |= self._geometry not in (None, geometry)
            self._geometry = geometry
        restarted, self._restarted = self._restarted, False
        pts_s = (
            self._take_earliest_pts(packet)
            if packet.codec_parameters.has_b_frames
            else packet.pts_s
        )
        return SourceFrame(
            DecodedPixels(frame, geometry), pts_s, packet.keyframe, damaged, restarted
        )

    def _take_earliest_pts(self, current: EncodedPacket) -> float | None:
        """Return the PTS of `current`. AVI and old QuickTime files give them in decoding order."""
        for pending, _ in self._pending_packets.values():
            if pending.pts_s is None or current.pts_s is None or pending.pts_s >= current.pts_s:
                continue
            if all(packet.pts_s == packet.dts_s for packet in (current, pending)):
                current.codec_parameters.has_decode_order_pts = True
            if current.codec_parameters.has_decode_order_pts:
                current.pts_s, pending.pts_s = pending.pts_s, current.pts_s
        return current.pts_s

    def _read_geometry(
        self, frame: av.VideoFrame, codec_parameters: CodecParameters, damaged: bool
    ) -> FrameGeometry:
        # Data after a lost packet can be misparsed as a display orientation message.
        if not damaged:
            with suppress(ValueError):  # PyAV raises it for a degenerate display matrix.
                codec_parameters.rotation = frame.rotation or codec_parameters.rotation
        codec_parameters.has_b_frames |= self._context.has_b_frames
        aspect = float(codec_parameters.pixel_aspect or self._context.sample_aspect_ratio or 1)
        if not 1 / _MAX_PIXEL_ASPECT <= aspect <= _MAX_PIXEL_ASPECT:
            aspect = 1.0
        return FrameGeometry(
            *self._get_size(frame), aspect, round(codec_parameters.rotation / 90) % 4
        )

    def _get_size(self, frame: av.VideoFrame) -> tuple[int, int]:
        return self._unscaled_size or (frame.width, frame.height)
