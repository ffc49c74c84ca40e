"""Build an MP4 that browsers play from buffered packets: remuxed if possible, else re-encoded."""

import io
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import dropwhile, groupby

import av
from av.container import OutputContainer
from av.video.stream import VideoStream

from streamd.video.clips.buffer import (
    BufferedPacket,
    BufferedSyntheticPacket,
    BufferEntry,
)
from streamd.video.decoding.clock import StreamClock
from streamd.video.decoding.decoder import VideoDecoder
from streamd.video.decoding.h264 import to_annex_b
from streamd.video.decoding.pixels import DecodedPixels, FrameGeometry
from streamd.video.faults import SourceError, SourceFault
from streamd.video.overlay.privacy import blur_image
from streamd.video.packets import EncodedPacket, SourceFrame, create_av_packet
from streamd.video.writer import TICKS_PER_S, TIME_BASE, VideoWriter, open_mp4

MAX_WIDTH = 1280
MAX_BLURRED_WIDTH = 640
_PLAYABLE_PIXEL_FORMATS = {"yuv420p", "yuvj420p"}
_MAX_REORDER_FRAMES = 16
_MAX_LOW_DETAIL_FPS = 17


def create_clip(packets: list[BufferEntry], start_s: float, blurred: bool) -> bytes:
    """Return an MP4 that starts at the Unix time `start_s`, blurred if `blurred`.

    `packets` may begin earlier, at the keyframe that the first frame depends on. Raises SourceError
    if no frame can be decoded.
    """
    grouped = groupby(packets, key=lambda packet: packet.session)
    sessions = [
        session for _, group in grouped if (session := list(dropwhile(_is_delta_frame, group)))
    ]
    encoded = [
        [entry for entry in session if isinstance(entry, BufferedPacket)] for session in sessions
    ]
    if (
        not blurred
        and all(encoded)
        and (geometry := _get_playable_geometry(encoded))
        and (times_s := _compute_presentation_times(encoded))
    ):
        return _remux_clip(encoded, times_s, start_s, geometry)
    return _encode_clip(sessions, start_s, blurred)


def _is_delta_frame(packet: BufferEntry) -> bool:
    return not packet.keyframe


def _get_playable_geometry(sessions: list[list[BufferedPacket]]) -> FrameGeometry | None:
    """Return the frame geometry if the packets can be remuxed, and otherwise None.

    Every browser plays 8-bit 4:2:0 H.264 of one size, and some stop at a damaged packet.
    """
    parameter_sets = [session[0].codec_parameters for session in sessions]
    if len({(parameters.codec, parameters.extradata) for parameters in parameter_sets}) != 1:
        return None
    if parameter_sets[0].codec != "h264" or any(
        packet.has_packet_loss for session in sessions for packet in session
    ):
        return None
    geometries = set()
    for session in sessions:
        for keyframe in (
            session[0],
            next(packet for packet in reversed(session) if packet.keyframe),
        ):
            pixels = next((frame.pixels for frame, _ in _decode_session([keyframe])), None)
            if (
                not isinstance(pixels, DecodedPixels)
                or pixels.frame.format.name not in _PLAYABLE_PIXEL_FORMATS
            ):
                return None
            geometries.add(pixels.geometry)
    return geometries.pop() if len(geometries) == 1 else None


def _compute_presentation_times(sessions: list[list[BufferedPacket]]) -> list[float] | None:
    """Return each packet's Unix time, or None if only decoding can tell the frame order."""
    clock = StreamClock()
    times_s: list[float] = []
    for session in sessions:
        order = list(range(len(session)))
        if session[0].codec_parameters.has_b_frames:
            timestamps_s = [packet.pts_s for packet in session if packet.pts_s is not None]
            if (
                len(set(timestamps_s)) < len(session)
                or session[0].codec_parameters.has_decode_order_pts
            ):
                return None
            order.sort(key=timestamps_s.__getitem__)
            if any(abs(rank - index) > _MAX_REORDER_FRAMES for rank, index in enumerate(order)):
                return None
        clock.restart()
        times_by_index = {
            index: clock.advance(session[index].pts_s, session[rank].arrival_s)
            for rank, index in enumerate(order)
        }
        times_s += [times_by_index[index] for index in range(len(session))]
    return times_s


