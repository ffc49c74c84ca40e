"""Decides which of a camera's frames are analyzed under load, and counts the dropped ones."""

import math
import time
from collections.abc import Iterator

from streamd.daemon.cameras.counters import CameraCounters
from streamd.video.decoding.live import ReceivedPacket
from streamd.video.packets import SourceFrame

SKIP_LAG_S = 0.2
"""Above this queue lag, every frame is decoded but only some are analyzed."""
FRAME_INTERVAL_PER_LAG = 0.4
"""The interval between analyzed frames as a fraction of the lag, which converges to a
sustainable frame rate."""
MAX_FRAME_INTERVAL_S = 0.21
"""Upper bound of that interval. Beyond it, a dense running crowd is mismeasured as disordered."""
FAST_DECODING_LAG_S = 0.35
"""Above this queue lag, decoding omits the loop filter."""
FAST_DECODING_SKIP_FRACTION = 0.1
"""It is also omitted above this fraction of skipped frames, since skipping holds the lag lower."""
_SKIP_FRACTION_ALPHA = 0.02
FAST_DECODING_HOLD_S = 10.0
"""The loop filter returns once the lag has stayed under `SKIP_LAG_S` this long."""
DISCARD_LAG_S = 2.0
"""Above this queue lag, packets are dropped undecoded, and video resumes at the next keyframe."""
_MAX_DECODER_DELAY_FRAMES = 4


class FrameRateLimiter:
    """Lowers the analyzed frame rate as the queue lag grows."""

    def __init__(self) -> None:
        self.skip_fraction = 0.0
        """A moving average of the frames that were not admitted."""
        self._previous_time_s = -math.inf
        self._last_admitted_s = -math.inf

    def admit_frame(self, time_s: float, lag_s: float) -> bool:
        """Return whether to analyze the frame at stream time `time_s`, given a queue `lag_s`."""
        next_time_s = time_s + (time_s - self._previous_time_s)
        self._previous_time_s = time_s
        max_interval_s = min(FRAME_INTERVAL_PER_LAG * lag_s, MAX_FRAME_INTERVAL_S)
        is_skipped = lag_s > SKIP_LAG_S and next_time_s - self._last_admitted_s <= max_interval_s
        self.skip_fraction += _SKIP_FRACTION_ALPHA * (is_skipped - self.skip_fraction)
        if not is_skipped:
            self._last_admitted_s = time_s
        return not is_skipped


class FrameAdmission:
    """Decodes one camera's packets, and drops packets or frames according to the queue lag."""

    def __init__(self, counters: CameraCounters) -> None:
        self.lag_s = 0.0
        self.is_shedding = False
        """Whether packets were dropped undecoded and no frame has been decoded since."""
        self._has_discontinuity = False
        """Whether the next admitted frame must be marked as the start of a new sequence."""
        self._counters = counters
        self._rate_limiter = FrameRateLimiter()
        self._frame_deficit = 0
        self._fast_decoding_until_s = -math.inf

    def admit_packet(self, packet: ReceivedPacket) -> Iterator[SourceFrame]:
        """Decode `packet`, unless it is too late, and yield the frames to analyze."""
        self.lag_s = time.monotonic() - packet.arrival_s
        if self.lag_s > DISCARD_LAG_S:
            self.shed_packet(packet)
            return
        skip_loop_filter = packet.arrival_s < self._fast_decoding_until_s
        is_overloaded = self._rate_limiter.skip_fraction > FAST_DECODING_SKIP_FRACTION
        if self.lag_s > (SKIP_LAG_S if skip_loop_filter or is_overloaded else FAST_DECODING_LAG_S):
            self._fast_decoding_until_s = packet.arrival_s + FAST_DECODING_HOLD_S
        frames = packet.decode(skip_loop_filter)
        self._counters.decoded += len(frames)
        self._count_undecoded(packet.has_frame - len(frames))
        for frame in frames:
            self.is_shedding = False
            if not frame.is_backlog and self._rate_limiter.admit_frame(frame.time_s, self.lag_s):
                frame.restarted |= self._has_discontinuity
                self._has_discontinuity = False
                yield frame
            else:
                self.skip_frame(frame)

    def mark_discontinuity(self) -> None:
        """Flag the next admitted frame as not continuing the previous one."""
        self._has_discontinuity = True

    def skip_frame(self, frame: SourceFrame) -> None:
        """Count a decoded `frame` as skipped, carrying its discontinuity flag forward."""
        self._has_discontinuity |= frame.restarted
        self._counters.skipped += 1

    def discard_packet(self, packet: ReceivedPacket) -> None:
        """Count a `packet` that the full queue rejected. Called on the reader thread."""
        self._counters.discarded += packet.has_frame
        self.is_shedding = True

    def shed_packet(self, packet: ReceivedPacket) -> None:
        """Count a queued `packet` that is dropped without decoding."""
        self._counters.skipped += packet.has_frame
        self.is_shedding = True

    def _count_undecoded(self, deficit: int) -> None:
        """Add `deficit`, packets minus decoded frames; beyond the decoder's delay, count a loss."""
        self._frame_deficit = max(self._frame_deficit + deficit, 0)
        if self._frame_deficit > _MAX_DECODER_DELAY_FRAMES:
            self._frame_deficit -= 1
            if self.is_shedding:
                self._counters.skipped += 1
            else:
                self._counters.undecodable += 1
