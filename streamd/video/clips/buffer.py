"""Buffer a camera's latest packets, bounded in duration and in bytes."""

from collections import deque
from dataclasses import dataclass
from itertools import chain

from streamd.video.packets import (
    CodecParameters,
    EncodedPacket,
    SourcePacket,
    SyntheticPacket,
    create_av_packet,
)

_OVERHEAD_BYTES = 150


@dataclass(frozen=True, slots=True)
class BufferedPacket:
    """An encoded packet as plain bytes. A PyAV packet would keep its container in memory."""

    codec_parameters: CodecParameters
    data: bytes
    keyframe: bool
    pts_s: float | None
    has_packet_loss: bool
    arrival_s: float
    """Unix time."""

    @property
    def session(self) -> object:
        """The same object for all packets of one connection."""
        return self.codec_parameters

    @property
    def memory_bytes(self) -> int:
        """The approximate memory that it takes."""
        return len(self.data) + _OVERHEAD_BYTES

    def to_encoded_packet(self) -> EncodedPacket:
        """Return a copy that a decoder accepts."""
        data = create_av_packet(self.data) if self.data else None
        return EncodedPacket(
            self.codec_parameters, data, self.keyframe, self.pts_s, self.has_packet_loss
        )


@dataclass(frozen=True, slots=True)
class BufferedSyntheticPacket:
    """A synthetic frame, which is rendered only if a clip includes it."""

    session: object
    packet: SyntheticPacket
    memory_bytes: int
    arrival_s: float
    keyframe = True


type BufferEntry = BufferedPacket | BufferedSyntheticPacket


def create_buffer_entry(packet: SourcePacket, arrival_s: float) -> BufferEntry:
    """Return the buffered form of `packet`, which arrived at the Unix time `arrival_s`."""
    if isinstance(packet, SyntheticPacket):
        return BufferedSyntheticPacket(packet.session, packet, packet.memory_bytes, arrival_s)
    data = b"" if packet.data is None else bytes(packet.data)
    return BufferedPacket(
        packet.codec_parameters,
        data,
        packet.keyframe,
        packet.pts_s,
        packet.has_packet_loss,
        arrival_s,
    )


class PacketRingBuffer:
    """Holds whole groups of pictures (GOPs) for `duration_s` seconds, up to `max_bytes`."""

    def __init__(self, duration_s: float, max_bytes: int) -> None:
        self._duration_s, self._max_bytes = duration_s, max_bytes
        self._gops: deque[list[BufferEntry]] = deque()
        self._memory_bytes = 0

    def add(self, entry: BufferEntry) -> None:
        """Append `entry`, unless the keyframe that it depends on is not in the buffer."""
        gops = self._gops
        if entry.keyframe:
            oldest_s = entry.arrival_s - self._duration_s
            while gops and gops[0][-1].arrival_s < oldest_s:
                self._drop_oldest_gop()
            gops.append([entry])
        elif gops and gops[-1][0].session is entry.session:
            gops[-1].append(entry)
        else:
            return
        self._memory_bytes += entry.memory_bytes
        while self._memory_bytes > self._max_bytes:
            self._drop_oldest_gop()

    def list_since(self, start_s: float) -> list[BufferEntry]:
        """Return the entries from the last keyframe at or before `start_s`, or from the oldest."""
        return list(chain.from_iterable(gop for gop in self._gops if gop[-1].arrival_s >= start_s))

    def _drop_oldest_gop(self) -> None:
        self._memory_bytes -= sum(entry.memory_bytes for entry in self._gops.popleft())
