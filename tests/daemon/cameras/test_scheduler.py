import threading
import time
from functools import partial

from streamd.daemon.cameras.counters import CameraCounters
from streamd.daemon.cameras.scheduler import Scheduler, SerialTaskQueue
from testkit.prerequisites import wait_until


def start_scheduler(scheduler=None):
    scheduler = scheduler or Scheduler()
    threading.Thread(target=scheduler.run, daemon=True).start()
    return scheduler


def test_urgent_tasks_run_in_order_before_queued_tasks():
    scheduler, order = Scheduler(), []
    for name in "abc":
        scheduler.add_task(partial(order.append, name))
    for name in "XY":
        scheduler.add_urgent_task(partial(order.append, name))
    start_scheduler(scheduler)
    wait_until(lambda: len(order) == 5)
    assert "".join(order) == "aXYbc"


def test_queue_items_are_handled_serially_and_in_order():
    scheduler, handled = start_scheduler(), [[] for _ in range(8)]

    def produce_items(handled_items):
        def handle_item(item):
            index = len(handled_items)
            time.sleep(0)
            handled_items.append((index, item))

        queue = SerialTaskQueue(scheduler, handle_item, CameraCounters().add_cpu_time)
        for item in range(500):
            queue.put(item)
            time.sleep(0)

    for handled_items in handled:
        threading.Thread(target=produce_items, args=[handled_items]).start()
    wait_until(lambda: all(len(handled_items) == 500 for handled_items in handled))
    assert handled == [[(item, item) for item in range(500)]] * 8


def test_cheap_queue_is_not_starved_by_expensive_queue():
    scheduler, order, add_cpu_time = start_scheduler(), [], CameraCounters().add_cpu_time
    expensive_queue = SerialTaskQueue(
        scheduler, lambda item: (time.sleep(0.03), order.append(item)), add_cpu_time
    )
    cheap_queue = SerialTaskQueue(scheduler, order.append, add_cpu_time)
    for _ in range(30):
        expensive_queue.put("heavy")
    for _ in range(30):
        cheap_queue.put("light")
    wait_until(lambda: len(order) == 60)
    assert "light" not in order[-10:]
