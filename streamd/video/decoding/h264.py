"""H.264 bitstream parsing: conversion to Annex B, and detection of keyframes and lost frames."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

_START_CODE = b"\0\0\0\1"
_SLICE, _IDR_SLICE, _SEI, _SPS = 1, 5, 6, 7
_RECOVERY_POINT = 6
_SEI_HEADER = re.compile(rb"(\xff*[^\xff])(\xff*[^\xff])")
"""A message's type and size, each of which is the sum of its bytes."""
_HIGH_PROFILES = {44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244}


def to_annex_b(data: bytes, extradata: bytes | None, with_parameter_sets: bool) -> bytes:
    """Return `data` with start codes, preceded by the SPS and PPS if `with_parameter_sets`.

    `data` has length prefixes if `extradata` is an avcC record, as in MP4. FFmpeg's own filter for
    this needs the input container, which a buffered packet outlives.
    """
    if not extradata or len(extradata) < 7 or extradata[0] != 1:
        return (extradata or b"") + data if with_parameter_sets else data
    units = list(_iterate_parameter_sets(extradata)) if with_parameter_sets else []
    length_size, position = (extradata[4] & 3) + 1, 0
    while position < len(data):
        unit, position = _read_prefixed_unit(data, position, length_size)
        units.append(unit)
    return b"".join(_START_CODE + unit for unit in units)


def _iterate_parameter_sets(record: bytes) -> Iterator[bytes]:
    """Yield each SPS and then each PPS of an avcC record (ISO/IEC 14496-15)."""
    position = 5
    for count_mask in (0x1F, 0xFF):
        count, position = int.from_bytes(record[position : position + 1]), position + 1
        for _ in range(count & count_mask):
            unit, position = _read_prefixed_unit(record, position, 2)
            yield unit


def _read_prefixed_unit(data: bytes, position: int, length_size: int) -> tuple[bytes, int]:
    start = position + length_size
    end = start + int.from_bytes(data[position:start])
    return data[start:end], end


class _BitReader:
    """Reads fields of a NAL unit. Raises ValueError past its end."""

    def __init__(self, data: bytes) -> None:
        data = data.replace(b"\0\0\3", b"\0\0")
        self._value, self._remaining_bits = int.from_bytes(data), 8 * len(data)

    def read_bits(self, count: int) -> int:
        self._remaining_bits -= count
        value = self._value >> self._remaining_bits
        self._value -= value << self._remaining_bits
        return value

    def read_exp_golomb(self) -> int:
        return self.read_bits(2 * (self._remaining_bits - self._value.bit_length()) + 1) - 1


class H264FrameGapDetector:
    """Detects a missing reference frame, which FFmpeg's decoder conceals without an error.

    That happens when a relay or recorder drops a partly received frame and leaves no gap in its own
    sequence numbers. Reference frames have consecutive `frame_num` values (ITU-T H.264, 7.4.3).
    """

    def __init__(self, extradata: bytes | None) -> None:
        self._extradata = extradata
        self._frame_num_bits = 0
        """The width of `frame_num`. 0 while it is unknown, or if the stream allows gaps."""
        self._previous_frame_num: int | None = None
        self._scan_units(to_annex_b(b"", extradata, True), keyframe=True)

    def detect_gap(self, packet: bytes, keyframe: bool) -> bool:
        """Return whether a reference frame is missing before `packet`. Pass every packet in
        order.
        """
        return self._scan_units(to_annex_b(packet, self._extradata, False), keyframe)

    def _scan_units(self, data: bytes, keyframe: bool) -> bool:
        offset = 0
        try:
            while 2 < (offset := data.find(b"\0\0\1", offset) + 3) < len(data):
                nal_type = data[offset] & 0x1F
                if nal_type == _SPS:
                    self._frame_num_bits = _parse_sps(data[offset : offset + 1024]).frame_num_bits
                elif nal_type in (_SLICE, _IDR_SLICE) and self._frame_num_bits:
                    return self._check_slice_header(
                        data[offset], _BitReader(data[offset + 1 : offset + 16]), keyframe
                    )
        except ValueError:
            self._previous_frame_num = None  # The decoder reports a corrupt header.
        return False

    def _check_slice_header(self, header: int, reader: _BitReader, keyframe: bool) -> bool:
        for _ in ("first macroblock", "slice type", "parameter set"):
            reader.read_exp_golomb()
        frame_num, previous_frame_num = (
            reader.read_bits(self._frame_num_bits),
            self._previous_frame_num,
        )
        if keyframe and header & 0x1F != _IDR_SLICE:
            self._previous_frame_num = None  # Such a keyframe may restart the numbering.
        elif header & 0x60:
            self._previous_frame_num = frame_num
        return (
            not keyframe
            and previous_frame_num is not None
            and (frame_num - previous_frame_num) % (1 << self._frame_num_bits) > 1
        )


