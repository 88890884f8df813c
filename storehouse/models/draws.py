"""Random numbers that are made on the device, and are the same on every device. PyTorch's own are not."""

import math

import numpy as np
import torch
from torch import Tensor

# SplitMix64 (Steele, Lea and Flood, 2014), as signed integers
_STRIDE = 0x9E3779B97F4A7C15 - 2**64
_ROUNDS = ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64))


class Draws:
    """An item's numbers depend on the seeds, the number of earlier calls and its own index, not on its company."""

    def __init__(self, *seeds: int) -> None:
        self._keys = np.random.default_rng(seeds)

    def uniform(self, items: Tensor, count: int) -> Tensor:
        """(items, count), strictly between 0 and 1."""
        counters = items[:, None] * count + torch.arange(count, device=items.device)
        bits = counters * _STRIDE + int(self._keys.integers(2**63))
        for shift, factor in _ROUNDS:
            bits = (bits ^ _high(bits, shift)) * factor
        return (_high(bits ^ _high(bits, 31), 12).double() + 0.5) / 2**52

    def normal(self, items: Tensor, count: int) -> Tensor:
        return math.sqrt(2) * torch.erfinv(2 * self.uniform(items, count) - 1)


def _high(bits: Tensor, shift: int) -> Tensor:
    """A shift to the right that brings in zeros."""
    return (bits >> shift) & (2 ** (64 - shift) - 1)
