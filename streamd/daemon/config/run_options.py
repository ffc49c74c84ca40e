"""The options of `streamd run`, and how they override the config file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel, ValidationError

from streamd.core.validation import format_validation_error
from streamd.daemon.config.access import AccessSettings
from streamd.daemon.config.loader import load_config
from streamd.daemon.config.schema import DEFAULT_GROUP, CameraConfig, Config
from streamd.errors import InputError


@dataclass(frozen=True)
class RunOptions:
    """The command-line options of one daemon."""

    config_file: Path | None = None
    sources: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Sources from the command line, by camera name."""
    listen: str | None = None
    data_dir: Path | None = None
    group: str | None = None
    workers: int = 0
    """The most worker processes; 0 for one per available core."""

    def load_config(self) -> Config:
        """Read `config_file`, if there is one, and apply `sources` and `listen` to it."""
        config = load_config(self.config_file) if self.config_file else Config.model_validate({})
        cameras = dict(config.cameras)
        for name, source in self.sources.items():
            if name in cameras:
                raise InputError(f"the config already has a camera {name!r}")
            group = self.group or DEFAULT_GROUP
            cameras[name] = _validate_option(
                CameraConfig, name, source=source, group=group, decoder=config.decoder
            )
        listen = self.listen or config.access.listen
        listen = _validate_option(AccessSettings, "--listen", listen=listen).listen
        access = config.access.model_copy(update={"listen": listen})
        overrides = {"access": access} | ({"cameras": cameras} if self.sources else {})
        return config.model_copy(update=overrides)

    def select_cameras(self, config: Config) -> dict[str, CameraConfig]:
        """Return the cameras of `config` that are in `group`, or all if `group` is None."""
        cameras = config.cameras.items()
        return {name: camera for name, camera in cameras if self.group in (None, camera.group)}

    def explain_empty_selection(self, config: Config) -> str:
        """Return the error message for a `config` from which `select_cameras` returns nothing."""
        if config.cameras:
            groups = ", ".join(config.groups)
            return f"no camera is in group {self.group!r}; the groups are {groups}"
        return "there is no camera: list them under `cameras`"

    def get_data_directory(self, config: Config) -> Path:
        """Return `data_dir`, or else the directory in `config`, with a subdirectory per group."""
        return self.data_dir or config.data.data_directory / (self.group or "")


def assign_camera_names(sources: Sequence[str]) -> dict[str, str]:
    """Name `sources` camera-1, camera-2 and so on, because any part of a URL may be secret."""
    return {f"camera-{number}": source for number, source in enumerate(sources, 1)}


def _validate_option[Model: BaseModel](model: type[Model], label: str, **values: str) -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise InputError(f"{label}: {format_validation_error(error.errors()[0])}") from None
