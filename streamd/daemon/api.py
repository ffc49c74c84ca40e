"""The interface between the daemon and its web layer."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from streamd.daemon.cameras.live import LiveCamera
from streamd.daemon.config.access import AccessSettings
from streamd.daemon.config.run_options import RunOptions
from streamd.daemon.config.schema import Config
from streamd.daemon.storage.store import Store


class DaemonApi(Protocol):
    """What the HTTP routes may ask of the daemon."""

    @property
    def cameras(self) -> Mapping[str, LiveCamera]:
        """The cameras that this daemon runs, by name."""

    @property
    def groups(self) -> Mapping[str, Sequence[str]]:
        """Camera names by group, for the whole config."""

    @property
    def own_groups(self) -> Sequence[str]:
        """The group given with `--group`, or else all groups."""

    @property
    def store(self) -> Store:
        """The daemon's data directory."""

    @property
    def options(self) -> RunOptions:
        """The command-line options."""

    @property
    def config(self) -> Config:
        """The config that was last applied."""

    @property
    def access(self) -> AccessSettings:
        """The access settings in effect. A reload changes only `tokens` and `cookie_key`."""

    @property
    def config_error(self) -> str | None:
        """Why the config file is not in effect as written, as a sentence without secrets."""

    def render_metrics(self) -> bytes:
        """Return the metrics in Prometheus' text format. Blocks briefly."""

    def is_healthy(self) -> bool:
        """Whether no camera's analysis is stuck. An offline or failed camera is not stuck."""

    def is_ready(self) -> bool:
        """Whether the kernels are compiled and the cameras have been started."""

    def is_quiet(self, camera: str) -> bool:
        """Whether quiet hours are suppressing some or all notifications of `camera`."""

    async def reload_config(self) -> None:
        """Load and apply the config file now. If it is refused, `config_error` says why."""
