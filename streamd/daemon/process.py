"""The process life cycle: start-up, signals and exit."""

import asyncio
import gc
import logging
import os
import signal
import sys
from collections.abc import Callable
from contextlib import closing
from functools import partial

import cv2

from streamd.daemon.config.run_options import RunOptions
from streamd.daemon.config.schema import Config
from streamd.daemon.config.watcher import ConfigWatcher
from streamd.daemon.daemon import Daemon
from streamd.daemon.heap import pause_garbage_collection
from streamd.daemon.logs import MaskingFormatter, configure_logging
from streamd.daemon.storage.store import Store
from streamd.daemon.warm_up import compile_kernels, is_cache_warm
from streamd.daemon.workers.fork_server import ForkServer
from streamd.daemon.workers.worker import run_worker
from streamd.errors import InputError

logger = logging.getLogger(__name__)


def run_daemon(options: RunOptions, log_level: str) -> None:
    """Run a daemon with `options`, logging from `log_level` up, until SIGTERM or SIGINT."""
    os.umask(0o077)
    # Cameras are the unit of parallel work; OpenCV's thread pool would only add overhead.
    cv2.setNumThreads(0)
    formatter, watcher = configure_logging(log_level), ConfigWatcher(options.config_file)
    config = options.load_config()
    if config.cameras and not options.select_cameras(config):
        raise InputError(options.explain_empty_selection(config))
    with pause_garbage_collection():
        if is_warm := is_cache_warm():
            compile_kernels()  # The workers inherit them, instead of each loading its own copy.
    with closing(ForkServer(partial(run_worker, formatter))) as fork_server:
        # A viewer's frame passes through three threads; by default each may wait 5 ms for the GIL.
        sys.setswitchinterval(0.0005)
        asyncio.run(_run_until_signal(options, config, watcher, formatter, fork_server, is_warm))


def exit_immediately() -> None:
    """Exit without interpreter shutdown, which would unload libraries under blocked readers."""
    logging.shutdown()
    sys.stdout.flush()
    os._exit(0)


async def _run_until_signal(
    options: RunOptions,
    config: Config,
    watcher: ConfigWatcher,
    formatter: MaskingFormatter,
    fork_server: ForkServer,
    is_warm: bool,
) -> None:
    loop, stop_event = asyncio.get_running_loop(), asyncio.Event()
    handlers: dict[int, Callable[[], None]] = {
        signal.SIGTERM: stop_event.set,
        signal.SIGINT: stop_event.set,
        # With no file to reload, SIGHUP means that the terminal was closed.
        signal.SIGHUP: watcher.request_reload if options.config_file else stop_event.set,
    }
    for signal_number, handler in handlers.items():
        loop.add_signal_handler(signal_number, handler)
    data_dir = options.get_data_directory(config)
    with Store(data_dir, config.storage, config.privacy_modes) as store:
        daemon = Daemon(options, config, store, watcher, formatter, fork_server)
        await daemon.create_cameras()
        if is_warm:
            await daemon.start_cameras()
        # Imported here, while the cameras connect and wait for their first keyframe.
        with pause_garbage_collection():
            from streamd.daemon.web.server import serve_http
        tasks: list[asyncio.Task[None]] = []

        def on_listening(url: str) -> None:
            tasks.append(asyncio.create_task(daemon.run(url, partial(_on_ready, daemon))))
            tasks[0].add_done_callback(lambda _: stop_event.set())

        try:
            await serve_http(daemon, config.access, data_dir, stop_event, on_listening)
        finally:
            await daemon.close()
        for task in tasks:
            if not task.cancel():
                task.result()
    logger.info("Stopped")


def _on_ready(daemon: Daemon, url: str) -> None:
    # Objects from start-up are permanent, and a full collection over them would stall the loop.
    gc.freeze()
    message = "is watching:" if daemon.cameras else "has no cameras yet. Add one at"
    print(f"streamd {message} {url}", flush=True)
