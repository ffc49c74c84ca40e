"""Assemble H.264 and H.265 frames from RTP payloads, without waiting for the next frame.

FFmpeg's parser ends a frame only when the next one begins, and its RTSP demuxer exposes neither
RTP's marker bit nor a fragment's end bit. Both are inferred here: a packetizer fills every fragment
of a NAL unit but the last, and most encoders give every frame the same number of slices.
"""

from dataclasses import dataclass, field

from streamd.video.decoding.h264 import H264KeyframeDetector
from streamd.video.packets import CodecParameters, EncodedPacket, create_av_packet

MIN_VERIFIED_FRAMES = 25
"""Inference is trusted after being right for this many frames in a row, a keyframe among them."""
_MIN_FRAGMENT_SIZE_COUNT = 2
"""A first fragment has a start code and a middle one does not. An unseen size would end a frame."""
_START_CODE = b"\0\0\1"
_LONG_START_CODE = b"\0" + _START_CODE
_H265_KEYFRAME_TYPES = range(16, 24)


@dataclass(frozen=True, slots=True)
class _NalSyntax:
    header_bytes: int
    type_shift: int
    type_mask: int
    slice_types: frozenset[int]
    prefix_types: frozenset[int]
    """Delimiters, parameter sets and SEI, which begin a new frame if they follow a slice."""


SYNTAX_BY_CODEC = {
    "h264": _NalSyntax(1, 0, 0x1F, frozenset({1, 2, 5}), frozenset({6, 7, 8, 9})),
    "hevc": _NalSyntax(2, 1, 0x3F, frozenset(range(32)), frozenset({32, 33, 34, 35, 39})),
}


@dataclass(slots=True)
class _AccessUnit:
    payloads: list[bytes] = field(default_factory=list)
    pts_s: float | None = None
    slice_count: int = 0
    keyframe: bool = False
    has_packet_loss: bool = False


class AccessUnitAssembler:
    """Joins the payloads of one connection, as FFmpeg depacketizes them, into frames.

    Until inference is trusted, and for good once it has cut a frame short, a frame ends when the
    next one begins.
    """

    def __init__(self, codec_parameters: CodecParameters) -> None:
        self._codec_parameters = codec_parameters
        self._syntax = SYNTAX_BY_CODEC[codec_parameters.codec]
        is_h264 = codec_parameters.codec == "h264"
        self._h264_detector = H264KeyframeDetector(codec_parameters.extradata) if is_h264 else None
        self._unit = _AccessUnit()
        self._fragment_sizes: set[int] = set()
        """The sizes of the payloads that did not end their NAL unit."""
        self._expected_slice_count = 0
        self._is_end_inferred = False
        """Whether the previous payload appeared to end its frame."""
        self._verified_count = 0
        self._has_verified_keyframe = self._is_trusted = self._is_disabled = False

    def add_payload(
        self, payload: bytes, pts_s: float | None, follows_loss: bool
    ) -> list[EncodedPacket]:
        """Return the frames that `payload` completes. With `follows_loss`, some are missing."""
        frames = []
        self._unit.has_packet_loss |= follows_loss
        if payload.startswith((_LONG_START_CODE, _START_CODE)):
            if self._unit.slice_count and self._begins_frame(payload):
                frames.append(self._finish_unit())
                self._unit.has_packet_loss = follows_loss
        else:
            if self._is_end_inferred:
                self._reject_inference()
            if not self._unit.payloads:
                self._is_end_inferred = False
                return []  # The start of its NAL unit is lost, or has been passed on.
            self._fragment_sizes.add(len(self._unit.payloads[-1]))
        self._scan_nal_units(payload, pts_s)
        unit = self._unit
        unit.payloads.append(payload)
        self._is_end_inferred = (
            0 < unit.slice_count == self._expected_slice_count
            and len(payload) not in self._fragment_sizes
        )
        if self._is_end_inferred and self._is_trusted:
            frames.append(self._finish_unit())
        return frames

    def _read_header(self, payload: bytes, offset: int) -> tuple[int, bool]:
        """Return the type of the NAL unit at `offset`, and whether it is a frame's first slice."""
        syntax = self._syntax
        nal_type = (payload[offset] >> syntax.type_shift) & syntax.type_mask
        # In both codecs, the first bit after the header is set for the first slice only.
        is_first = (
            payload[(body_offset := offset + syntax.header_bytes) : body_offset + 1] >= b"\x80"
        )
        return nal_type, is_first and nal_type in syntax.slice_types

    def _begins_frame(self, payload: bytes) -> bool:
        if (offset := payload.index(_START_CODE) + len(_START_CODE)) == len(payload):
            return False
        nal_type, is_first_slice = self._read_header(payload, offset)
        return is_first_slice or nal_type in self._syntax.prefix_types

    def _scan_nal_units(self, payload: bytes, pts_s: float | None) -> None:
        unit, offset = self._unit, 0
        while 2 < (offset := payload.find(_START_CODE, offset) + len(_START_CODE)) < len(payload):
            nal_type, is_first_slice = self._read_header(payload, offset)
            if self._h264_detector:
                unit.keyframe |= self._h264_detector.marks_keyframe(payload[offset:])
            else:
                unit.keyframe |= nal_type in _H265_KEYFRAME_TYPES
            if nal_type in self._syntax.slice_types:
                if self._is_end_inferred and not is_first_slice:
                    self._reject_inference()
                self._is_end_inferred = False
                if not unit.slice_count:
                    unit.pts_s = pts_s
                    unit.has_packet_loss |= not is_first_slice
                unit.slice_count += 1

    def _reject_inference(self) -> None:
        """Handle a frame that continues after its inferred end, unless packet loss explains it."""
        if not self._unit.has_packet_loss:
            self._is_disabled |= self._is_trusted
            self._unit.has_packet_loss = self._is_trusted
            self._reset_verification()

    def _reset_verification(self) -> None:
        self._verified_count, self._has_verified_keyframe, self._is_trusted = -1, False, False

    def _finish_unit(self) -> EncodedPacket:
        unit, self._unit = self._unit, _AccessUnit()
        if not unit.has_packet_loss:
            if unit.slice_count != self._expected_slice_count:
                self._expected_slice_count = unit.slice_count
                self._reset_verification()
            self._verified_count += 1
            self._has_verified_keyframe |= unit.keyframe and self._verified_count > 0
            is_verified = (
                self._has_verified_keyframe and self._verified_count >= MIN_VERIFIED_FRAMES
            )
            knows_fragments = len(self._fragment_sizes) >= _MIN_FRAGMENT_SIZE_COUNT
            self._is_trusted = is_verified and knows_fragments and not self._is_disabled
        data = create_av_packet(b"".join(unit.payloads))
        return EncodedPacket(
            self._codec_parameters, data, unit.keyframe, unit.pts_s, unit.has_packet_loss
        )
