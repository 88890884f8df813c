"""Choose a device, and cut work into passes that fit it. PyTorch loads only when it is needed."""

import ctypes
import platform
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

import numpy as np

from storehouse.errors import InputError, is_out_of_memory

Result = TypeVar("Result")
GPU = "cuda"
_CPU_ROOM = 2**30
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def check_device_name(name: str) -> None:
    if not re.fullmatch(rf"auto|cpu|{GPU}(:[0-9]+)?", name):
        raise InputError(f"{name!r} is not a device. Use auto, cpu, cuda or cuda:N.")


def pick_device(name: str) -> str:
    """`auto` is CUDA where there is a GPU."""
    check_device_name(name)
    if name == "cpu":
        return name
    import torch

    count, number = torch.get_device_module(GPU).device_count(), name.partition(":")[2]
    if name == "auto":
        return GPU if count and torch.get_device_module(GPU).is_available() else "cpu"
    if int(number or 0) >= count:
        raise InputError(f"There is no device {name}: PyTorch sees {count} GPUs. Use --device cpu.")
    return f"{GPU}:{int(number)}" if number else GPU


def room(device: str) -> int:
    """The bytes that one pass may take. Not a share of what is free, so that a GPU always forms the same passes."""
    if device == "cpu":
        return _CPU_ROOM
    import torch

    return int(torch.get_device_module(GPU).get_device_properties(device).total_memory) // 4


@cache
def _keep_freed_memory() -> None:
    """glibc hands a pass's arrays back to the system, at once under Dask. Mapping them anew can double its time."""
    if platform.libc_ver()[0] == "glibc":
        for option, size in ((_M_TRIM_THRESHOLD, 2**28), (_M_MMAP_THRESHOLD, 2**25)):
            ctypes.CDLL(None).mallopt(option, size)


@dataclass
class Passes:
    """Runs of items whose costs add up to at most `size`. A costlier item goes alone."""

    size: int

    def split(self, costs: np.ndarray) -> Iterator[np.ndarray]:
        spent, first = np.concatenate([[0], np.cumsum(costs)]), 0
        while first < len(costs):
            end = max(int(np.searchsorted(spent, spent[first] + self.size, side="right")) - 1, first + 1)
            yield np.arange(first, end)
            first = end

    def run(
        self, work: Callable[[np.ndarray], Result], costs: np.ndarray, items: np.ndarray | None = None
    ) -> list[Result]:
        """`work` on each pass of `items`, which index `costs`. Running out of memory halves the passes for good."""
        _keep_freed_memory()
        items = np.arange(len(costs)) if items is None else items
        results = []
        for places in self.split(costs[items]):
            part = items[places]
            try:
                results.append(work(part))
                continue
            except Exception as error:
                if len(part) == 1 or not is_out_of_memory(error):
                    raise
            # Only here, past the handler, has the error let go of the pass's memory.
            self.size = min(self.size, max(int(costs[part].sum()) // 2, 1))
            results += self.run(work, costs, part)
        return results
