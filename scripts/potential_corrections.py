"""Take out of CHGNet's pairs the errors that DFT can show to be systematic."""

from dataclasses import replace

import numpy as np

from storehouse.geometry.layout import LAYER_GAP, find_layout
from storehouse.geometry.structures import Batch
from storehouse.sources.atoms import to_frame


def corrected(starts, ends, dft_bridge):
    """`starts` and `ends` are lists of `ase.Atoms`; `dft_bridge` has learned from DFT alone."""
    batch = Batch.of([to_frame(start).structure for start in starts])
    layout = find_layout(batch)
    rise = np.concatenate([end.positions[:, 2] for end in ends]) - batch.positions[:, 2]
    owners, is_slab, is_covered = batch.owners, ~layout.adsorbate, layout.anchor >= 0
    known = np.array([start.info["like_dft"] for start in starts])
    is_close_packed = np.array([start.info["facet"] == "111" for start in starts])[owners]

    def mean(values, among):
        return batch.sum(values * among) / np.maximum(batch.sum(among * 1.0), 1)

    def rise_by_dft(structures):
        return dft_bridge.generate(structures)[:, 2] - structures.positions[:, 2]

    layers, left = [], is_slab & ~batch.fixed
    while left.any():
        layers.append(left & (layout.height > batch.max(np.where(left, layout.height, -np.inf))[owners] - LAYER_GAP))
        left = left & ~layers[-1]
    top, *deeper = layers

    # CHGNet's spacings of close-packed layers scatter by 0.1 Å, several times what DFT changes them by. So the top
    # layer gets the mean height that DFT's clean slabs suggest, and deeper ones stay. Moves within a layer are kept.
    bare = [replace(batch[i], fixed=~top[batch.span(i)]).subset(is_slab[batch.span(i)]) for i in range(len(batch))]
    clean, whole = np.zeros(len(rise)), rise_by_dft(batch)
    clean[is_slab] = rise_by_dft(Batch.of(bare))
    induced = np.median(batch.sum((whole - clean) * top)[known & is_covered])  # by one adsorbate, over the layer
    wanted = mean(clean, top) + is_covered * induced / batch.sum(top * 1.0)
    change = (wanted - mean(rise, top))[owners] * (top | layout.adsorbate)
    change -= sum(mean(rise, layer)[owners] * layer for layer in deeper)
    change *= is_close_packed

    # It also binds adsorbates too loosely, by an amount that depends on the binding atom.
    missing = whole - rise - mean(whole - rise, top)[owners]
    anchors = batch.offsets[:-1] + layout.anchor
    binding = np.where(is_covered, batch.numbers[anchors], 0)
    for number in np.unique(binding[known & is_covered]):
        lift = np.median(missing[anchors[known & (binding == number)]])
        change += lift * (layout.adsorbate & (binding == number)[owners])

    moved = [end.copy() for end in ends]
    for index, end in enumerate(moved):
        end.positions[:, 2] += change[batch.span(index)]
    return moved
