"""Routes that read and edit a camera's scene and alert settings, and tune them from an event."""

import asyncio
import copy
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from fastapi import APIRouter
from pydantic import Field

from streamd.daemon.api import DaemonApi
from streamd.daemon.cameras.live import LiveCamera, LiveFrame
from streamd.daemon.config.editing.analysis import (
    AnalysisEdit,
    EditResult,
    dump_editable_values,
    save_analysis_edit,
    validate_editable_values,
)
from streamd.daemon.storage.event_query import EventQuery
from streamd.daemon.web.routes.dependencies import AdminDep, CameraDep, DaemonDep
from streamd.daemon.web.schemas import ApiModel, StoredEvent, make_stored_event
from streamd.errors import InputError
from streamd.pipeline.detection.tuning import Suggestion, SuggestionType, suggest_changes
from streamd.pipeline.settings import SceneSettings, Subject

router = APIRouter(prefix="/api/cameras/{camera}", tags=["cameras"])

MAX_PLAUSIBLE_SPEED_M_PER_S = 12.0
"""No sprinter is faster, so a calibration that gives such a median speed is wrong."""
MAX_COMPARED_EVENTS = 20_000
MAX_LISTED_EVENTS = 50
_MIN_BODY_COUNT = 3


@dataclass(frozen=True, slots=True)
class SceneEditResult:
    saved: bool
    """False where there is no config file, or it cannot take the change."""
    yaml: str
    """The changed keys, to copy into the config."""


class SettingsUpdate(ApiModel, extra="forbid"):
    """A change to a camera's editable settings."""

    base: dict[str, Any]
    """The settings as they were read. Only the differences from them are saved."""
    values: dict[str, Any]
    renamed_zones: dict[str, str] = Field(default_factory=dict)
    """The new name of each renamed zone, by its name in `base`."""
    overwrite: bool = False
    """Save even what someone else has changed since `base`, instead of answering 409."""


class TuningOption(ApiModel):
    type: SuggestionType
    description: str
    values: dict[str, Any]
    """The camera's settings with the change, for `PATCH settings`."""
    lost_event_count: int
    """How many other stored events the change would have prevented."""
    lost_real_event_count: int
    """Those among them that are not marked as false alarms."""
    lost_events: list[StoredEvent]
    """Up to 50 of them: first those not marked as false alarms, newest first."""


class TuningOptions(ApiModel):
    base: dict[str, Any]
    """The camera's current settings."""
    compared_event_count: int
    options: list[TuningOption]


@router.get("/scene", name="read_scene")
async def get_scene(live_camera: CameraDep) -> SceneSettings:
    """The camera's zones, lines, masks, calibration and collectiveness settings."""
    # Copy the scene fields only: the object may be a subclass with further settings.
    return SceneSettings(
        **{key: getattr(live_camera.scene, key) for key in SceneSettings.model_fields}
    )


@router.patch("/scene", name="edit_scene")
async def edit_scene(
    live_camera: CameraDep, scene: dict[str, Any], daemon: DaemonDep
) -> SceneEditResult:
    """Replace the given keys, such as `zones`, in the config file. The others stay as they are."""
    base = _get_running_values(daemon, live_camera)
    result = await _save_edit(daemon, live_camera, AnalysisEdit(base, base | scene))
    return SceneEditResult(result.saved, result.yaml)


@router.get("/settings", name="read_settings")
async def get_settings(_: AdminDep, live_camera: CameraDep, daemon: DaemonDep) -> dict[str, Any]:
    """The camera's editable settings, under the config's keys, with their defaults."""
    return _get_running_values(daemon, live_camera)


@router.patch("/settings", name="edit_settings")
async def edit_settings(
    live_camera: CameraDep, update: SettingsUpdate, daemon: DaemonDep
) -> EditResult:
    """Merge a change into the config file. A conflict with another change is answered with 409."""
    return await _save_edit(daemon, live_camera, AnalysisEdit(**dict(update)))


@router.get("/events/{event_id}/tuning", name="list_tuning_options")
def list_tuning_options(
    _: AdminDep, live_camera: CameraDep, event_id: str, daemon: DaemonDep
) -> TuningOptions:
    """The changes that would each have prevented the event, and what else each would lose."""
    repository, name = daemon.store.events, live_camera.name
    event = repository.get(name, event_id).event
    stored_records = islice(repository.iter_events(EventQuery(cameras=[name])), MAX_COMPARED_EVENTS)
    records = {record.event.id: record for record in stored_records}
    settings = daemon.config.cameras[name].analysis
    base = dump_editable_values(settings)
    options = []
    for suggestion in suggest_changes(event, settings, [item.event for item in records.values()]):
        lost_events = [make_stored_event(records[other.id]) for other in suggestion.lost_events]
        lost_events.sort(key=lambda other: bool(other.false_alarm))
        options.append(
            TuningOption(
                type=suggestion.type,
                description=suggestion.description,
                values=_apply_suggestion(base, suggestion),
                lost_event_count=len(lost_events),
                lost_real_event_count=sum(not other.false_alarm for other in lost_events),
                lost_events=lost_events[:MAX_LISTED_EVENTS],
            )
        )
    compared_event_count = len(records.keys() - {event_id})
    return TuningOptions(base=base, compared_event_count=compared_event_count, options=options)


def _get_running_values(daemon: DaemonApi, live_camera: LiveCamera) -> dict[str, Any]:
    return dump_editable_values(daemon.config.cameras[live_camera.name].analysis)


async def _save_edit(daemon: DaemonApi, live_camera: LiveCamera, edit: AnalysisEdit) -> EditResult:
    name, live_frame = live_camera.name, await live_camera.wait_for_next_frame(None, max_width=0)
    result = await asyncio.to_thread(
        save_analysis_edit,
        daemon.options.config_file,
        name,
        daemon.config.cameras[name],
        edit,
        partial(_reject_implausible_calibration, live_camera, live_frame),
    )
    if result.saved:
        await daemon.reload_config()
    return result


def _reject_implausible_calibration(
    live_camera: LiveCamera, live_frame: LiveFrame, settings: SceneSettings
) -> None:
    """Raise InputError if a new calibration in `settings` gives people in view absurd speeds."""
    if settings.subject is Subject.ANY or settings.calibration == live_camera.scene.calibration:
        return
    if (homography := settings.fit_ground_homography()) is None:
        return
    bodies = live_frame.measurements.moving_bodies
    _, velocities = homography.motion_to_ground(bodies.image_positions, bodies.image_velocities)
    speeds = np.linalg.norm(velocities, axis=1)
    speeds = speeds[np.isfinite(speeds)]
    if len(speeds) >= _MIN_BODY_COUNT and np.median(speeds) > MAX_PLAUSIBLE_SPEED_M_PER_S:
        raise InputError(
            f"With this calibration, the people now in view move at {np.median(speeds):.0f} m/s. "
            "Check that each point's X and Y are in meters."
        )


def _apply_suggestion(base: dict[str, Any], suggestion: Suggestion) -> dict[str, Any]:
    values = copy.deepcopy(base)
    for (*parent_keys, key), value in suggestion.values.items():
        section = values
        for parent_key in parent_keys:
            section = section.setdefault(parent_key, {})
        section[key] = value
    return dump_editable_values(validate_editable_values(values))
