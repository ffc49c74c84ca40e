"""Assigns the daemon's cameras to worker processes, and replaces workers that crash."""

import asyncio
import logging
import math
import os
import time
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from concurrent import futures
from contextlib import suppress
from typing import Any

from streamd.core.backoff import Backoff
from streamd.daemon.cameras.clock import ClockMonitor
from streamd.daemon.cameras.live import CONNECTING_CAUSE
from streamd.daemon.cameras.messages import CameraAssignment
from streamd.daemon.config.schema import CameraConfig
from streamd.daemon.notifications.notifier import Notifier
from streamd.daemon.storage.errors import StoreUnavailableError
from streamd.daemon.storage.store import Store
from streamd.daemon.workers.balancing import LoadBalancer, select_worker
from streamd.daemon.workers.camera_proxy import CameraProxy
from streamd.daemon.workers.cpu import count_available_cores
from streamd.daemon.workers.fork_server import ForkServer
from streamd.daemon.workers.worker import Worker
from streamd.daemon.workers.worker_proxy import CRASH_CAUSE, WorkerProxy

logger = logging.getLogger(__name__)

HEARTBEAT_TIMEOUT_S = 30.0
TICKS_PER_SECOND = 2
CRASH_LOOP_S = 300.0
"""A worker that crashes this soon after replacing another is in a crash loop."""
CRASH_BACKOFF = Backoff(2.0, 120.0)
"""The delay before connecting a camera that keeps crashing a worker of its own."""
_START_TIMEOUT_S = 10.0
_STOP_TIMEOUT_S = 2.5
_REFRESH_TIMEOUT_S = 0.1


