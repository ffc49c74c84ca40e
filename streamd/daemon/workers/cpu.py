"""The cores that this process may use, and the scheduling of a worker's threads."""

import math
import os
import threading
from contextlib import suppress
from pathlib import Path


def count_available_cores(root: Path = Path("/")) -> int:
    """Return the cores in the affinity mask, at most the cgroup's CPU quota rounded up.

    `root` is the directory that contains `proc` and `sys`.
    """
    return min([len(os.sched_getaffinity(0)), *map(math.ceil, _read_cpu_quotas(root))])


def _read_cpu_quotas(root: Path) -> list[float]:
    """Return the quotas, in cores, of this process's cgroup and its ancestors."""
    mount = root / "sys/fs/cgroup"
    quota_files = [[mount / "cpu/cpu.cfs_quota_us", mount / "cpu/cpu.cfs_period_us"]]
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            if line.startswith("0::/"):
                group = Path(line.removeprefix("0::/"))
                quota_files += ([mount / path / "cpu.max"] for path in (group, *group.parents))
    quotas = []
    for paths in quota_files:
        # Without a quota, cgroup v2 has "max" and v1 has -1.
        with suppress(OSError, ValueError):
            quota_us, period_us = map(int, " ".join(path.read_text() for path in paths).split())
            if quota_us > 0:
                quotas.append(quota_us / period_us)
    return quotas


def set_process_affinity(cores: set[int]) -> None:
    """Restrict all threads of this process to `cores`, unless a sandbox forbids it."""
    for thread in threading.enumerate():
        with suppress(OSError):
            os.sched_setaffinity(thread.native_id or 0, cores)


def disable_wakeup_preemption() -> None:
    """Use SCHED_BATCH for this thread and those that it starts, unless a sandbox forbids it.

    An arriving packet then does not interrupt the analysis of another camera's frame.
    """
    with suppress(OSError):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
