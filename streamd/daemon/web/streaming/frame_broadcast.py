"""The broadcast of one camera's annotated frames, as JPEG and as VP8 video."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from streamd.core.arrays import Image
from streamd.daemon.cameras.live import LiveCamera, LiveFrame
from streamd.daemon.web.streaming.hub import BroadcastHub
from streamd.daemon.web.streaming.vp8 import VideoPacket, VideoSubscriber, Vp8Encoder
from streamd.video.overlay.draw import DEFAULT_LAYERS, Layer, draw_overlay
from streamd.video.overlay.encode import encode_jpeg
from streamd.video.overlay.privacy import apply_privacy_mode

JPEG_QUALITY = 75
MAX_LAG_S = 0.6
LAGGING_INTERVAL_S = 2.0
"""Render interval of a camera that lags by over `MAX_LAG_S`, so viewers do not get it suspended."""


class StreamSize(StrEnum):
    """Selects the maximum width and frame rate of a stream."""

    SMALL = "small"
    MEDIUM = "medium"
    LARGE = "large"


WIDTHS_PX = {StreamSize.SMALL: 320, StreamSize.MEDIUM: 640, StreamSize.LARGE: 960}
MAX_RATES_HZ = {StreamSize.SMALL: 4, StreamSize.MEDIUM: 12, StreamSize.LARGE: 30}


@dataclass(frozen=True, slots=True)
class RenderOptions:
    """The size and overlay layers of a stream. Subscribers with equal options share each frame."""

    size: StreamSize = StreamSize.LARGE
    layers: frozenset[Layer] = DEFAULT_LAYERS


JpegSubscriber = Callable[[bytes], None]


def render_frame(camera: LiveCamera, live_frame: LiveFrame, options: RenderOptions) -> Image:
    """Return `live_frame` as a BGR image, under the privacy mode of `camera`, with its overlay."""
    measurements = live_frame.measurements
    background = apply_privacy_mode(
        live_frame.get_color_image,
        WIDTHS_PX[options.size],
        measurements.aspect,
        camera.privacy_mode,
    )
    scene = camera.scene
    return draw_overlay(background, measurements, scene.zones, options.layers, lines=scene.lines)


async def broadcast_frames(
    hub: BroadcastHub,
    subscribers: set[JpegSubscriber | VideoSubscriber],
    camera: LiveCamera,
    options: RenderOptions,
) -> None:
    """Render each new frame of `camera` with `options` once, and send it to all `subscribers`."""
    encoder = Vp8Encoder()

    def render_and_encode(
        live_frame: LiveFrame, as_jpeg: bool, as_video: bool, force_keyframe: bool
    ) -> tuple[bytes, list[VideoPacket]]:
        image = render_frame(camera, live_frame, options)
        jpeg = encode_jpeg(image, JPEG_QUALITY) if as_jpeg else b""
        return jpeg, encoder.encode(image, force_keyframe) if as_video else []

    get_time = asyncio.get_running_loop().time
    interval_s = 1 / MAX_RATES_HZ[options.size]
    live_frame, due_s = None, get_time()
    while True:
        live_frame = await camera.wait_for_next_frame(live_frame, WIDTHS_PX[options.size])
        jpeg_subscribers = [
            subscriber for subscriber in subscribers if not isinstance(subscriber, VideoSubscriber)
        ]
        video_subscribers = [
            peer for peer in subscribers if isinstance(peer, VideoSubscriber) and peer.is_reading
        ]
        if live_frame.get_color_image is None or not (jpeg_subscribers or video_subscribers):
            continue
        is_lagging = time.time() - live_frame.received_s > MAX_LAG_S
        force_keyframe = any(peer.needs_keyframe for peer in video_subscribers)
        jpeg, packets = await hub.executor.run(
            render_and_encode,
            live_frame,
            bool(jpeg_subscribers),
            bool(video_subscribers),
            force_keyframe,
        )
        # Subscribers may have left, or changed their options, during rendering.
        for send_jpeg in jpeg_subscribers:
            if send_jpeg in subscribers:
                send_jpeg(jpeg)
        for peer in video_subscribers:
            for packet in packets if peer in subscribers else ():
                peer.put(packet)
        due_s = max(due_s + interval_s, get_time() - interval_s)
        if is_lagging:
            due_s = get_time() + LAGGING_INTERVAL_S
        if due_s > get_time():
            await asyncio.sleep(due_s - get_time())


def has_video_capacity(hub: BroadcastHub, camera: LiveCamera, options: RenderOptions) -> bool:
    """Return whether one more WebRTC peer for `camera` and `options` fits the limits.

    Peers are limited as well as encoders, since aiortc packetizes and encrypts per peer in Python.
    """
    peer_counts = {
        arguments: count
        for arguments, subscribers in hub.get_subscribers(broadcast_frames).items()
        if (count := sum(isinstance(subscriber, VideoSubscriber) for subscriber in subscribers))
    }
    limits = hub.settings.limits
    has_encoder = (camera, options) in peer_counts or len(peer_counts) < limits.video_encoders
    return has_encoder and sum(peer_counts.values()) < limits.video_viewers
