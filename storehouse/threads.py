"""Spread compiled work, which releases the interpreter's lock, over the cores."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import numba

Item = TypeVar("Item")
Result = TypeVar("Result")

# Sums may be reordered, so that loops vectorise, but NaN and infinity keep their meaning.
_LIBERTIES = {"reassoc", "contract", "arcp", "nsz"}
# Unless callees are inlined, the run that compiles them calls other copies than later runs do, and rounds otherwise.
compiled: Any = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=_LIBERTIES, forceinline=True)


def in_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Results in the order of `items`. NUMBA_NUM_THREADS limits the threads."""
    count = min(numba.config.NUMBA_NUM_THREADS, len(items))  # type: ignore[attr-defined]
    waiting, results = iter(range(len(items))), {}

    def work() -> None:
        try:
            for index in waiting:
                results[index] = function(items[index])
        finally:
            list(waiting)  # after an error or an interrupt, the other threads find nothing left

    helpers = [_pool(os.getpid()).submit(work) for _ in range(count - 1)]
    work()
    for helper in helpers:
        helper.result()
    return [results[index] for index in range(len(items))]


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One per process: a forked child inherits no threads."""
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
