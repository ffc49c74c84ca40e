import pytest

from streamd.daemon.workers.cpu import count_available_cores


@pytest.mark.parametrize(
    ("files", "expected_count"),
    [
        ({}, 16),
        ({"cpu.max": "max 100000"}, 16),
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu.max": "6400000 100000"}, 16),
        ({"site/cpu.max": "50000 100000", "site/streamd/cpu.max": "max 100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 16),
    ],
)
def test_core_count_respects_affinity_and_quota(tmp_path, monkeypatch, files, expected_count):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(16)))
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": "0::/site/streamd"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert count_available_cores(tmp_path) == expected_count
