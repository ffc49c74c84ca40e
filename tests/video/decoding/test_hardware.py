"""Hardware decoding, as far as it can be tested without a device."""

import av
import numpy as np
import pytest
from av.codec.context import Flags

from streamd.video import packets
from streamd.video.decoding import hardware
from streamd.video.decoding.decoder import VideoDecoder
from streamd.video.faults import SourceError, SourceFault
from streamd.video.input.files import read_file_packets
from testkit.footage import H264, copy_with_rotation, run_ffmpeg, write_sliding_video
from testkit.source_recorder import SourceRecorder


def decode_file(path, device_type):
    decoder = VideoDecoder(device_type=device_type)
    return [frame for packet in read_file_packets(path, None) for frame in decoder.decode(packet)]


@pytest.mark.parametrize("device_type", ["cuda", "qsv"])
def test_missing_device_is_a_camera_fault(sliding_video, device_type):
    try:
        hardware.open_device(device_type)
    except SourceError:
        pass
    else:
        pytest.skip(f"this machine has a {device_type} device")
    with SourceRecorder(sliding_video, decoder=device_type) as recorder:
        error = recorder.wait_for_fault()
    assert error.fault is SourceFault.NO_DEVICE
    assert f"the {device_type} device cannot be opened" in str(error)
    assert "decoder: cpu" in str(error)
    assert not recorder.packet_arrivals_s
    with pytest.raises(SourceError, match="device cannot be opened"):
        decode_file(sliding_video, device_type)


@pytest.mark.parametrize("device_type", ["cuda", "qsv"])
def test_codec_without_hardware_decoder_uses_cpu(tmp_path, device_type):
    path = write_sliding_video(tmp_path / "a.avi", ("-c:v", "ffv1"), seconds=0.2)
    assert len(decode_file(path, device_type)) == 5


def test_device_context_gets_every_packet_and_keeps_rotation(tmp_path, monkeypatch):
    context = av.CodecContext.create("h264", "r")
    monkeypatch.setattr(packets, "create_hardware_context", lambda *_: context)
    source = write_sliding_video(tmp_path / "source.mp4", (*H264, "-bf", "2"), seconds=1)
    path = copy_with_rotation(source, tmp_path / "rotated.mp4", 90)
    frames, expected_frames = decode_file(path, "cuda"), decode_file(path, "cpu")
    assert context.is_open
    assert len(frames) == 25
    for frame, expected_frame in zip(frames, expected_frames, strict=True):
        assert frame.pts_s == expected_frame.pts_s
        assert (frame.pixels.to_luma() == expected_frame.pixels.to_luma()).all()


class ScalingContext:
    """A CPU decoder in the place of a device's, which applies `convert_frame` after scaling."""

    def __init__(self, output_size, convert_frame):
        vars(self).update(
            context=av.CodecContext.create("h264", "r"), size=output_size, convert=convert_frame
        )

    def __getattr__(self, name):
        return getattr(self.context, name)

    def __setattr__(self, name, value):
        setattr(self.context, name, value)

    def decode(self, packet):
        return [
            self.convert(frame.reformat(*self.size, "nv12", interpolation="AREA"))
            for frame in self.context.decode(packet)
        ]


def mirror_frame(frame):
    image = np.ascontiguousarray(frame.to_ndarray(format="gray")[:, ::-1])
    return av.VideoFrame.from_ndarray(image, "gray")


def reject_profile(_frame):
    raise av.error.ArgumentError(22, "the device does not support this profile")


@pytest.mark.parametrize(
    ("size", "b_frame_count", "convert_frame", "expected_width"),
    [
        ("1920x1080", 0, lambda frame: frame, 1280),
        ("1920x1080", 0, mirror_frame, 1920),
        ("1920x1080", 0, reject_profile, 1920),
        ("1920x1080", 2, lambda frame: frame, 1920),
        ("960x540", 0, lambda frame: frame, 960),
    ],
    ids=["scaled", "wrong image", "unsupported profile", "B-frames", "small frame"],
)
def test_device_scales_only_if_it_matches_the_cpu(
    sliding_video, tmp_path, monkeypatch, size, b_frame_count, convert_frame, expected_width
):
    def create_context(_codec, _device_type, output_size):
        if output_size:
            return ScalingContext(output_size, convert_frame)
        return av.CodecContext.create("h264", "r")

    monkeypatch.setattr(packets, "create_hardware_context", create_context)
    path = tmp_path / "large.mp4"
    options = ("-frames:v", 6, "-vf", f"scale={size},setsar=1", *H264, "-bf", b_frame_count)
    run_ffmpeg("-i", sliding_video, *options, path)
    frames, expected_frames = decode_file(path, "cuda"), decode_file(path, "cpu")
    assert [frame.pixels.frame.width for frame in frames] == [expected_width] * 6
    for frame, expected_frame in zip(frames, expected_frames, strict=True):
        assert frame.pts_s == expected_frame.pts_s
        assert frame.pixels.size == expected_frame.pixels.size
        assert not frame.restarted
        assert np.allclose(frame.pixels.to_luma(), expected_frame.pixels.to_luma(), atol=8)
        assert frame.to_bgr(960).shape == (540, 960, 3)


def test_scaling_decoder_accepts_its_options(monkeypatch):
    monkeypatch.setattr(hardware, "open_device", lambda _: None)
    monkeypatch.setattr(hardware, "HWAccel", lambda *_, **__: None)
    context = hardware.create_hardware_context("hevc", "cuda", (1280, 720))
    assert context.name == "hevc_cuvid"
    assert context.options == {"resize": "1280x720"}
    assert "resize" in [option.name for option in context.supported_options.private]
    assert context.flags & Flags.low_delay
    assert hardware.create_hardware_context("hevc", "qsv", (1280, 720)) is None
