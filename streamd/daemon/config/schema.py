"""The config file's schema, composed of each package's own settings."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, SecretStr, ValidationInfo, field_validator

from streamd.core.privacy import PrivacyMode
from streamd.core.settings import ConfigPath, Name, Settings
from streamd.daemon.config.access import AccessSettings
from streamd.daemon.config.composite import CompositeSettings
from streamd.daemon.config.document import KeyPath
from streamd.daemon.config.source import DecoderName, SourceSettings
from streamd.daemon.notifications.settings import NotifySettings
from streamd.daemon.storage.settings import StoreSettings
from streamd.pipeline.analysis_settings import AnalysisSettings

DEFAULT_GROUP = "default"


class CameraConfig(CompositeSettings):
    """One entry of `cameras`. Only `source` holds credentials."""

    COMPONENTS = ("source", "analysis")

    source: SourceSettings
    analysis: AnalysisSettings
    group: Name = DEFAULT_GROUP
    """Which daemon runs the camera: the one started with this `--group`, or with none."""
    priority: int = 0
    """Under CPU overload, a worker suspends its cameras with the lowest priority first."""
    renamed_from: Name | None = None
    """The camera's previous name. It takes over the events, history and maps stored under it."""


def _expand_source_shorthand(camera: object) -> object:
    return {"source": camera} if isinstance(camera, str) else camera


class DataSettings(Settings):
    """The location of the data directory."""

    data_dir: ConfigPath | None = None
    """The directory for events, history and clips. Unset: `~/.local/share/streamd`."""

    @property
    def data_directory(self) -> Path:
        """`data_dir`, or its default under `XDG_DATA_HOME`."""
        data_home = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
        return self.data_dir or data_home / "streamd"


class Config(CompositeSettings):
    """The whole config file."""

    COMPONENTS = ("access", "data", "storage", "notifications")

    access: AccessSettings
    data: DataSettings
    storage: StoreSettings
    notifications: NotifySettings
    decoder: DecoderName = "cpu"
    """What decodes video: `cpu`, `cuda` (NVIDIA) or `qsv` (Intel). A camera may override it."""
    cameras: dict[Name, Annotated[CameraConfig, BeforeValidator(_expand_source_shorthand)]] = Field(
        default_factory=dict
    )
    """Cameras by name. `NAME: SOURCE` is short for `NAME: {source: SOURCE}`."""

    @field_validator("cameras")
    @classmethod
    def _apply_default_decoder(
        cls, cameras: dict[str, CameraConfig], info: ValidationInfo
    ) -> dict[str, CameraConfig]:
        for name, camera in cameras.items():
            if "decoder" not in camera.source.model_fields_set:
                source = camera.source.model_copy(update={"decoder": info.data.get("decoder")})
                cameras[name] = camera.model_copy(update={"source": source})
        return cameras

    @property
    def is_missing_cameras(self) -> bool:
        """Whether there is neither a camera nor an explicit `cameras: {}`, as in a cut-off file."""
        return "cameras" not in self.model_fields_set

    @property
    def renamed_cameras(self) -> dict[str, str]:
        """The current name of each renamed camera, by its previous name."""
        cameras = self.cameras.items()
        return {camera.renamed_from: name for name, camera in cameras if camera.renamed_from}

    @property
    def groups(self) -> dict[str, list[str]]:
        """Camera names by group."""
        groups: dict[str, list[str]] = {}
        for name, camera in self.cameras.items():
            groups.setdefault(camera.group, []).append(name)
        return groups

    @property
    def privacy_modes(self) -> dict[str, PrivacyMode]:
        """Privacy modes by camera name."""
        return {name: camera.analysis.pictures for name, camera in self.cameras.items()}

    def collect_secrets(self) -> set[str]:
        """Return every string that must be masked in the log."""
        sources = [camera.source for camera in self.cameras.values()]
        source_secrets = {secret for source in sources for secret in source.source_secrets}
        redacted_sources = {source.redacted_source for source in sources}
        return (source_secrets | set(_iter_secret_values(self))) - redacted_sources

    def find_dangling_references(self) -> Iterator[tuple[KeyPath, str]]:
        """Yield the key path and a message for each filter on a nonexistent camera or zone.

        Such a filter would silently match nothing. An ambiguous `renamed_from` is yielded too.
        """
        cameras, renamed_cameras = self.cameras, self.renamed_cameras
        for name, camera in cameras.items():
            if previous_name := camera.renamed_from:
                path = ("cameras", name, "renamed_from")
                if previous_name in cameras:
                    yield path, f"there is still a camera {previous_name!r}; remove this key"
                elif (other_name := renamed_cameras[previous_name]) != name:
                    yield path, f"camera {other_name!r} is also renamed from {previous_name!r}"
        zones = {zone for camera in cameras.values() for zone in camera.analysis.zone_names}
        references: list[tuple[KeyPath, Iterable[str], Iterable[str], str]] = []
        for index, receiver in enumerate(self.notifications.notify):
            references.append((("notify", index, "cameras"), receiver.cameras, cameras, "camera"))
            references.append((("notify", index, "zones"), receiver.zones, zones, "zone"))
        for index, hours in enumerate(self.notifications.quiet_hours):
            references.append((("quiet_hours", index, "cameras"), hours.cameras, cameras, "camera"))
        for key_path, names, existing_names, noun in references:
            for name in sorted(set(names).difference(existing_names)):
                yield key_path, f"there is no {noun} {name!r}"


def _iter_secret_values(value: Any) -> Iterator[str]:
    if isinstance(value, SecretStr):
        yield value.get_secret_value()
    elif isinstance(value, BaseModel):
        yield from _iter_secret_values(dict(value))
    elif isinstance(value, dict | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iter_secret_values(item)