class H264KeyframeDetector:
    """Recognizes the frames at which decoding can start, by the rules of FFmpeg's parser."""

    def __init__(self, extradata: bytes | None) -> None:
        self._has_single_reference = False
        for unit in to_annex_b(b"", extradata, True).split(b"\0\0\1")[1:]:
            self.marks_keyframe(unit)

    def marks_keyframe(self, unit: bytes) -> bool:
        """Return whether the NAL `unit`, or its start, makes a keyframe. Pass every unit."""
        with suppress(ValueError, IndexError):
            nal_type = unit[0] & 0x1F
            if nal_type == _SPS:
                self._has_single_reference = _parse_sps(unit).reference_count <= 1
            elif nal_type == _SEI:
                return _has_recovery_point(unit)
            elif nal_type == _SLICE and self._has_single_reference:
                # The first macroblock is 0, and the slice type is I: 2 or 7.
                return unit[1] & 0xF0 == 0xB0 or unit[1] == 0x88
            return nal_type == _IDR_SLICE
        return False


def _has_recovery_point(sei: bytes) -> bool:
    """Return whether one of the messages of the NAL unit `sei` is a recovery point (7.3.2.3)."""
    data, offset = sei.partition(b"\0\0\1")[0].replace(b"\0\0\3", b"\0\0"), 1
    while (header := _SEI_HEADER.match(data, offset)) is not None:
        if sum(header[1]) == _RECOVERY_POINT:
            return True
        offset = header.end() + sum(header[2])
    return False


class _SequenceParameters(NamedTuple):
    frame_num_bits: int
    """The width of `frame_num`, or 0 if gaps cannot be detected."""
    reference_count: int


def _parse_sps(unit: bytes) -> _SequenceParameters:
    """Parse the SPS (7.3.2.1.1) with which `unit` starts. Raises ValueError if it is cut short."""
    reader = _BitReader(unit[1:1024])
    profile, has_separate_planes = reader.read_bits(24) >> 16, False
    reader.read_exp_golomb()
    if profile in _HIGH_PROFILES:
        full_chroma = reader.read_exp_golomb() == 3
        has_separate_planes = full_chroma and bool(reader.read_bits(1))
        reader.read_exp_golomb(), reader.read_exp_golomb(), reader.read_bits(1)
        for index in range((12 if full_chroma else 8) * reader.read_bits(1)):
            if reader.read_bits(1):
                _skip_scaling_list(reader, 16 if index < 6 else 64)
    frame_num_bits, order_type = reader.read_exp_golomb() + 4, reader.read_exp_golomb()
    if order_type == 0:
        reader.read_exp_golomb()
    elif order_type == 1:
        reader.read_bits(1), reader.read_exp_golomb(), reader.read_exp_golomb()
        for _ in range(reader.read_exp_golomb()):
            reader.read_exp_golomb()
    reference_count, gaps_allowed = reader.read_exp_golomb(), reader.read_bits(1)
    is_undetectable = gaps_allowed or has_separate_planes or frame_num_bits > 16
    return _SequenceParameters(0 if is_undetectable else frame_num_bits, reference_count)


def _skip_scaling_list(reader: _BitReader, size: int) -> None:
    scale = 8
    for _ in range(size):
        code = reader.read_exp_golomb()
        scale = (scale + ((code + 1) // 2 if code % 2 else -code // 2)) % 256
        if scale == 0:
            return
