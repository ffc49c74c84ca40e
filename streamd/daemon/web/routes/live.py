"""Routes for live data: the WebSockets, and the latest frame as a JPEG."""

from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Response, WebSocket

from streamd.daemon.web.routes.dependencies import (
    CameraDep,
    DaemonDep,
    ExecutorDep,
    GroupNameDep,
    HubDep,
)
from streamd.daemon.web.routes.parameters import JpegResponse
from streamd.daemon.web.streaming import json_broadcasts
from streamd.daemon.web.streaming.camera_session import CameraSession
from streamd.daemon.web.streaming.frame_broadcast import (
    WIDTHS_PX,
    RenderOptions,
    StreamSize,
    render_frame,
)
from streamd.daemon.web.streaming.wall_session import WallSession
from streamd.daemon.web.streaming.websocket_session import (
    CoalescingSendQueue,
    run_websocket_session,
)
from streamd.video.overlay.draw import DEFAULT_LAYERS, Layer
from streamd.video.overlay.encode import encode_jpeg

router = APIRouter(tags=["live"])
_LAYER_PATTERN = f"({'|'.join(Layer)})"


async def _parse_render_options(
    size: StreamSize = StreamSize.LARGE,
    layers: Annotated[
        str,
        Query(
            pattern=f"^({_LAYER_PATTERN}(,{_LAYER_PATTERN})*)?$", description="Separated by commas"
        ),
    ] = ",".join(sorted(DEFAULT_LAYERS)),
) -> RenderOptions:
    return RenderOptions(size, frozenset(Layer(name) for name in layers.split(",") if name))


RenderOptionsDep = Annotated[RenderOptions, Depends(_parse_render_options)]


@router.get("/api/cameras/{camera}/frame.jpg", response_class=JpegResponse, name="frame")
async def get_frame(
    live_camera: CameraDep, options: RenderOptionsDep, executor: ExecutorDep
) -> Response:
    """The newest frame with its overlay."""
    live_frame = await live_camera.wait_for_next_frame(None, WIDTHS_PX[options.size])
    if live_frame.get_color_image is None:
        raise HTTPException(409, f"Camera {live_camera.name} is offline.")
    return JpegResponse(
        await executor.run(lambda: encode_jpeg(render_frame(live_camera, live_frame, options)))
    )


@router.websocket("/api/cameras/{camera}/live")
async def stream_camera(
    socket: WebSocket,
    live_camera: CameraDep,
    options: RenderOptionsDep,
    daemon: DaemonDep,
    hub: HubDep,
    frames: bool = True,
) -> None:
    """Stream one camera's measurements, events and (if `frames`) JPEG frames; signal WebRTC."""
    await socket.accept()
    send_queue = CoalescingSendQueue()
    session = CameraSession(hub, live_camera, send_queue, options, frames)
    with (
        hub.reserve_viewer_slot(),
        hub.subscribe(send_queue, json_broadcasts.broadcast_camera_state, daemon, live_camera),
        hub.subscribe(send_queue, json_broadcasts.broadcast_events, live_camera),
    ):
        try:
            session.update_jpeg_subscription()
            await run_websocket_session(
                socket, send_queue, session.handle_message, live_camera.removed.wait
            )
        finally:
            await session.close()


@router.websocket("/api/groups/{group}/live")
async def stream_group(
    socket: WebSocket, name: GroupNameDep, daemon: DaemonDep, hub: HubDep
) -> None:
    """Stream a group's state, its recent events, and the wall tiles that the client requests."""
    await socket.accept()
    send_queue = CoalescingSendQueue()
    session = WallSession(hub, daemon, name, send_queue)
    with (
        hub.reserve_viewer_slot(),
        hub.subscribe(send_queue, json_broadcasts.broadcast_group_state, daemon, name),
        hub.subscribe(send_queue, json_broadcasts.broadcast_recent_events, daemon, name),
    ):
        try:
            await run_websocket_session(
                socket, send_queue, session.handle_message, session.track_config_changes
            )
        finally:
            session.close()
