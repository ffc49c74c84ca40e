"""Read the video packets of an open container until it ends or fails."""

import math
import time
from collections.abc import Generator, Iterator

import av
from av.container import Flags, InputContainer

from streamd.video import faults, ffmpeg_log
from streamd.video.faults import SourceError, SourceFault
from streamd.video.input.access_units import SYNTAX_BY_CODEC, AccessUnitAssembler
from streamd.video.packets import AvPacket, CodecParameters, EncodedPacket, check_frame_size

_FORMATS_WITHOUT_TIMESTAMPS = {"mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc", "m4v", "image2"}
"""Formats for which FFmpeg invents timestamps at 25 fps."""
_FORMATS_WITH_GUESSED_PTS = {"avi", "asf", "mpeg"}
"""Formats that omit some or all PTS values, which FFmpeg guesses wrongly without decoding."""
_UNPARSED_FLAGS = Flags.no_parse.value | Flags.no_fillin.value
_POLL_INTERVAL_S = 0.005
_TRUNCATION_LOG_TEXTS = ("ended prematurely", "partial file", "Packet corrupt")


def has_timestamps(container: InputContainer) -> bool:
    """Return whether the format of `container` carries real timestamps."""
    name = container.format.name
    return name not in _FORMATS_WITHOUT_TIMESTAMPS and not name.endswith("_pipe")


def demux_video(container: InputContainer) -> Generator[EncodedPacket]:
    """Yield the first video stream's packets and then a flush packet. Closes `container`.

    Raises SourceError if there is no video, if reading fails, or if no video packet arrives within
    the container's read timeout.
    """
    with container:
        cover_art = av.stream.Disposition.attached_pic
        stream = next(
            (
                candidate
                for candidate in container.streams.video
                if not candidate.disposition & cover_art
            ),
            None,
        )
        if stream is None:
            raise SourceError(*faults.NO_VIDEO)
        if stream.codec_context is None:
            hint = "set the camera to H.264, H.265 or MJPEG"
            raise SourceError(SourceFault.UNREADABLE, "the video's codec is not known", hint)
        check_frame_size(stream.codec_context.width, stream.codec_context.height)
        uses_dts_as_pts = container.format.name in _FORMATS_WITH_GUESSED_PTS
        codec_parameters = CodecParameters(
            stream.codec_context, float(stream.sample_aspect_ratio or 0)
        )
        tick_s = float(stream.time_base or 0) if has_timestamps(container) else 0.0
        assembler = _create_assembler(container, codec_parameters)
        log, timeout_s = ffmpeg_log.capture_ffmpeg_log(), float(container.read_timeout or math.inf)
        stream_index, suspect_count, wait_start_s = stream.index, 0, time.monotonic()
        failure = None
        try:
            for packet in _poll_packets(container):
                # A timeout flushes the frame that the parser holds, which is as old as the timeout.
                if time.monotonic() - wait_start_s >= timeout_s:
                    raise SourceError(*faults.TIMEOUT)
                if packet is None or packet.stream_index != stream_index or not packet.size:
                    continue
                follows_loss = bool(log) and any("RTP: missed" in line for line in log)
                if assembler:
                    log.clear()
                    pts_s = _ticks_to_seconds(packet.pts, tick_s)
                    for frame in assembler.add_payload(bytes(packet), pts_s, follows_loss):
                        yield frame
                        wait_start_s = time.monotonic()
                    continue
                # The parser runs one frame behind, so the loss is in this one or the next.
                suspect_count = 2 if follows_loss else max(suspect_count - 1, 0)
                has_packet_loss = suspect_count > 0 or packet.is_corrupt
                dts_s = _ticks_to_seconds(packet.dts, tick_s)
                pts_s = dts_s if uses_dts_as_pts else _ticks_to_seconds(packet.pts, tick_s)
                yield EncodedPacket(
                    codec_parameters, packet, packet.is_keyframe, pts_s, has_packet_loss, dts_s
                )
                log.clear()
                wait_start_s = time.monotonic()
        except av.FFmpegError as error:
            failure = faults.classify_ffmpeg_error(error, log, default=faults.ENDED)
        if time.monotonic() - wait_start_s >= timeout_s:
            raise SourceError(*faults.TIMEOUT)
        if failure:
            raise failure
    is_cut_short = any(text in line for line in log for text in _TRUNCATION_LOG_TEXTS)
    yield EncodedPacket(codec_parameters, None, False, None, is_cut_short)


def _create_assembler(
    container: InputContainer, codec_parameters: CodecParameters
) -> AccessUnitAssembler | None:
    """Return an assembler if `container` was opened without a parser and its codec has one.

    For any other codec, switch FFmpeg's parser back on.
    """
    if container.flags & _UNPARSED_FLAGS and codec_parameters.codec in SYNTAX_BY_CODEC:
        return AccessUnitAssembler(codec_parameters)
    container.flags &= ~_UNPARSED_FLAGS
    return None


def _poll_packets(container: InputContainer) -> Iterator[AvPacket | None]:
    """Yield the packets of all streams, and None while a non-blocking device has none ready.

    The caller must time the video itself, since a packet of any stream resets PyAV's timeout.
    """
    while True:
        try:
            yield from container.demux()
            return
        except BlockingIOError:
            time.sleep(_POLL_INTERVAL_S)
        yield None


def _ticks_to_seconds(ticks: int | None, tick_s: float) -> float | None:
    return ticks * tick_s if tick_s and ticks is not None else None
