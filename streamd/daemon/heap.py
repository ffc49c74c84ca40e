"""Controls garbage collection, and returns freed heap memory to the operating system."""

import asyncio
import ctypes
import gc
from collections.abc import Iterator
from contextlib import contextmanager

TRIM_INTERVAL_S = 60.0
_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """For imports, which create only permanent objects: collecting would add a fifth to them."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def trim_heap() -> None:
    """Call `malloc_trim`, if the C library has it.

    glibc keeps each thread's arena at its high-water mark, so every queue backlog and every new
    reader thread would increase the resident size permanently.
    """
    if _malloc_trim:
        _malloc_trim(ctypes.c_size_t(0))


async def trim_heap_periodically() -> None:
    """Call `trim_heap` until cancelled."""
    while True:
        await asyncio.sleep(TRIM_INTERVAL_S)
        await asyncio.to_thread(trim_heap)
