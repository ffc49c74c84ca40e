"""Routes that add, change, test and remove cameras and receivers. All need the admin role."""

import asyncio
import base64
import threading
from collections.abc import Callable

from fastapi import APIRouter, HTTPException
from pydantic import SecretStr

from streamd.core.privacy import PrivacyMode
from streamd.core.settings import FULL_FRAME_ZONE
from streamd.daemon.api import DaemonApi
from streamd.daemon.cameras.probe import probe_source
from streamd.daemon.config.editing import cameras, receivers
from streamd.daemon.config.editing.cameras import Connection
from streamd.daemon.config.editing.errors import NotWritableError
from streamd.daemon.config.editing.receivers import ReceiverOptions, ReceiverTarget
from streamd.daemon.config.editing.transaction import ConfigDraft, edit_config, require_writable
from streamd.daemon.notifications.test_message import send_test_message
from streamd.daemon.web.routes.dependencies import AdminDep, CameraDep, DaemonDep, GroupNameDep
from streamd.daemon.web.schemas import ApiModel
from streamd.video.overlay.encode import encode_jpeg
from streamd.video.overlay.privacy import apply_privacy_mode

router = APIRouter(prefix="/api", tags=["setup"])

MAX_CONCURRENT_PROBES = 2
PROBE_DURATION_S = 2.0
_probe_slots = threading.BoundedSemaphore(MAX_CONCURRENT_PROBES)


class ConnectionRequest(ApiModel, extra="forbid"):
    connection: Connection
    password: SecretStr | None = None
    """Unset: the stored one is kept, provided that the scheme and the host stay the same."""


class ConnectionUpdate(ConnectionRequest):
    base: Connection
    """The connection as it was read."""


class ProbeResponse(ApiModel):
    summary: str
    warnings: list[str]
    preview: str
    """A JPEG in base64, which obeys the camera's `pictures`."""


class ReceiverRequest(ApiModel, extra="forbid"):
    options: ReceiverOptions
    target: ReceiverTarget


class ReceiverUpdate(ApiModel, extra="forbid"):
    base: ReceiverOptions
    """The options as they were read."""
    options: ReceiverOptions
    target: ReceiverTarget | None = None
    """Unset: the stored URL, token and secret are kept."""


class ReceiverListing(ApiModel):
    options: ReceiverOptions
    transport: str
    address: str
    """The scheme and, unless it may be a secret, the host."""


class SetupState(ApiModel):
    read_only_reason: str | None
    """Why cameras and receivers cannot be changed through the API."""
    receivers: list[ReceiverListing]
    zones: list[str]
    """The zone names of all cameras in the config, which a receiver can filter by."""


class DeliveryTestResult(ApiModel):
    error: str | None
    """Null if the message was delivered."""


@router.get("/groups/{group}/setup", name="read_setup")
def get_setup(_: AdminDep, _group: GroupNameDep, daemon: DaemonDep) -> SetupState:
    """The receivers, without their secrets, and whether the config file is writable."""
    try:
        require_writable(daemon.options.config_file)
        read_only_reason = None
    except NotWritableError as error:
        read_only_reason = str(error)
    listings = [
        ReceiverListing(
            options=receivers.describe_receiver(name, receiver),
            transport=receiver.transport,
            address=receivers.describe_target(receiver),
        )
        for name, receiver in daemon.config.notifications.receivers.items()
    ]
    zones = {zone for camera in daemon.config.cameras.values() for zone in camera.analysis.zones}
    return SetupState(
        read_only_reason=read_only_reason,
        receivers=listings,
        zones=[FULL_FRAME_ZONE, *sorted(zones)],
    )


@router.post("/groups/{group}/probe", name="probe_new_camera")
def probe_new_camera(
    _group: GroupNameDep, request: ConnectionRequest, daemon: DaemonDep
) -> ProbeResponse:
    """Connect once to a camera that is not in the config. Nothing is saved."""
    return _probe_connection(daemon, request, None)


@router.post("/cameras/{camera}/probe", name="probe_camera")
def probe_camera(
    live_camera: CameraDep, request: ConnectionRequest, daemon: DaemonDep
) -> ProbeResponse:
    """Connect once to the camera with a changed address or login. Nothing is saved."""
    return _probe_connection(daemon, request, live_camera.name)


@router.post("/groups/{group}/cameras", name="add_camera", status_code=204)
async def add_camera(group: GroupNameDep, request: ConnectionRequest, daemon: DaemonDep) -> None:
    """Add a camera to the group in the config file."""
    _reject_command_line_name(daemon, request.connection.name)
    await _save_edit(
        daemon, lambda draft: cameras.add_camera(draft, request.connection, request.password, group)
    )


