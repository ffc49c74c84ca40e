"""Runs the counting network for all cameras of a worker on one background thread."""

import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import suppress
from functools import partial
from queue import Full, Queue
from typing import Any

MAX_QUEUED_COUNTS = 1024
"""A pipeline queues one count at a time, so only replaced pipelines could fill the queue."""
COOLDOWN_RATIO, OVERLOAD_COOLDOWN_RATIO = 3.0, 15.0
"""The executor stays busy for this multiple of a task's CPU time after the task. Cameras that
started together would otherwise count together, and delay the analysis for their total time."""
NICENESS = 5
"""Leaves the thread a quarter of a core that it shares with the analysis."""


class CountExecutor(Executor):
    """An executor with a bounded queue, unlike ThreadPoolExecutor. `submit` never blocks."""

    def __init__(self, max_queued: int = MAX_QUEUED_COUNTS) -> None:
        self.completed_count = self.failed_count = self.dropped_count = 0
        self.cpu_s = 0.0
        self.is_overloaded = False
        """Whether the worker is short of CPU, which lengthens the cooldown."""
        self._cooldown_end_s = 0.0
        self._queue: Queue[tuple[Future[Any], Callable[[], Any]]] = Queue(max_queued)
        threading.Thread(target=self._run_tasks, name="count", daemon=True).start()

    @property
    def queued_count(self) -> int:
        """The number of tasks that have not started."""
        return self._queue.qsize()

    @property
    def is_busy(self) -> bool:
        """Whether a task is queued or running, or the cooldown after the last one has not ended."""
        return self._queue.unfinished_tasks > 0 or time.monotonic() < self._cooldown_end_s

    def submit[**P, T](self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """Queue a call of `fn`. If the queue is full, the returned future is cancelled."""
        future: Future[T] = Future()
        try:
            self._queue.put_nowait((future, partial(fn, *args, **kwargs)))
        except Full:
            self.dropped_count += 1
            future.cancel()
        return future

    def _run_tasks(self) -> None:
        with suppress(OSError):
            os.nice(NICENESS)  # On Linux, this applies to the calling thread alone.
        while True:
            self._run_task(*self._queue.get())
            previous_cpu_s, self.cpu_s = self.cpu_s, time.thread_time()
            ratio = OVERLOAD_COOLDOWN_RATIO if self.is_overloaded else COOLDOWN_RATIO
            self._cooldown_end_s = time.monotonic() + ratio * (self.cpu_s - previous_cpu_s)
            self._queue.task_done()

    def _run_task(self, future: Future[Any], task: Callable[[], Any]) -> None:
        if not future.set_running_or_notify_cancel():
            return
        try:
            result = task()
        except Exception as error:  # noqa: BLE001 - The pipeline raises it from the future.
            self.failed_count += 1
            future.set_exception(error)
        else:
            self.completed_count += 1
            future.set_result(result)
