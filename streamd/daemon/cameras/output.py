"""Holds one camera's results in its worker, until a report or a viewer takes them."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import replace

import numpy as np

from streamd.core.arrays import Image
from streamd.core.measurement import NO_MOVING_BODIES, FrameMeasurements
from streamd.daemon.cameras.live import LiveFrame

type RenderedFrame = tuple[LiveFrame, Image | None]
"""A frame whose `get_color_image` is None, and its image if it has one."""

_NO_MEMBERSHIP = np.empty((0, 0), bool)


class CameraOutput:
    """The latest frame, and the measurements that the main process does not have yet.

    Not thread-safe. Images are converted on `image_executor`, so that no viewer slows a camera.
    """

    def __init__(self, initial_frame: LiveFrame, image_executor: Executor) -> None:
        self.latest_frame = initial_frame
        self._image_executor = image_executor
        self._history: list[FrameMeasurements] = []
        self._waiters: list[Callable[[], object]] = []

    def publish_frame(self, frame: LiveFrame) -> None:
        """Make `frame` the latest, and pass it to the viewers that wait for one."""
        self.latest_frame = frame
        self._history.append(frame.measurements)
        while self._waiters:
            self._waiters.pop()()

    def drain_history(self) -> list[FrameMeasurements]:
        """Return the measurements published since the previous call, without moving bodies."""
        history, self._history = self._history, []
        return list(map(_remove_bodies, history))

    def summarize_latest_frame(self) -> LiveFrame:
        """Return the latest frame without its image and its moving bodies."""
        frame = self.latest_frame
        return replace(frame, measurements=_remove_bodies(frame.measurements), get_color_image=None)

    def request_frame(self, previous_s: float | None, max_width: int) -> Future[RenderedFrame]:
        """Return a future of the latest frame, once its `received_s` is not `previous_s`.

        The image is at most `max_width` pixels wide, and is omitted if that is 0.
        """
        future: Future[RenderedFrame] = Future()

        def render_frame(frame: LiveFrame) -> None:
            try:
                get_image = frame.get_color_image
                image = get_image(max_width) if get_image and max_width else None
            except Exception as error:  # noqa: BLE001 - The future's owner logs it.
                future.set_exception(error)
            else:
                future.set_result((replace(frame, get_color_image=None), image))

        def submit_latest_frame() -> None:
            self._image_executor.submit(render_frame, self.latest_frame)

        if self.latest_frame.received_s == previous_s:
            self._waiters.append(submit_latest_frame)
        else:
            submit_latest_frame()
        return future


def _remove_bodies(measurements: FrameMeasurements) -> FrameMeasurements:
    return replace(
        measurements,
        moving_bodies=NO_MOVING_BODIES,
        zone_membership=_NO_MEMBERSHIP,
        density_map=None,
    )
