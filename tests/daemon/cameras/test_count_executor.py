import os
import threading
import time

import pytest

from streamd.daemon.cameras.count_executor import OVERLOAD_COOLDOWN_RATIO, CountExecutor
from testkit.prerequisites import wait_until


def test_full_queue_drops_and_counts_without_blocking():
    executor, started, release = CountExecutor(max_queued=1), threading.Event(), threading.Event()
    running = executor.submit(lambda: (started.set(), release.wait(30)))
    assert started.wait(30)
    queued, dropped = executor.submit(pow, 2, 3), executor.submit(pow, 2, 4)
    assert dropped.cancelled()
    assert (executor.queued_count, executor.dropped_count) == (1, 1)
    release.set()
    assert queued.result(30) == 8
    assert running.done()
    assert executor.completed_count == 2


def test_exception_goes_to_future_and_next_task_runs():
    executor = CountExecutor()
    with pytest.raises(ZeroDivisionError):
        executor.submit(divmod, 1, 0).result(30)
    assert executor.submit(threading.current_thread).result(30).name == "count"
    assert executor.failed_count == 1


def test_executor_is_busy_during_a_task_and_its_cooldown():
    def consume_cpu(duration_s):
        end_s = time.thread_time() + duration_s
        while time.thread_time() < end_s:
            pass
        return time.monotonic()

    executor = CountExecutor()
    executor.is_overloaded = True
    assert not executor.is_busy
    future = executor.submit(consume_cpu, 0.02)
    wait_until(lambda: not executor.is_busy)
    assert time.monotonic() - future.result(0) >= 0.02 * OVERLOAD_COOLDOWN_RATIO


def test_only_the_count_thread_has_a_lower_priority():
    niceness = os.nice(0)
    assert CountExecutor().submit(os.nice, 0).result(30) > niceness
    assert os.nice(0) == niceness
