"""Shares a worker process's analysis thread among its cameras, in time slices.

With a thread per camera, dozens would contend for the GIL between their short compiled calls, each
release would cause a spurious wakeup, and a third of the CPU time would go to context switches.
"""

import threading
import time
from collections import deque
from collections.abc import Callable
from queue import SimpleQueue

TIME_SLICE_S = 0.015
"""Cameras get equal time, not equal packet counts, so that an expensive one starves no other."""

type Task = Callable[[], object]


class Scheduler:
    """Runs tasks one at a time, on the thread that calls `run`. Any thread may add tasks."""

    def __init__(self) -> None:
        self._tasks: SimpleQueue[Task] = SimpleQueue()
        self._urgent_tasks: deque[Task] = deque()

    def add_task(self, task: Task) -> None:
        """Run `task` after those that were added before it."""
        self._tasks.put(task)

    def add_urgent_task(self, task: Task) -> None:
        """Run `task` after the current task and the earlier urgent ones."""
        self._urgent_tasks.append(task)
        self._tasks.put(lambda: None)

    def add_periodic_task(self, task: Task, interval_s: float) -> None:
        """Run `task` urgently every `interval_s`. Runs that were missed are not made up."""
        is_idle = threading.Semaphore()

        def run_task() -> None:
            is_idle.release()
            task()

        def add_tasks() -> None:
            while True:
                time.sleep(interval_s)
                is_idle.acquire()
                self.add_urgent_task(run_task)

        threading.Thread(target=add_tasks, name="timer", daemon=True).start()

    def run(self) -> None:
        """Run tasks until one raises."""
        while True:
            self._tasks.get()()
            while self._urgent_tasks:
                self._urgent_tasks.popleft()()


class SerialTaskQueue[Item]:
    """Passes items to `handle_item` in order, in time slices of `scheduler`.

    `handle_item` must not raise. `add_cpu_time` receives the CPU seconds of each time slice.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        handle_item: Callable[[Item], None],
        add_cpu_time: Callable[[float], None],
    ) -> None:
        self._scheduler = scheduler
        self._handle_item = handle_item
        self._add_cpu_time = add_cpu_time
        self._items: deque[Item] = deque()
        self._scheduled_lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._items)

    def put(self, item: Item) -> None:
        """Append `item`. Thread-safe and non-blocking."""
        self._items.append(item)
        self._schedule()

    def _schedule(self) -> None:
        if self._items and self._scheduled_lock.acquire(blocking=False):
            self._scheduler.add_task(self._run_time_slice)

    def _run_time_slice(self) -> None:
        start_cpu_s, deadline_s = time.thread_time(), time.monotonic() + TIME_SLICE_S
        while self._items and time.monotonic() < deadline_s:
            self._handle_item(self._items.popleft())
        self._add_cpu_time(time.thread_time() - start_cpu_s)
        self._scheduled_lock.release()
        self._schedule()
