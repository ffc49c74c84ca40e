import subprocess
import sys

import pytest

from streamd.daemon import warm_up
from testkit.prerequisites import ROOT

KERNEL_MODULE = """
from streamd.core.jit import jit_nogil

@jit_nogil
def double(x):
    return 2 * x

@jit_nogil
def negate(x):
    return -x
"""


def test_every_kernel_that_a_camera_can_reach_is_listed(tmp_path):
    path = tmp_path / "signatures.txt"
    subprocess.run([sys.executable, "-m", "testkit.camera_kernels", path], cwd=ROOT, check=True)
    expected_lines, lines = (
        set(source.read_text().splitlines()) for source in (path, warm_up.SIGNATURES_PATH)
    )
    assert lines == expected_lines, "run `make generated`"


def test_loading_cached_kernels_does_not_import_scipy_linalg():
    warm_up.compile_kernels()
    program = "import sys, streamd.daemon.warm_up as w; w.compile_kernels(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True).split()
    assert "numba" in modules
    assert "scipy.linalg" not in modules


@pytest.mark.parametrize(
    ("executable", "expected_cache_hits"),
    [(sys.executable, 3), ("/bin/false", 0), ("/missing", 0)],
    ids=["working", "failing", "missing"],
)
def test_kernels_are_compiled_by_subprocesses_or_else_in_process(
    tmp_path, monkeypatch, executable, expected_cache_hits
):
    (tmp_path / "sample_kernels.py").write_text(KERNEL_MODULE)
    signatures_path = tmp_path / "signatures.txt"
    signatures_path.write_text(
        "sample_kernels:double [(int64,), (float64,)]\nsample_kernels:negate [(int64,)]\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(warm_up, "SIGNATURES_PATH", signatures_path)
    monkeypatch.setattr(sys, "executable", executable)
    monkeypatch.setattr(warm_up, "count_available_cores", lambda: 2)

    assert not warm_up.is_cache_warm()
    module = sys.modules["sample_kernels"]
    try:
        warm_up.compile_kernels()
        assert warm_up.is_cache_warm()
    finally:
        del sys.modules["sample_kernels"]
    kernels = module.double, module.negate
    assert [len(kernel.signatures) for kernel in kernels] == [2, 1]
    assert sum(kernel.stats.cache_hits.total() for kernel in kernels) == expected_cache_hits
