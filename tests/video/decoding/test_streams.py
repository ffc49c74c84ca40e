"""Codecs, timestamps and packet loss, over real streams of a texture moving at a known speed."""

import time
from contextlib import ExitStack
from itertools import count

import numpy as np
import pytest

from testkit.footage import (
    H264,
    H265,
    MJPEG,
    compute_speed_ratios,
    copy_with_rotation,
    make_sliding_image,
    match_sliding_image,
    run_ffmpeg,
    write_sliding_video,
)
from testkit.http_camera import HttpCamera, encode_test_jpeg, throttle_chunks
from testkit.mediamtx import MediaMTX
from testkit.publisher import Publisher
from testkit.rtp_proxy import FaultyProxy
from testkit.source_recorder import DeferredDecodeRecorder

TICKS_PER_S = 90_000
ENCODINGS = {
    "h265": H265,
    "b-frames": (*H264, "-bf", "3", "-b_strategy", "0"),
    "slices": (*H264, "-slices", "4"),
    "mjpeg": MJPEG,
    "mpeg4": ("-c:v", "mpeg4", "-q:v", "2", "-g", "25"),
    "10-bit": (*H264, "-pix_fmt", "yuv420p10le"),
    "gray": (*H264, "-pix_fmt", "gray"),
    "odd": (*H264, "-pix_fmt", "yuv444p", "-vf", "scale=321:241,setsar=1"),
    "squeezed": (*H264, "-vf", "scale=160:240,setsar=2"),
}


def transform_per_frame(transform):
    """Call `transform(rtp, frame index, packet index within the frame)` for each video packet."""
    frame = packet_index = 0

    def apply_transform(rtp):
        nonlocal frame, packet_index
        if rtp.is_report:
            return []
        position = frame, packet_index
        frame, packet_index = (frame + 1, 0) if rtp.ends_frame else (frame, packet_index + 1)
        return transform(rtp, *position)

    return apply_transform


def rewrite_timestamps(get_frame_time_s):
    def set_timestamp(rtp, frame, _):
        rtp.timestamp = round(get_frame_time_s(frame) * TICKS_PER_S)
        return [rtp]

    return transform_per_frame(set_timestamp)


def deliver_in_bursts():
    buffered = []

    def buffer_packet(rtp, frame, _):
        buffered.append(rtp)
        burst = buffered.copy() if frame % 37 == 0 and rtp.ends_frame else []
        del buffered[: len(burst)]
        return burst

    return transform_per_frame(buffer_packet)


def transform_mid_gop(transform):
    """Call `transform(rtp)` for the first packet of the tenth frame after the second keyframe."""
    keyframes = []

    def select_packet(rtp, frame, packet_index):
        is_idr_fragment = (rtp.data[12] & 0x1F, rtp.data[13] & 0x1F) == (28, 5)
        if is_idr_fragment and frame not in keyframes:
            keyframes.append(frame)
        is_selected = len(keyframes) == 2 and (frame, packet_index) == (keyframes[1] + 10, 0)
        return transform(rtp) if is_selected else [rtp]

    return transform_per_frame(select_packet)


def corrupt_slice(rtp):
    """The slice is made to name a parameter set that does not exist."""
    header = 14 if rtp.data[12] & 0x1F == 28 else 13
    rtp.data[header : header + 2] = b"\x98\x7f"
    return [rtp]


def drop_keyframe_fragment():
    keyframes = count()
    return transform_per_frame(
        lambda rtp, _, packet_index: [] if packet_index == 3 and next(keyframes) == 1 else [rtp]
    )


