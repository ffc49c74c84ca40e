import gc
import shutil
import subprocess
import sys

import numba
import numpy as np
import pytest

from streamd.behavior.agents.dynamics import apply_actions
from streamd.core.jit import jit_nogil, jit_simd_nogil
from testkit.prerequisites import ROOT

KERNEL_MODULE = """
from .constants import SCALE
from streamd.core.jit import jit_nogil

@jit_nogil
def scale(x):
    return SCALE * x

print(scale(2), sum(scale.stats.cache_hits.values()))
"""


def test_cached_kernel_is_reused_until_a_reexported_constant_changes(tmp_path):
    package = tmp_path / "streamd"
    (package / "core").mkdir(parents=True)
    (package / "constants").mkdir()
    shutil.copy(ROOT / "streamd/core/jit.py", package / "core")
    (package / "__init__.py").touch()
    (package / "constants/__init__.py").write_text("from streamd.constants.values import SCALE")
    (package / "kernel.py").write_text(KERNEL_MODULE)

    def run_kernel(scale):
        (package / "constants/values.py").write_text(f"SCALE = {scale}")
        command = [sys.executable, "-B", "-c", "import streamd.kernel"]
        return subprocess.check_output(command, cwd=tmp_path, text=True).split()

    assert [run_kernel(3), run_kernel(3), run_kernel(5)] == [["6", "0"], ["6", "1"], ["10", "0"]]


def test_packages_left_out_of_the_hash_define_no_kernels():
    from streamd.core.jit import _PACKAGES_WITHOUT_KERNELS

    for package in _PACKAGES_WITHOUT_KERNELS:
        for path in (ROOT / "streamd" / package).rglob("*.py"):
            assert "streamd.core.jit" not in path.read_text(), path


@jit_simd_nogil
def sum_values(values):
    total = 0.0
    for value in values:
        total += value
    return total


def test_callee_is_private_so_that_results_do_not_depend_on_the_load_order():
    @jit_nogil
    def sum_twice(values):
        return sum_values(values) + sum_values(values[1:])

    sum_twice._cache.disable()
    assert sum_twice(np.ones(4)) == 7
    assert not sum_values.signatures
    lines = sum_twice.inspect_llvm(sum_twice.signatures[0]).splitlines()
    shared = [line for line in lines if line.startswith("define") and " private " not in line]
    assert shared and not [line for line in shared if "sum_values" in line]


def test_plain_numba_function_can_share_a_callee_with_a_kernel():
    # In this function, Numba's complex multiplication remains a call.
    kernel = jit_nogil(apply_actions.py_func)
    kernel._cache.disable()
    expected, agents = np.ones((2, 3, 60))
    for function, values in ((kernel, expected), (numba.njit(apply_actions.py_func), agents)):
        function(values, np.ones((3, 2)), np.ones((5, 4)), 0.1)
    assert agents == pytest.approx(expected)


def test_compiler_settings_are_restored_after_an_error():
    @jit_nogil
    def call_missing_method(value):
        return value.missing()

    codegen = call_missing_method.targetctx.codegen()
    attributes = vars(codegen).copy()
    with pytest.raises(numba.TypingError):
        call_missing_method(1)
    assert vars(codegen) == attributes and gc.isenabled()
