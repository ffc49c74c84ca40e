"""A camera as the main process sees it, while a worker process runs it."""

import asyncio
import time
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from typing import cast

from streamd.core.arrays import Image
from streamd.core.map_slice import MapSlice
from streamd.daemon.cameras.counters import CameraCounters
from streamd.daemon.cameras.lifecycle import CameraStatus
from streamd.daemon.cameras.live import STALE_AFTER_S, LiveCamera, LiveFrame, make_offline_frame
from streamd.daemon.cameras.messages import CameraReport
from streamd.daemon.cameras.output import RenderedFrame
from streamd.daemon.config.schema import CameraConfig
from streamd.daemon.workers.channel import Channel, ChannelError
from streamd.daemon.workers.worker import REPORT_INTERVAL_S, Worker
from streamd.video.overlay.privacy import make_blank_image


class CameraProxy(LiveCamera):
    """Holds a camera's latest report, and fetches images and the partial map on demand."""

    def __init__(self, name: str, config: CameraConfig) -> None:
        scene = config.analysis
        super().__init__(name, config.group, scene, scene.pictures, make_offline_frame(scene))
        self.config = config
        self.counters = CameraCounters()
        self.status = CameraStatus(last_heartbeat_s=time.monotonic())
        self.channel: Channel[Worker] | None = None
        """The channel to its worker; None until it is first assigned to one."""

    @property
    def priority(self) -> int:
        return self.config.priority

    @property
    def is_suspended(self) -> bool:
        return self.status.is_suspended

    def reset_heartbeat(self) -> None:
        """Start the heartbeat timeout now, because the camera is about to be started."""
        self.status = CameraStatus(last_heartbeat_s=time.monotonic())

    def configure(self, config: CameraConfig) -> None:
        """Apply a reloaded `config`, here and in the worker."""
        self.config, self.group = config, config.group
        self.scene, self.privacy_mode = config.analysis, config.analysis.pictures
        if self.channel:
            self.channel.send(Worker.configure_camera, self.name, config)

    def is_armed(self, zone: str) -> bool:
        """Whether a change in `zone` would raise an event now."""
        return self.status.is_measuring and zone in self.armed_zones

    def apply_report(self, report: CameraReport) -> None:
        """Show the state in `report`."""
        get_color_image = self._fetch_latest_image if report.has_image else None
        self.latest_frame = replace(report.latest_frame, get_color_image=get_color_image)
        self.status, self.counters = report.status, report.counters
        self.armed_zones = report.armed_zones

    def report_crash(self, cause: str) -> None:
        """Show the camera as offline because of `cause`, until another worker reports on it."""
        self.status = CameraStatus(last_heartbeat_s=self.status.last_heartbeat_s)
        self.latest_frame = make_offline_frame(self.scene, cause)
        self.armed_zones = frozenset()
        self.counters.failures += 1

    async def wait_for_next_frame(
        self, previous_frame: LiveFrame | None, max_width: int
    ) -> LiveFrame:
        previous_s = previous_frame.received_s if previous_frame else None
        with suppress(ChannelError, TimeoutError):
            request = asyncio.wrap_future(self._request_frame(previous_s, max_width))
            if reply := await asyncio.wait_for(request, STALE_AFTER_S):
                frame, image = reply
                return frame if image is None else replace(frame, get_color_image=lambda _: image)
        await asyncio.sleep(REPORT_INTERVAL_S)
        return replace(self.latest_frame, get_color_image=None)

    def get_partial_map_slice(self) -> MapSlice | None:
        with suppress(ChannelError, TimeoutError):
            request = self._get_channel().request(Worker.copy_partial_map_slice, self.name)
            return request.result(STALE_AFTER_S)
        return None

    def _fetch_latest_image(self, max_width: int) -> Image:
        with suppress(ChannelError, TimeoutError):
            reply = self._request_frame(None, max_width).result(STALE_AFTER_S)
            if reply and reply[1] is not None:
                return reply[1]
        return make_blank_image(max_width, self.latest_frame.measurements.aspect)

    def _request_frame(
        self, previous_s: float | None, max_width: int
    ) -> Future[RenderedFrame | None]:
        request = self._get_channel().request(
            Worker.request_frame, self.name, previous_s, max_width
        )
        return cast(Future[RenderedFrame | None], request)

    def _get_channel(self) -> Channel[Worker]:
        if self.channel is None:
            raise ChannelError(f"camera {self.name} has no worker yet")
        return self.channel
