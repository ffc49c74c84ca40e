"""Loads or compiles the Numba kernels before any camera needs them.

`kernel_signatures.txt` lists the entry kernels that a camera can reach, the slowest to compile
first. `make generated` writes it. As a program, this module compiles the lines on standard input.
"""

import asyncio
import gc
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from numba import types

from streamd.daemon.workers.cpu import count_available_cores

SIGNATURES_PATH = Path(__file__).with_name("kernel_signatures.txt")
MAX_COMPILER_COUNT = 4
"""Each compiler process takes 300 MB, and with more the slowest kernel still sets the time."""


async def warm_up() -> None:
    """Run `compile_kernels` on a daemon thread, so that exit does not wait for the compiler."""
    completion: Future[None] = Future()
    completion.set_running_or_notify_cancel()

    def compile_in_thread() -> None:
        try:
            compile_kernels()
        finally:
            completion.set_result(None)

    threading.Thread(target=compile_in_thread, name="warm up", daemon=True).start()
    await asyncio.wrap_future(completion)


def is_cache_warm() -> bool:
    """Return whether `compile_kernels` would only load, and so start no thread or process."""
    return not _list_uncached_lines()


def compile_kernels() -> None:
    """Load every listed kernel. Those missing from the cache are first compiled in parallel."""
    uncached_lines = _list_uncached_lines()
    compiler_count = min(len(uncached_lines), count_available_cores(), MAX_COMPILER_COUNT)
    pending_lines = iter(uncached_lines)
    threads = [
        threading.Thread(target=_feed_compiler, args=[pending_lines], daemon=True)
        for _ in range(compiler_count if compiler_count > 1 else 0)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    # This also compiles whatever a failed process has left, or raises its error.
    for line in _read_lines():
        _compile_line(line)


def parse_line(line: str) -> tuple[Any, list[Any]]:
    """Return the kernel and the argument types of `line`: `module:name [signature, ...]`."""
    name, signatures = line.split(" ", 1)
    # The notation of Numba's own string signatures, which it also evaluates.
    return resolve_name(name), eval(signatures, vars(types) | {"resolve_name": resolve_name})


def _read_lines() -> list[str]:
    return SIGNATURES_PATH.read_text(encoding="utf-8").splitlines()


def _list_uncached_lines() -> list[str]:
    def is_cached(line: str) -> bool:
        kernel, signatures = parse_line(line)
        return all(map(kernel.is_cached, signatures))

    return [line for line in _read_lines() if not is_cached(line)]


def _compile_line(line: str) -> None:
    kernel, signatures = parse_line(line)
    for signature in signatures:
        kernel.compile(signature)


def _feed_compiler(pending_lines: Iterator[str]) -> None:
    """Send `pending_lines` to a new compiler process one at a time, so that it exits with us."""
    with (
        suppress(OSError),
        subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            encoding="utf-8",
        ) as compiler,
    ):
        assert compiler.stdout is not None
        for line in pending_lines:
            print(line, file=compiler.stdin, flush=True)
            if not compiler.stdout.readline():
                return


def _serve_compile_requests() -> None:
    """Compile each line of standard input, and acknowledge it with an empty line."""
    gc.disable()
    for line in sys.stdin:
        _compile_line(line)
        # Freezing the survivors spares later collections from visiting them again.
        gc.collect()
        gc.freeze()
        print(flush=True)
    os._exit(0)  # Interpreter shutdown would take a second.


if __name__ == "__main__":
    _serve_compile_requests()
