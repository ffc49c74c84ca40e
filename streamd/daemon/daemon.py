"""Connects the cameras, the store and the notifier, and applies config reloads to them."""

import asyncio
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from streamd.core.masking import mask_secrets
from streamd.core.measurement import FrameMeasurements
from streamd.daemon import systemd
from streamd.daemon.cameras.live import LiveCamera
from streamd.daemon.config.run_options import RunOptions
from streamd.daemon.config.schema import DEFAULT_GROUP, Config
from streamd.daemon.config.watcher import ConfigWatcher
from streamd.daemon.heap import trim_heap_periodically
from streamd.daemon.logs import MaskingFormatter
from streamd.daemon.metrics import MetricSources, render_metrics
from streamd.daemon.notifications.notifier import Notifier
from streamd.daemon.storage.store import Store
from streamd.daemon.warm_up import warm_up
from streamd.daemon.workers.fork_server import ForkServer
from streamd.daemon.workers.manager import CameraManager
from streamd.errors import InputError

logger = logging.getLogger(__name__)

_RELOADABLE_ACCESS_KEYS = ("tokens", "cookie_key")


def _get_startup_settings(config: Config) -> dict[str, Any]:
    """Return the values, by config key, that take effect only when the daemon starts."""
    settings = dict(config.access) | dict(config.data)
    return {key: value for key, value in settings.items() if key not in _RELOADABLE_ACCESS_KEYS}


class Daemon:
    """The running daemon. It implements `DaemonApi`, which documents the members that it serves."""

    def __init__(
        self,
        options: RunOptions,
        config: Config,
        store: Store,
        watcher: ConfigWatcher,
        formatter: MaskingFormatter,
        fork_server: ForkServer,
    ) -> None:
        self.store = store
        self.options, self._watcher, self._formatter = options, watcher, formatter
        self.config = config
        self._startup_settings = _get_startup_settings(config)
        self._base_url = config.access.base_url
        self.config_error: str | None = None
        self.access = config.access
        self._config_lock = asyncio.Lock()
        self._notifier = Notifier(
            store,
            config.notifications,
            self._base_url,
            self._is_measuring,
            get_measurements=self._get_measurements,
            group=options.group,
        )
        self._camera_manager = CameraManager(store, self._notifier, fork_server, options.workers)
        self.cameras: Mapping[str, LiveCamera] = {}

    @property
    def groups(self) -> Mapping[str, Sequence[str]]:
        return {group: [] for group in self.own_groups} | self.config.groups

    @property
    def own_groups(self) -> Sequence[str]:
        group = self.options.group
        return [group] if group else list(self.config.groups) or [DEFAULT_GROUP]

    def render_metrics(self) -> bytes:
        self._camera_manager.refresh_reports()
        return render_metrics(self._get_metric_sources())

    def is_healthy(self) -> bool:
        return self._camera_manager.is_healthy()

    def is_ready(self) -> bool:
        return self._camera_manager.is_started

    def is_quiet(self, camera: str) -> bool:
        return self._notifier.is_quiet(camera)

    async def create_cameras(self) -> None:
        """Create the cameras unconnected, so that the page and the metrics list them at once."""
        await self._apply_config(self.config)

    async def start_cameras(self) -> None:
        """Connect the cameras. The kernels must have been compiled."""
        await self._camera_manager.start()

    async def run(self, url: str, on_ready: Callable[[str], None]) -> None:
        """Start what has not started, call `on_ready` with `url`, and run until cancelled."""
        self._base_url = self.config.access.public_url or url
        self._notifier.configure(self.config.notifications, self._base_url)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._notifier.run())
            tasks.create_task(systemd.feed_watchdog(self.is_healthy))
            tasks.create_task(trim_heap_periodically())
            if not self._camera_manager.is_started:
                await warm_up()
                await self.start_cameras()
            tasks.create_task(self._camera_manager.run())
            logger.info("Ready", extra={"url": url, "cameras": len(self.cameras)})
            systemd.send_notification("READY=1", f"STATUS=Serving {url}")
            on_ready(url)
            async for _ in self._watcher.watch_changes():
                systemd.notify_reloading()
                await self.reload_config()
                systemd.send_notification("READY=1")

    async def close(self) -> None:
        """Stop the cameras and save their state."""
        systemd.send_notification("STOPPING=1")
        await self._camera_manager.close()

    async def reload_config(self) -> None:
        async with self._config_lock:
            self._watcher.mark_loaded()
            try:
                config = await asyncio.to_thread(self.options.load_config)
                if self.cameras and config.is_missing_cameras:
                    raise InputError("it has no cameras; to watch none, write cameras: {}")
            except Exception as error:
                cause = error if isinstance(error, InputError) else "an internal error; see the log"
                self.config_error = mask_secrets(
                    f"The config was refused, and the previous one stays: {cause}",
                    self.config.collect_secrets(),
                )
                logger.error(
                    "Config refused; the old one stays",
                    extra={"cause": str(error)},
                    exc_info=not isinstance(error, InputError),
                )
                return
            restart_keys = [
                key
                for key, value in _get_startup_settings(config).items()
                if value != self._startup_settings[key]
            ]
            self.config_error = (
                f"These config keys take effect at the next restart: {', '.join(restart_keys)}"
                if restart_keys
                else None
            )
            await self._apply_config(config)
        logger.info("Config reloaded", extra={"cameras": len(self.cameras)})
        if restart_keys:
            logger.warning("These changes need a restart", extra={"keys": ", ".join(restart_keys)})

    async def _apply_config(self, config: Config) -> None:
        self.config = config
        self.access = self.access.model_copy(
            update={key: getattr(config.access, key) for key in _RELOADABLE_ACCESS_KEYS}
        )
        secrets = config.collect_secrets()
        self._formatter.add_secrets(secrets)
        self.store.configure(config.storage, config.privacy_modes)
        self._notifier.configure(config.notifications, self._base_url)
        await self._camera_manager.configure(self.options.select_cameras(config), secrets)
        self.cameras = self._camera_manager.cameras

    def _is_measuring(self) -> bool:
        return self._camera_manager.is_measuring()

    def _get_measurements(self) -> dict[str, FrameMeasurements]:
        return {name: camera.latest_frame.measurements for name, camera in self.cameras.items()}

    def _get_metric_sources(self) -> MetricSources:
        return MetricSources(
            [
                (camera, camera.latest_frame.measurements)
                for camera in self._camera_manager.cameras.values()
            ],
            self.store.get_stats(),
            self._notifier.get_stats(),
            self._camera_manager,
            self._camera_manager.sum_totals(),
            self.config_error is None,
            self._base_url,
        )
