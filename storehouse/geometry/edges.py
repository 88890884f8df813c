"""Neighbours in a resident batch, found on its device."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from storehouse.devices import room
from storehouse.geometry.neighbours import nearest_neighbours
from storehouse.geometry.resident import Resident, ranges

_CANDIDATE_BYTES = 256
_DENSEST = 0.15  # atoms per Å³, for guessing the number of candidates


class Edges(NamedTuple):
    centres: Tensor  # (edges,)
    others: Tensor  # (edges,)
    shifts: Tensor  # (edges, 3) the lattice vector that takes the other atom to its image
    vectors: Tensor  # (edges, 3) from the centre to that image


def edges_within(batch: Resident, cutoff: float) -> Edges:
    """Each pair of images under `cutoff` apart, in one direction; then all of them again in the other."""
    everyone = torch.arange(len(batch.numbers), device=batch.device)
    halves = [edges for _, edges in _images(batch, everyone, cutoff, once=True)]
    centres, others, shifts, vectors = map(torch.cat, zip(*halves, strict=True))
    both = (centres, others), (others, centres), (shifts, -shifts), (vectors, -vectors)
    return Edges._make(map(torch.cat, both))


def nearest(batch: Resident, centres: Tensor, count: int, cutoff: float) -> tuple[Tensor, Tensor, Tensor]:
    """What `nearest_neighbours` gives. On a CPU its loop, which stops early, is many times faster than tensors."""
    if batch.device.type != "cpu":
        return nearest_by_tensors(batch, centres, count, cutoff)
    atoms, vectors, distances = map(torch.from_numpy, nearest_neighbours(batch.fetch(), centres.numpy(), count, cutoff))
    return atoms, vectors, distances


def nearest_by_tensors(batch: Resident, centres: Tensor, count: int, cutoff: float) -> tuple[Tensor, Tensor, Tensor]:
    # One more slot takes all that are too far down the list.
    atoms, vectors = centres[:, None].repeat(1, count + 1), batch.positions.new_zeros(len(centres), count + 1, 3)
    vectors[:, :, 0] = cutoff
    for rows, edges in _images(batch, centres, cutoff, once=False):
        order = (rows + edges.vectors.norm(dim=1) / (2 * cutoff)).argsort(stable=True)
        slots = (torch.arange(len(rows), device=batch.device) - torch.searchsorted(rows, rows)).clamp(max=count)
        atoms[rows, slots], vectors[rows, slots] = edges.others[order], edges.vectors[order]
    return atoms[:, :count], vectors[:, :count], vectors[:, :count].norm(dim=2)


def _images(batch: Resident, centres: Tensor, cutoff: float, once: bool) -> Iterator[tuple[Tensor, Edges]]:
    """The edges of as many centres at a time as there is room for, after their centres' places in `centres`."""
    fractions = (batch.duals[batch.owners] * batch.positions[:, None]).sum(2)
    reaches = cutoff * batch.duals.norm(dim=2)
    candidates = int(batch.sizes.max() + _DENSEST * (2 * cutoff) ** 3)
    at_once = max(room(str(batch.device)) // (2 * _CANDIDATE_BYTES * candidates), 1)
    for first in range(0, len(centres), at_once):
        own = centres[first : first + at_once]
        homes = batch.owners[own]
        lowest_other = own if once else batch.firsts[homes]
        rows, others = ranges(lowest_other, (batch.firsts + batch.counts)[homes] - lowest_other)
        own, homes = own[rows], homes[rows]

        # Each pair's box of lattice steps that can lie within reach, unrolled.
        apart = fractions[own] - fractions[others]
        lowest = (apart - reaches[homes]).ceil()
        spans = ((apart + reaches[homes]).floor() - lowest + 1).nan_to_num(0).long()
        boxes = spans[:, 0] * spans[:, 1] * spans[:, 2]
        pairs, numbers = ranges(torch.zeros_like(boxes), boxes)
        wide, deep, _ = spans[pairs].unbind(1)
        steps = lowest[pairs] + torch.stack([numbers % wide, numbers // wide % deep, numbers // (wide * deep)], 1)

        own, others = own[pairs], others[pairs]
        shifts = (steps[:, :, None] * batch.bases[homes[pairs]]).sum(1)
        vectors = batch.positions[others] - batch.positions[own] + shifts
        # An atom's own box is symmetric, so it sits in the middle, and its images pair up around it.
        middle = boxes[pairs] // 2
        is_wanted = (own != others) | (numbers > middle if once else numbers != middle)
        kept = (is_wanted & (vectors.square().sum(1) < cutoff**2)).nonzero()[:, 0]
        yield first + rows[pairs[kept]], Edges(own[kept], others[kept], shifts[kept], vectors[kept])