@router.get("/cameras/{camera}/connection", name="read_connection")
async def get_connection(_: AdminDep, live_camera: CameraDep, daemon: DaemonDep) -> Connection:
    """The camera's name and address, without any secret."""
    name = live_camera.name
    return cameras.describe_connection(name, daemon.config.cameras[name].source)


@router.put("/cameras/{camera}/connection", name="edit_connection", status_code=204)
async def edit_connection(
    live_camera: CameraDep, update: ConnectionUpdate, daemon: DaemonDep
) -> None:
    """Change the camera's name, address or login. A renamed camera keeps its records."""
    _reject_command_line_name(daemon, update.connection.name)
    await _save_edit(
        daemon,
        lambda draft: cameras.change_camera(
            draft, live_camera.name, update.base, update.connection, update.password
        ),
    )


@router.delete("/cameras/{camera}/connection", name="remove_camera", status_code=204)
async def remove_camera(live_camera: CameraDep, daemon: DaemonDep) -> None:
    """Remove the camera from the config file. Its events and history stay readable."""
    await _save_edit(daemon, lambda draft: cameras.remove_camera(draft, live_camera.name))


@router.post("/groups/{group}/receivers", name="add_receiver", status_code=204)
async def add_receiver(_group: GroupNameDep, request: ReceiverRequest, daemon: DaemonDep) -> None:
    """Add a receiver to the config file. It serves every group."""
    await _save_edit(
        daemon, lambda draft: receivers.add_receiver(draft, request.options, request.target)
    )


@router.put("/groups/{group}/receivers/{receiver}", name="edit_receiver", status_code=204)
async def edit_receiver(
    _group: GroupNameDep, receiver: str, update: ReceiverUpdate, daemon: DaemonDep
) -> None:
    """Change a receiver in the config file."""
    base = update.base.model_copy(update={"name": receiver})
    await _save_edit(
        daemon, lambda draft: receivers.change_receiver(draft, base, update.options, update.target)
    )


@router.delete("/groups/{group}/receivers/{receiver}", name="remove_receiver", status_code=204)
async def remove_receiver(_group: GroupNameDep, receiver: str, daemon: DaemonDep) -> None:
    """Remove a receiver from the config file."""
    await _save_edit(daemon, lambda draft: receivers.remove_receiver(draft, receiver))


@router.post("/groups/{group}/receivers/{receiver}/test", name="test_receiver")
async def send_test_notification(
    _group: GroupNameDep, receiver: str, daemon: DaemonDep
) -> DeliveryTestResult:
    """Send a test message to a receiver in the config."""
    settings = daemon.config.notifications.receivers.get(receiver)
    if settings is None:
        raise HTTPException(404, f"There is no receiver {receiver}.")
    error = await send_test_message(receiver, settings, daemon.access.base_url)
    return DeliveryTestResult(error=str(error) if error else None)


async def _save_edit(daemon: DaemonApi, edit: Callable[[ConfigDraft], None]) -> None:
    await asyncio.to_thread(edit_config, daemon.options.config_file, edit)
    await daemon.reload_config()


def _reject_command_line_name(daemon: DaemonApi, name: str) -> None:
    if name in daemon.options.sources:
        raise NotWritableError(f"The camera {name} is given on the command line.")


def _probe_connection(
    daemon: DaemonApi, request: ConnectionRequest, camera_name: str | None
) -> ProbeResponse:
    # A read-only config also keeps an admin token from directing the daemon to other hosts.
    require_writable(daemon.options.config_file)
    camera = daemon.config.cameras[camera_name] if camera_name else None
    stored_source = camera.source if camera else None
    source = cameras.resolve_source(request.connection, request.password, stored_source)
    if not _probe_slots.acquire(blocking=False):
        raise HTTPException(429, "Other connection tests are running. Try again in a moment.")
    try:
        result = probe_source(source, PROBE_DURATION_S)
    finally:
        _probe_slots.release()
    height, width = result.preview.shape[:2]
    privacy_mode = camera.analysis.pictures if camera else PrivacyMode.CLEAR
    preview = apply_privacy_mode(lambda _: result.preview, width, width / height, privacy_mode)
    return ProbeResponse(
        summary=result.summary,
        warnings=list(result.warnings),
        preview=base64.b64encode(encode_jpeg(preview)).decode(),
    )
