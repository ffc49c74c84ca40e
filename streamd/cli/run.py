"""`streamd run` and `streamd demo`."""

import tempfile
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

DEMO_SCENES = ("milling", "crossing", "scatter", "jam", "crush")


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


ListenOption = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", envvar="STREAMD_LISTEN", help="Default: 127.0.0.1:8700."),
]
DataDirOption = Annotated[
    Path | None,
    typer.Option(envvar="STREAMD_DATA_DIR", help="The directory for events, history and clips."),
]
LogLevelOption = Annotated[
    LogLevel, typer.Option(case_sensitive=False, help="The minimum level that is logged.")
]


def run(
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SOURCE]...", help="ONVIF, RTSP, RTMP, SRT or HTTP URLs, webcams or files."
        ),
    ] = None,
    config: Annotated[Path | None, typer.Option(help="A YAML file; reloaded on change.")] = None,
    listen: ListenOption = None,
    data_dir: DataDirOption = None,
    group: Annotated[str | None, typer.Option(help="Run only this group's cameras.")] = None,
    workers: Annotated[
        int,
        typer.Option(
            min=0, envvar="STREAMD_WORKERS", help="The most worker processes; 0 for one per core."
        ),
    ] = 0,
    log_level: LogLevelOption = LogLevel.INFO,
) -> None:
    """Watch cameras, and serve the control room and the metrics. With none, add one on the page."""
    from streamd.daemon.heap import pause_garbage_collection

    with pause_garbage_collection():
        from streamd.daemon.config.first_run import ensure_config_file
        from streamd.daemon.config.run_options import RunOptions, assign_camera_names
        from streamd.daemon.process import exit_immediately, run_daemon

    options = RunOptions(
        config, assign_camera_names(sources or []), listen, data_dir, group, workers
    )
    run_daemon(ensure_config_file(options), log_level)
    exit_immediately()


def demo(
    listen: ListenOption = None,
    data_dir: DataDirOption = None,
    log_level: LogLevelOption = LogLevel.INFO,
) -> None:
    """Watch five simulated crowds. Nothing is kept unless --data-dir is given."""
    from streamd.daemon.heap import pause_garbage_collection

    with pause_garbage_collection():
        from streamd.daemon.config.run_options import RunOptions
        from streamd.daemon.process import exit_immediately, run_daemon

    sources = {scene: f"sim://{scene}" for scene in DEMO_SCENES}
    with tempfile.TemporaryDirectory(prefix="streamd-demo-") as temporary_directory:
        run_daemon(
            RunOptions(None, sources, listen, data_dir or Path(temporary_directory)), log_level
        )
    exit_immediately()
