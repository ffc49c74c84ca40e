"""The objects that all cameras of one worker process share."""

from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field

from streamd.daemon.cameras.count_executor import CountExecutor
from streamd.daemon.cameras.messages import MainProcess
from streamd.daemon.cameras.scheduler import Scheduler
from streamd.daemon.workers.channel import Channel
from streamd.video.clips.writer import ClipWriter


@dataclass(slots=True)
class CameraServices:
    """Where cameras run their work and send their results."""

    main_process: Channel[MainProcess]
    scheduler: Scheduler = field(default_factory=Scheduler)
    clip_writer: ClipWriter = field(default_factory=ClipWriter)
    count_executor: CountExecutor = field(default_factory=CountExecutor)
    image_executor: Executor = field(default_factory=lambda: ThreadPoolExecutor(1, "images"))
    clock_offset_s: float = 0.0
    """Unix time minus steady time, as the main process last measured it."""
