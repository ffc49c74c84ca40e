"""Frames assembled from RTP payloads, against those of FFmpeg's parser."""

import re

import av
import pytest

from streamd.video.input.access_units import AccessUnitAssembler
from streamd.video.packets import CodecParameters
from testkit.footage import write_sliding_video

START_CODE = b"\0\0\0\1"
X264 = ("-c:v", "libx264", "-preset", "veryfast", "-g", "15", "-bf", "0", "-threads", "1")
X265 = ("-c:v", "libx265", "-preset", "ultrafast", "-x265-params")
REGULAR_ENCODINGS = {
    "plain.h264": X264,
    "slices.h264": (*X264, "-x264-params", "slices=4:aud=1:qp=1"),
    "open-gop.h264": (*X264, "-bf", "2", "-x264-params", "open-gop=1:scenecut=0"),
    "intra-refresh.h264": (*X264, "-x264-params", "intra-refresh=1:ref=1", "-pix_fmt", "yuv420p"),
    "slices.hevc": (*X265, "keyint=15:slices=2:hash=1:log-level=none"),
}


def read_parsed_frames(directory, name, options):
    """Return the codec parameters, and each frame's NAL units and keyframe flag."""
    with av.open(write_sliding_video(directory / name, options, seconds=2.4)) as container:
        codec_parameters = CodecParameters(container.streams.video[0].codec_context)
        packets = [packet for packet in container.demux() if packet.size]
        return codec_parameters, [
            (split_nal_units(bytes(packet)), packet.is_keyframe) for packet in packets
        ]


def split_nal_units(data):
    return [unit.rstrip(b"\0") for unit in re.split(b"\0\0\1", data)[1:]]


def packetize(nal_units, max_bytes=200):
    for unit in nal_units:
        yield START_CODE + unit[:max_bytes]
        yield from (unit[start:][:max_bytes] for start in range(max_bytes, len(unit), max_bytes))


def assemble_frames(codec_parameters, payloads_by_frame):
    """Return each packet, with the number of frames by which it is late. None is a lost payload."""
    assembler, results, follows_loss = AccessUnitAssembler(codec_parameters), [], False
    for index, payloads in enumerate(payloads_by_frame):
        for payload in payloads:
            if payload is not None:
                packets = assembler.add_payload(payload, index, follows_loss)
                results += [(packet, index - packet.pts_s) for packet in packets]
            follows_loss = payload is None
    return results


def assert_frames_are_whole(results, frames):
    assert len(results) >= len(frames) - 1
    suffix_sei = b"\x50"  # In H.265 it may move to the next frame.
    for (packet, _), (nal_units, keyframe) in zip(results, frames, strict=False):
        actual, expected = (
            [unit for unit in units if not unit.startswith(suffix_sei)]
            for units in (split_nal_units(bytes(packet.data)), nal_units)
        )
        assert (actual, packet.keyframe, packet.has_packet_loss) == (expected, keyframe, False)


@pytest.fixture(scope="module")
def sliced_stream(tmp_path_factory):
    name = "slices.h264"
    return read_parsed_frames(tmp_path_factory.mktemp("units"), name, REGULAR_ENCODINGS[name])


@pytest.mark.parametrize("name", REGULAR_ENCODINGS)
def test_regular_stream_gives_same_frames_without_delay(tmp_path, name):
    codec_parameters, frames = read_parsed_frames(tmp_path, name, REGULAR_ENCODINGS[name])
    results = assemble_frames(codec_parameters, [packetize(units) for units, _ in frames])
    assert_frames_are_whole(results, frames)
    delays = [delay for _, delay in results]
    assert set(delays[:25]) == {1}
    if name.endswith(".h264"):
        ends_with_full_fragment = [
            len([*packetize(units)][-1]) in (200, 204) for units, _ in frames
        ]
        assert delays[35:59] == ends_with_full_fragment[35:59]
    assert sum(delays[35:]) <= 3


def test_slices_that_share_a_payload_give_same_frames_without_delay(sliced_stream):
    codec_parameters, frames = sliced_stream
    payloads = [
        packetize(units) if index % 2 else [b"".join(packetize(units))]
        for index, (units, _) in enumerate(frames)
    ]
    results = assemble_frames(codec_parameters, payloads)
    assert_frames_are_whole(results, frames)
    assert sum(delay for _, delay in results[35:]) <= 3


def test_varying_slice_count_waits_for_next_frame(tmp_path):
    options = (*X264, "-x264-params", "slice-max-size=300")
    codec_parameters, frames = read_parsed_frames(tmp_path, "a.h264", options)
    results = assemble_frames(codec_parameters, [packetize(units) for units, _ in frames])
    assert_frames_are_whole(results, frames)
    assert {delay for _, delay in results} == {1}


def test_varying_fragment_size_waits_for_next_frame(tmp_path):
    codec_parameters, frames = read_parsed_frames(tmp_path, "a.h264", X264)
    payloads = [packetize(units, 100 + index) for index, (units, _) in enumerate(frames)]
    results = assemble_frames(codec_parameters, payloads)
    assert_frames_are_whole(results, frames)
    assert {delay for _, delay in results} == {1}


@pytest.mark.parametrize("change", ["fragment size", "slice count"])
def test_wrong_inference_is_flagged_once_and_not_repeated(sliced_stream, change):
    codec_parameters, frames = sliced_stream
    payloads = [list(packetize(units)) for units, _ in frames]
    units = frames[45][0]
    payloads[45] = (
        [*packetize(units[:-1]), *packetize(units[-1:], 20)]
        if change == "fragment size"
        else packetize([*units, units[-1]])
    )
    results = assemble_frames(codec_parameters, payloads + [list(packetize(u)) for u, _ in frames])
    assert sum(packet.has_packet_loss for packet, _ in results) == 1
    assert_frames_are_whole(results[-len(frames) + 1 :], frames)
    assert {delay for _, delay in results[47:]} == {1}


def test_any_lost_payload_is_flagged_and_delay_stays_removed(sliced_stream):
    codec_parameters, frames = sliced_stream
    payloads = [list(packetize(units)) for units, _ in frames]
    for index in range(len(payloads[45])):
        lossy_frame = [*payloads[45][:index], None, *payloads[45][index + 1 :]]
        results = assemble_frames(codec_parameters, [*payloads[:45], lossy_frame, *payloads[46:]])
        assert next(packet for packet, _ in results if packet.pts_s == 45).has_packet_loss
        assert_frames_are_whole(results[-10:], frames[-10:])
        assert sum(delay for _, delay in results[-10:]) <= 1


def test_first_frame_of_three_fragments_is_not_cut_short(tmp_path):
    codec_parameters, frames = read_parsed_frames(tmp_path, "a.h264", X264)
    max_bytes = max(len(unit) for units, _ in frames for unit in units) // 2 + 1
    frames[50][0][-1] += b"\xff" * 3 * max_bytes
    payloads = [packetize(units, max_bytes) for units, _ in frames]
    assert_frames_are_whole(assemble_frames(codec_parameters, payloads), frames)
