"""The scene settings of one camera: zones, lines, masks, scale and collectiveness."""

from collections.abc import Collection
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from streamd.collective.validation import resolve_k_and_z
from streamd.core.homography import Homography
from streamd.core.points import SpeedUnit
from streamd.core.polygons import ImagePoint, Line, Polygon, SimplePolygon
from streamd.core.settings import FULL_FRAME_ZONE, ConfigPath, Name, Settings
from streamd.pipeline.counting.network import load_network
from streamd.pipeline.geometry.calibration import GroundHomography
from streamd.pipeline.geometry.ground_plane import (
    MIN_CAMERA_HEIGHT_M,
    GroundPlane,
    fit_calibrated_plane,
)

MAX_POLYGONS = 64
MAX_CONTROL_POINTS = 64

Meters = Annotated[float, Field(ge=-1e8, le=1e8)]


class Subject(StrEnum):
    """What a camera measures."""

    PEOPLE = "people"
    ANY = "any"


class PointPair(Settings):
    picture: ImagePoint
    """A control point on the floor, as fractions of image width and height from the top left."""
    ground: tuple[Meters, Meters]
    """The same point in meters, from any origin."""


class CollectivenessSettings(Settings):
    k: int = Field(default=20, ge=1, le=200)
    """K, the number of neighbors of each point."""
    z: float | None = Field(default=None, gt=0)
    """The weight of each further step of a path; under 1/k. Unset: 0.5/k."""
    alpha: float = Field(default=0.6, gt=0, le=1)
    """α, the threshold of Collective Merging."""
    signed: bool = False
    """Keep negative correlations, as the authors' program does."""
    min_cluster: int | None = Field(default=None, ge=1)
    """The minimum cluster size. Unset: 4 people in video, 10 individuals in trajectories."""

    @model_validator(mode="after")
    def _validate_convergence(self) -> Self:
        resolve_k_and_z(self.k + 1, self.k, self.effective_z)
        return self

    @property
    def effective_z(self) -> float:
        """`z`, or its default for `k`."""
        return 0.5 / self.k if self.z is None else self.z


class SceneSettings(Settings):
    subject: Subject = Subject.PEOPLE
    """`people` counts people and ignores other motion. `any` measures all motion: fish, traffic."""
    zones: dict[Name, SimplePolygon] = Field(default_factory=dict, max_length=MAX_POLYGONS)
    """Named polygons, in fractions of the image, each measured on its own."""
    zone_areas: dict[Name, Annotated[float, Field(gt=0, le=1e8)]] = Field(default_factory=dict)
    """The floor area of zones in m², by name. It sets their density without a calibration."""
    lines: dict[Name, Line] = Field(default_factory=dict, max_length=MAX_POLYGONS)
    """Named counting lines of two points. `forward` is from left to right, seen along the line."""
    masks: tuple[Polygon, ...] = Field(default=(), max_length=MAX_POLYGONS)
    """Polygons in which nothing is measured, such as a screen, a road or trees."""
    calibration: tuple[PointPair, ...] = Field(default=(), max_length=MAX_CONTROL_POINTS)
    """Four or more control points, in the image and on the ground. Speeds are then in m/s."""
    camera_height: float | None = Field(default=None, ge=MIN_CAMERA_HEIGHT_M, le=1e4)
    """The lens's height above the floor in meters. Unset: derived from `calibration`."""
    counting_model: ConfigPath | None = None
    """An ONNX file that replaces the built-in counting network."""
    collectiveness: CollectivenessSettings = CollectivenessSettings()
    """The parameters of Φ and of the clusters."""

    @field_validator("zones")
    @classmethod
    def _reject_reserved_zone_name(cls, zones: dict[str, Polygon]) -> dict[str, Polygon]:
        if FULL_FRAME_ZONE in zones:
            raise ValueError(
                f'the zone "{FULL_FRAME_ZONE}" is always the full frame: choose another name'
            )
        return zones

    @field_validator("zone_areas")
    @classmethod
    def _check_area_zones(cls, areas: dict[str, float], info: ValidationInfo) -> dict[str, float]:
        require_known_zones(areas, info)
        return areas

    @field_validator("counting_model")
    @classmethod
    def _validate_counting_model(cls, path: Path | None) -> Path | None:
        if path is not None:
            load_network(path)
        return path

    @field_validator("calibration")
    @classmethod
    def _validate_calibration(cls, pairs: tuple[PointPair, ...]) -> tuple[PointPair, ...]:
        _fit_homography(pairs)
        return pairs

    @property
    def zone_names(self) -> tuple[str, ...]:
        """The full-frame zone, then the named zones."""
        return (FULL_FRAME_ZONE, *self.zones)

    @property
    def speed_unit(self) -> SpeedUnit:
        """The unit of speeds measured from video."""
        return SpeedUnit.METERS if self.calibration else SpeedUnit.BODY_WIDTHS

    def fit_ground_homography(self) -> GroundHomography | None:
        """Fit the homography to `calibration`, or return None without one. Not cached."""
        return _fit_homography(self.calibration)

    def fit_body_homography(self, aspect: float) -> Homography | None:
        """Like `fit_ground_homography`, for points on bodies in an image of this `aspect`."""
        plane = self.fit_ground_plane(aspect)
        return plane.bodies if plane else None

    def fit_ground_plane(self, aspect: float) -> GroundPlane | None:
        """Return the calibrated planes for an image of this `aspect`, or None. Not cached."""
        floor = self.fit_ground_homography()
        if floor is None:
            return None
        if self.subject is Subject.ANY:
            return GroundPlane(floor, floor, floor)
        return fit_calibrated_plane(floor, aspect, self.camera_height)

    def list_zone_areas(self) -> list[float | None]:
        """Return the given area in m², or None, of each of `zone_names`."""
        return [self.zone_areas.get(name) for name in self.zone_names]


def require_known_zones(names: Collection[str], info: ValidationInfo) -> None:
    """Raise ValueError unless each of `names` is a zone of the settings being validated."""
    zone_names = [FULL_FRAME_ZONE, *info.data.get("zones", names)]
    for name in names:
        if name not in zone_names:
            raise ValueError(f"there is no zone {name!r}; the camera has {', '.join(zone_names)}")


def _fit_homography(pairs: tuple[PointPair, ...]) -> GroundHomography | None:
    if not pairs:
        return None
    return GroundHomography([pair.picture for pair in pairs], [pair.ground for pair in pairs])
