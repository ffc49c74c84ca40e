"""Routes for the collective map, as an image and as arrays."""

import io
import time
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Depends, Query, Response

from streamd.core.map_slice import MapSlice, create_empty_slice
from streamd.core.measurement import DEFAULT_ASPECT
from streamd.core.privacy import PrivacyMode
from streamd.daemon.cameras.live import LiveCamera
from streamd.daemon.storage.store import Store
from streamd.daemon.web.routes.dependencies import DaemonDep, ExecutorDep, StoredCameraDep
from streamd.daemon.web.routes.parameters import (
    PngResponse,
    UnixTime,
    ZipResponse,
    make_attachment_header,
)
from streamd.daemon.web.schemas import ApiModel
from streamd.errors import InputError
from streamd.video.maps.legend import Legend
from streamd.video.maps.render import make_map_legend, render_map_layer_png, render_map_png
from streamd.video.maps.views import MapView, compute_map_arrays
from streamd.video.overlay.privacy import apply_privacy_mode

router = APIRouter(prefix="/api/cameras/{camera}", tags=["map"])


class MapCoverage(ApiModel):
    """The interval that a map covers, in Unix seconds."""

    start_s: float
    end_s: float
    """A past range is widened to the boundaries of the stored slices."""
    watched_s: float
    """Seconds of the interval that were measured."""


class MapLegendResponse(MapCoverage):
    legend: Legend


class MapValues(MapCoverage):
    arrays: dict[str, list[list[float | None]]]
    """Rows from the top of the frame down; null in cells where nobody was measured."""


@dataclass(frozen=True)
class MapQuery:
    """The camera and time range of a map request. Hashable, so that it can key a cache."""

    store: Store
    camera_name: str
    camera: LiveCamera | None
    """None for a removed camera."""
    window_s: float
    start_s: float | None
    end_s: float | None

    def read_slice(self) -> MapSlice:
        """Read and merge the slices of the range. Blocks on the database."""
        maps, name, camera = self.store.maps, self.camera_name, self.camera
        current_slice = camera.get_partial_map_slice() if camera else None
        end_s = time.time() if self.end_s is None else self.end_s
        start_s = end_s - self.window_s if self.start_s is None else self.start_s
        if self.start_s is None and self.end_s is None:
            map_slice = maps.get_rolling_map(name, self.window_s, current_slice)
        else:
            map_slice = maps.get_map_between(name, start_s, end_s, current_slice)
        aspect = camera.latest_frame.measurements.aspect if camera else DEFAULT_ASPECT
        return map_slice or create_empty_slice(aspect, start_s, end_s)


async def _parse_map_query(
    camera_name: StoredCameraDep,
    daemon: DaemonDep,
    window: Annotated[
        float | None,
        Query(ge=1, le=3660 * 86_400, description="Seconds up to the end. Unset: the first window"),
    ] = None,
    start: UnixTime | None = None,
    end: Annotated[UnixTime | None, Query(description="Unset: now")] = None,
) -> MapQuery:
    if window is not None and start is not None:
        raise InputError(f"give window ({window:g}) or start ({start:.0f}), not both")
    window_s = window or daemon.store.maps.windows_s[0]
    return MapQuery(
        daemon.store, camera_name, daemon.cameras.get(camera_name), window_s, start, end
    )


MapQueryDep = Annotated[MapQuery, Depends(_parse_map_query)]


@router.get("/map.png", response_class=PngResponse, name="map_picture")
async def get_map_image(
    query: MapQueryDep,
    executor: ExecutorDep,
    view: MapView = MapView.ACCUMULATED,
    width: Annotated[int, Query(ge=160, le=1920)] = 960,
    bare: Annotated[bool, Query(description="Transparent, with no scene and no legend")] = False,
) -> Response:
    """The map as a PNG, cached for up to 5 s. Unvisited cells are not colored."""
    camera = query.camera
    privacy_mode = camera.privacy_mode if camera else PrivacyMode.NONE

    def render_png() -> bytes:
        map_slice = query.read_slice()
        if bare:
            return render_map_layer_png(map_slice, view, width)
        get_image = camera.latest_frame.get_color_image if camera else None
        background = apply_privacy_mode(get_image, width, map_slice.aspect, privacy_mode)
        return render_map_png(map_slice, view, background, width)

    return PngResponse(
        await executor.run_cached(("png", query, view, width, bare, privacy_mode), render_png)
    )


@router.get("/map/legend", name="map_key")
async def get_map_legend(
    query: MapQueryDep, executor: ExecutorDep, view: MapView = MapView.ACCUMULATED
) -> MapLegendResponse:
    """The colors and labels of `view`, and the interval that the map covers."""

    def build_legend() -> MapLegendResponse:
        map_slice = query.read_slice()
        return MapLegendResponse(
            **_get_coverage(map_slice), legend=make_map_legend(map_slice, view)
        )

    return await executor.run_cached(("legend", query, view), build_legend)


@router.get("/map.json", name="map_values")
def get_map_values(query: MapQueryDep) -> MapValues:
    """The map's arrays as JSON."""
    map_slice = query.read_slice()
    return MapValues(**_get_coverage(map_slice), arrays=compute_map_arrays(map_slice).to_json())


@router.get("/map.npz", response_class=ZipResponse, name="map_for_numpy")
def export_map_arrays(query: MapQueryDep) -> Response:
    """The arrays of `map.json`, with NaN for null."""
    map_slice = query.read_slice()
    file = io.BytesIO()
    np.savez_compressed(
        file,
        allow_pickle=False,
        **_get_coverage(map_slice),
        **compute_map_arrays(map_slice).to_dict(),
    )
    return ZipResponse(
        file.getvalue(), headers=make_attachment_header(f"{query.camera_name}-map.npz")
    )


def _get_coverage(map_slice: MapSlice) -> dict[str, float]:
    return {
        "start_s": map_slice.start_s,
        "end_s": map_slice.end_s,
        "watched_s": map_slice.measured_s,
    }