def make_clock_faults():
    return {
        "missing": rewrite_timestamps(lambda frame: 0),
        "wrapping": rewrite_timestamps(lambda frame: 2**32 / TICKS_PER_S - 2.5 + frame / 25),
        "stepping back": rewrite_timestamps(lambda frame: 100 + frame / 25 - 30 * (frame > 60)),
        "stepping back a little": rewrite_timestamps(
            lambda frame: 100 + frame / 25 - 0.3 * (frame > 60)
        ),
        "stepping forward": rewrite_timestamps(lambda frame: frame / 25 + 600 * (frame > 60)),
        "one hours off": rewrite_timestamps(lambda frame: frame / 25 + 3 * 3600 * (frame == 60)),
        "bursts": deliver_in_bursts(),
    }


@pytest.fixture(scope="module")
def readers_by_name(tmp_path_factory, sliding_video):
    directory = tmp_path_factory.mktemp("streams")
    files = {
        name: write_sliding_video(directory / f"{name}.mov", options)
        for name, options in ENCODINGS.items()
    }
    files["h264"] = sliding_video
    small = write_sliding_video(directory / "small.h264", seconds=2)
    large = write_sliding_video(
        directory / "large.h264", (*H264, "-vf", "scale=480:360"), seconds=2
    )
    (directory / "resizing.h264").write_bytes(small.read_bytes() + large.read_bytes())
    run_ffmpeg(
        "-r", 25, "-i", directory / "resizing.h264", "-c", "copy", directory / "resizing.mp4"
    )
    files["resizing"] = directory / "resizing.mp4"
    run_ffmpeg(
        "-i",
        sliding_video,
        "-c",
        "copy",
        "-hls_time",
        2,
        "-hls_list_size",
        0,
        directory / "list.m3u8",
    )
    run_ffmpeg(
        "-i", sliding_video, "-c", "copy", "-movflags", "faststart", directory / "stored.mp4"
    )
    run_ffmpeg("-i", sliding_video, "-c", "copy", directory / "live.ts")
    rotated_path = write_sliding_video(
        directory / "turned.mp4", (*H264, "-vf", "transpose=clock"), seconds=3
    )
    copy_with_rotation(rotated_path, directory / "rotated.mp4", 90)

    with ExitStack() as stack:
        enter = stack.enter_context
        server, http_server = enter(MediaMTX(directory, udp=True)), enter(HttpCamera())
        publishers = [Publisher(server, name, file) for name, file in files.items()]
        for publisher in publishers:
            stack.callback(publisher.start(wait=False).stop)
        for publisher in publishers:
            publisher.wait()

        def read_through_proxy(transform, path="h264", frames=110):
            return DeferredDecodeRecorder(
                enter(FaultyProxy(server.port, transform)).url(path), frames
            )

        def serve_file(name):
            return http_server.serve(f"/{name}", lambda: [(directory / name).read_bytes()])

        def stream_from_mid_gop():
            data = (directory / "live.ts").read_bytes()
            step = len(data) // 200 // 188 * 188
            return throttle_chunks(
                (data[offset : offset + step] for offset in range(1880, len(data), step)), 0.04
            )

        def generate_5_fps_jpegs():
            return (encode_test_jpeg(make_sliding_image(index / 5)) for index in count())

        for segment in directory.glob("list*.ts"):
            serve_file(segment.name)
        readers = {
            name: DeferredDecodeRecorder(server.url(name), 60)
            for name in files
            if name != "resizing"
        }
        readers |= {
            name: read_through_proxy(transform) for name, transform in make_clock_faults().items()
        }
        readers |= {
            "udp": DeferredDecodeRecorder(server.url("h264"), 60, transport="udp"),
            "hls": DeferredDecodeRecorder(serve_file("list.m3u8"), 60),
            "mp4 over http": DeferredDecodeRecorder(serve_file("stored.mp4"), 60),
            "rotated": DeferredDecodeRecorder(serve_file("rotated.mp4"), 60),
            "ts over http": DeferredDecodeRecorder(
                http_server.serve("/live", stream_from_mid_gop), 60
            ),
            "resizing": DeferredDecodeRecorder(server.url("resizing"), 110),
            "mjpeg over http": DeferredDecodeRecorder(
                http_server.serve_mjpeg("/cam", generate_5_fps_jpegs, 5), 25
            ),
            "too fast": read_through_proxy(
                rewrite_timestamps(lambda frame: frame / 100), frames=220
            ),
            "frame lost": read_through_proxy(transform_mid_gop(lambda rtp: [])),
            "part lost": read_through_proxy(drop_keyframe_fragment()),
            "part of h265 lost": read_through_proxy(drop_keyframe_fragment(), "h265"),
            "corrupt slice": read_through_proxy(transform_mid_gop(corrupt_slice)),
        }
        readers |= {
            f"{name} stops": read_through_proxy(
                transform_per_frame(lambda rtp, frame, _: [rtp] if frame < 105 else []), name
            )
            for name in ("h265", "slices")
        }
        for reader in readers.values():
            enter(reader)
        for reader in readers.values():
            reader.thread.join(90)
    return readers