class CameraManager:
    """Owns the cameras' proxies, and at most `max_workers` workers, or with 0 one per core."""

    def __init__(
        self, store: Store, notifier: Notifier, fork_server: ForkServer, max_workers: int
    ) -> None:
        self.cameras: dict[str, CameraProxy] = {}
        self.workers: tuple[WorkerProxy, ...] = ()
        """Like `cameras`, replaced and never mutated, so that other threads can iterate over it."""
        self.is_started = False
        self.clock = ClockMonitor()
        self.crash_count = 0
        self._store, self._notifier, self._fork_server = store, notifier, fork_server
        self._max_workers = max_workers or count_available_cores()
        self._secrets: set[str] = set()
        self._totals: tuple[Counter[str], tuple[WorkerProxy, ...]] = Counter(), ()
        """The totals of the workers that have ended, and the others: one value, read atomically."""
        self._lock = asyncio.Lock()

    async def configure(self, configs: Mapping[str, CameraConfig], secrets: set[str]) -> None:
        """Remove, rename, update and add cameras to match `configs`, and end orphaned events.

        `secrets` are masked in the workers' logs.
        """
        async with self._lock:
            self._secrets |= secrets
            for worker in self.workers:
                worker.channel.send(Worker.add_secrets, secrets)
            await self._remove_cameras(self.cameras.keys() - configs.keys())
            # A new camera loads the saved state, so that must have its new name first.
            for name, config in configs.items():
                if config.renamed_from:
                    await self._notifier.rename_camera(config.renamed_from, name)
            for name, camera in self.cameras.items():
                camera.configure(configs[name])
            self.cameras = {
                name: self.cameras.get(name) or CameraProxy(name, config)
                for name, config in configs.items()
            }
            if self.is_started:
                self._assign_new_cameras()
            await self._stop_idle_workers()
            for name in self._notifier.list_cameras_with_open_events() - configs.keys():
                self._notifier.end_orphaned_events(name)

    async def start(self) -> None:
        """Start the workers and connect all cameras. Cameras added later connect at once."""
        async with self._lock:
            self.clock.update()
            self._assign_new_cameras()
            await asyncio.to_thread(self.refresh_reports, _START_TIMEOUT_S)
            self.is_started = True

    async def run(self) -> None:
        """Follow the system clock, replace crashed workers and balance load, until cancelled."""
        load_balancer = LoadBalancer()
        while True:
            for _ in range(TICKS_PER_SECOND):
                await asyncio.sleep(1 / TICKS_PER_SECOND)
                async with self._lock:
                    has_clock_stepped = self.clock.update()
                    for worker in self.workers:
                        if worker.crashed_s < math.inf:
                            self._replace_worker(worker)
                        elif has_clock_stepped:
                            worker.channel.send(Worker.set_clock_offset, self.clock.offset_s)
            async with self._lock:
                await self._balance_load(load_balancer)

    def refresh_reports(self, timeout_s: float = _REFRESH_TIMEOUT_S) -> None:
        """Block until every worker has sent a new report, for at most `timeout_s`."""
        requests = [worker.channel.request(Worker.send_report) for worker in self.workers]
        futures.wait(requests, timeout_s)

    def sum_totals(self) -> Counter[str]:
        """Return the sums of `WorkerReport.totals` over all workers, present and past."""
        ended_totals, workers = self._totals
        return sum((worker.report.totals for worker in workers), ended_totals)

    def list_pids(self) -> list[int]:
        """Return the ids of the daemon's other processes."""
        worker_pids = (worker.report.pid for worker in self.workers)
        return [self._fork_server.pid, *filter(None, worker_pids)]

    def is_healthy(self) -> bool:
        """Whether every camera has processed a tick within `HEARTBEAT_TIMEOUT_S`."""
        now_s = time.monotonic()
        return not self.is_started or all(
            now_s - camera.status.last_heartbeat_s < HEARTBEAT_TIMEOUT_S
            for camera in self.cameras.values()
        )

    def is_measuring(self) -> bool:
        """Whether no camera is stuck and at least one is measuring."""
        cameras = self.cameras.values()
        return self.is_healthy() and any(camera.status.is_measuring for camera in cameras)

    async def close(self) -> None:
        """Stop all cameras and workers, and wait for the cameras' state and pending clips."""
        await self._remove_cameras(set(self.cameras))
        await self._stop_idle_workers()

    def _list_cameras_by_worker(self) -> dict[WorkerProxy, Collection[CameraProxy]]:
        return {worker: worker.cameras.values() for worker in self.workers}

    async def _balance_load(self, load_balancer: LoadBalancer) -> None:
        # After cameras were removed, a core may be without a worker. None stands for a new one.
        cameras_by_worker: dict[WorkerProxy | None, Collection[CameraProxy]]
        cameras_by_worker = {None: ()} if len(self.workers) < self._max_workers else {}
        cameras_by_worker |= self._list_cameras_by_worker().items()
        if move := load_balancer.update(cameras_by_worker):
            camera, worker = move
            logger.info("Moving to a less loaded worker", extra={"camera": camera.name})
            await self._stop_cameras({camera.name})
            self._assign_cameras(worker or self._start_worker(), [camera])

    def _assign_new_cameras(self) -> None:
        new_cameras = [camera for camera in self.cameras.values() if camera.channel is None]
        while new_cameras and len(self.workers) < min(self._max_workers, len(self.cameras)):
            self._start_worker()
        for camera in sorted(new_cameras, key=lambda other: -other.priority):
            camera.reset_heartbeat()
            worker = select_worker(self._list_cameras_by_worker(), camera.priority)
            self._assign_cameras(worker, [camera])

    def _assign_cameras(
        self,
        worker: WorkerProxy,
        cameras: Iterable[CameraProxy],
        offline_cause: str = CONNECTING_CAUSE,
        connect_delay_s: float = 0.0,
    ) -> None:
        for camera in cameras:
            name, saved_state = camera.name, self._load_state(camera)
            with suppress(StoreUnavailableError):
                stored_events = self._store.events.list_open_events()
                camera.open_events = tuple(event for event in stored_events if event.camera == name)
            camera.channel, worker.cameras = worker.channel, worker.cameras | {name: camera}
            assignment = CameraAssignment(
                name,
                camera.config,
                camera.counters,
                saved_state,
                camera.open_events,
                offline_cause,
                connect_delay_s,
            )
            worker.channel.send(Worker.add_camera, assignment)

    def _load_state(self, camera: CameraProxy) -> dict[str, Any] | None:
        try:
            return self._store.load_state(camera.name)
        except Exception:
            camera.counters.failures += 1
            fields = {"camera": camera.name}
            logger.exception("Cannot read the saved state; relearning the baselines", extra=fields)
            return None

    async def _remove_cameras(self, names: set[str]) -> None:
        for name in names:
            self.cameras[name].removed.set()
        self.cameras = {name: camera for name, camera in self.cameras.items() if name not in names}
        await self._stop_cameras(names)

    async def _stop_cameras(self, names: set[str]) -> None:
        """Stop the cameras `names` in their workers, and wait until their state has arrived."""
        requests = [
            worker.channel.request(Worker.remove_cameras, own_names)
            for worker in self.workers
            if (own_names := names & worker.cameras.keys())
        ]
        await _wait_for_replies(requests)
        for worker in self.workers:
            worker.cameras = {
                name: camera for name, camera in worker.cameras.items() if name not in names
            }

    def _start_worker(self) -> WorkerProxy:
        worker = WorkerProxy(self._fork_server.start_worker(), self._store, self._notifier)
        worker.channel.send(Worker.add_secrets, self._secrets)
        worker.channel.send(Worker.set_clock_offset, self.clock.offset_s)
        self._set_workers((*self.workers, worker))
        return worker

    async def _stop_idle_workers(self) -> None:
        idle_workers = [worker for worker in self.workers if not worker.cameras]
        await _wait_for_replies(
            [worker.channel.request(Worker.finish_clips) for worker in idle_workers]
        )
        for worker in idle_workers:
            self._discard_worker(worker)

    def _discard_worker(self, worker: WorkerProxy) -> None:
        worker.channel.close()
        self._set_workers(tuple(other for other in self.workers if other is not worker))

    def _replace_worker(self, worker: WorkerProxy) -> None:
        """Restart the cameras of a crashed `worker` from their saved state.

        In a crash loop they are divided between two workers, until the camera that causes the
        crashes is alone. Only that one is then reconnected with backoff.
        """
        self.crash_count += 1
        self._discard_worker(worker)
        cameras = list(worker.cameras.values())
        crash_count = (
            worker.crash_count if worker.crashed_s - worker.started_s < CRASH_LOOP_S else 0
        )
        is_alone = crash_count and len(cameras) == 1
        delay_s = CRASH_BACKOFF.get_delay_s(crash_count - 1) if is_alone else 0.0
        for group in filter(None, (cameras[::2], cameras[1::2]) if crash_count else (cameras,)):
            replacement = self._start_worker()
            replacement.crash_count = crash_count + 1
            self._assign_cameras(replacement, group, CRASH_CAUSE, delay_s)

    def _set_workers(self, workers: tuple[WorkerProxy, ...]) -> None:
        ended_workers = (worker for worker in self.workers if worker not in workers)
        ended_totals = sum((worker.report.totals for worker in ended_workers), self._totals[0])
        self.workers, self._totals = workers, (ended_totals, workers)
        # With a worker on every core, pinning keeps each hand-over of the GIL on one core.
        # Otherwise the kernel places them better, since other programs may use some of the cores.
        cores = sorted(os.sched_getaffinity(0))
        for index, worker in enumerate(workers):
            own_cores = {cores[index]} if len(workers) == len(cores) else set(cores)
            worker.channel.send(Worker.set_affinity, own_cores)


async def _wait_for_replies(requests: list[futures.Future[None]]) -> None:
    if requests:
        await asyncio.to_thread(futures.wait, requests, _STOP_TIMEOUT_S)
