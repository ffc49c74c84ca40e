"""Prometheus' standard process metrics, with CPU time and memory summed over all processes."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from prometheus_client import Metric, ProcessCollector


@dataclass(frozen=True)
class DaemonProcessCollector:
    """Collects for this process and `child_pids`. `worker_cpu_s` includes workers that ended."""

    child_pids: Iterable[int]
    worker_cpu_s: float

    def collect(self) -> Iterator[Metric]:
        """Yield the metric families of `ProcessCollector`."""
        for family in ProcessCollector(registry=None).collect():
            sample = family.samples[0]
            if sample.name == "process_cpu_seconds_total":
                family.samples = [sample._replace(value=sample.value + self.worker_cpu_s)]
            elif sample.name == "process_resident_memory_bytes":
                total_bytes = sum(map(_read_proportional_bytes, (os.getpid(), *self.child_pids)))
                family.samples = [sample._replace(value=total_bytes or sample.value)]
            yield family


def _read_proportional_bytes(pid: int) -> int:
    """Return the PSS of `pid`, or 0. Summed RSS would count shared pages once per process."""
    with suppress(OSError):
        if match := re.search(r"Pss: +(\d+) kB", Path(f"/proc/{pid}/smaps_rollup").read_text()):
            return 1024 * int(match[1])
    return 0