@pytest.mark.parametrize(
    "name", ["h264", *ENCODINGS, "udp", "hls", "mp4 over http", "ts over http", "rotated"]
)
def test_all_encodings_give_same_upright_frames_and_speed(readers_by_name, name):
    frames = readers_by_name[name].wait_for_frames()
    for frame in frames:
        assert frame.aspect == pytest.approx(4 / 3, abs=0.01)
        assert frame.luma.flags.c_contiguous
        assert match_sliding_image(frame.luma)[1] > 0.95
        assert not frame.damaged
        assert not frame.restarted
    assert np.median(compute_speed_ratios(frames)) == pytest.approx(1, abs=0.03)
    assert match_sliding_image(frames[-1].to_bgr(160)[..., 1])[1] > 0.9
    assert frames[-1].to_bgr(160).shape == (120, 160, 3)


@pytest.mark.parametrize("name", ["hls", "mp4 over http"])
def test_http_file_plays_in_real_time(readers_by_name, name):
    readers_by_name[name].wait_for_frames()
    assert readers_by_name[name].packet_arrivals_s[-1] - readers_by_name[name].started_s > 2


@pytest.mark.parametrize("name", [name for name in make_clock_faults() if name != "missing"])
def test_speed_is_correct_despite_wrong_timestamps(readers_by_name, name):
    frames = readers_by_name[name].wait_for_frames()
    assert compute_speed_ratios(frames) == pytest.approx(1, abs=0.03)
    assert frames[-1].time_s == pytest.approx(time.time(), abs=120)


@pytest.mark.parametrize("name", ["missing", "mjpeg over http", "too fast"])
def test_arrival_times_replace_unusable_timestamps(readers_by_name, name):
    frames = readers_by_name[name].wait_for_frames()
    assert np.diff([frame.time_s for frame in frames]).min() > 0
    is_settled = frames[-60:] if name == "too fast" else frames
    assert np.median(compute_speed_ratios(is_settled)) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("name", ["frame lost", "part lost", "part of h265 lost", "corrupt slice"])
def test_damage_is_flagged_until_the_next_keyframe(readers_by_name, name):
    frames = readers_by_name[name].wait_for_frames()
    assert 0 < sum(frame.damaged for frame in frames) <= 51
    assert not frames[-1].damaged
    assert min(match_sliding_image(frame.luma)[1] for frame in frames if not frame.damaged) > 0.98


@pytest.mark.parametrize("name", ["h265", "slices"])
def test_frame_arrives_without_the_next_one(readers_by_name, name):
    assert len(readers_by_name[f"{name} stops"].packet_arrivals_s) == 105


def test_frame_size_change_sets_restarted(readers_by_name):
    frames = readers_by_name["resizing"].wait_for_frames()
    shapes = [frame.luma.shape for frame in frames]
    assert set(shapes) == {(240, 320), (360, 480)}
    for before, frame in zip(shapes, frames[1:], strict=False):
        assert frame.restarted == (frame.luma.shape != before)