def _remux_clip(
    sessions: list[list[BufferedPacket]],
    times_s: list[float],
    start_s: float,
    geometry: FrameGeometry,
) -> bytes:
    # What comes before the start gets negative times, which the MP4's edit list leaves out.
    zero_s = min((time_s for time_s in times_s if time_s >= start_s), default=max(times_s))
    all_pts = [round((time_s - zero_s) * TICKS_PER_S) for time_s in times_s]
    sorted_pts = sorted(all_pts)
    delay = max(dts - pts for dts, pts in zip(sorted_pts, all_pts, strict=True))
    packets = (packet for session in sessions for packet in session)
    output = io.BytesIO()
    with open_mp4(output) as container:
        stream = _add_stream(container, sessions[0][0], geometry)
        for entry, pts, dts in zip(packets, all_pts, sorted_pts, strict=True):
            is_first = entry is sessions[0][0]
            packet = create_av_packet(
                to_annex_b(entry.data, entry.codec_parameters.extradata, is_first)
            )
            packet.stream, packet.time_base, packet.is_keyframe = stream, TIME_BASE, entry.keyframe
            packet.pts, packet.dts = pts, dts - delay
            packet.duration = (sorted_pts[-1] - sorted_pts[0]) // len(all_pts)
            container.mux(packet)
    return output.getvalue()


def _add_stream(
    container: OutputContainer, keyframe: BufferedPacket, geometry: FrameGeometry
) -> VideoStream:
    """Add the output stream. PyAV copies codec parameters only from a stream that it has read."""
    sample = io.BytesIO(to_annex_b(keyframe.data, keyframe.codec_parameters.extradata, True))
    with av.open(sample, "r", "h264") as template:
        stream = container.add_stream_from_template(template.streams.video[0])
    stream.time_base = TIME_BASE
    stream.codec_context.sample_aspect_ratio = Fraction(geometry.pixel_aspect).limit_denominator()
    if geometry.quarter_turns:
        stream.set_display_rotation(90 * geometry.quarter_turns)
    return stream


def _encode_clip(sessions: list[list[BufferEntry]], start_s: float, blurred: bool) -> bytes:
    clock, output, next_s = StreamClock(), io.BytesIO(), start_s
    # Encoding is most of the cost, and blurred or synthetic video needs fewer frames.
    is_synthetic = bool(sessions) and isinstance(sessions[0][0], BufferedSyntheticPacket)
    min_interval_s = 1 / _MAX_LOW_DETAIL_FPS if blurred or is_synthetic else 1e-4
    with VideoWriter(output, preset="superfast") as writer:
        for session in sessions:
            clock.restart()
            for frame, arrival_s in _decode_session(session):
                time_s = clock.advance(frame.pts_s, arrival_s)
                if time_s >= next_s:
                    image = frame.to_bgr(MAX_BLURRED_WIDTH if blurred else MAX_WIDTH)
                    writer.write(blur_image(image) if blurred else image, time_s)
                    next_s = time_s + min_interval_s
    if next_s == start_s:
        raise SourceError(SourceFault.UNREADABLE, "no frame of that time can be decoded")
    return output.getvalue()


def _decode_session(session: Sequence[BufferEntry]) -> Iterator[tuple[SourceFrame, float]]:
    """Yield each frame with the arrival time of the packet that completed it."""
    decoder = VideoDecoder(reuse_demuxer_context=False)
    for entry in session:
        if isinstance(entry, BufferedSyntheticPacket):
            frames = [entry.packet.to_source_frame()]
        else:
            frames = decoder.decode(entry.to_encoded_packet())
        yield from ((frame, entry.arrival_s) for frame in frames)
    if isinstance(last := session[-1], BufferedPacket):
        flushed_frames = decoder.decode(EncodedPacket(last.codec_parameters, None, False, None))
        yield from ((frame, last.arrival_s) for frame in flushed_frames)
