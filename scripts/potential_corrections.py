"""Take out of CHGNet's pairs the errors that DFT can show to be systematic."""

import numpy as np

from storehouse.geometry.layout import LAYER_GAP, find_layout
from storehouse.geometry.structures import Batch
from storehouse.sources.atoms import to_frame

RIDGE = 0.3  # pairs' worth of pull on each element's offset, towards the common one


def corrected(starts, ends, dft_bridge):
    """`starts` and `ends` are lists of `ase.Atoms`; `dft_bridge` has learned from DFT alone."""
    batch = Batch.of([to_frame(start).structure for start in starts])
    layout = find_layout(batch)
    rise = np.concatenate([end.positions[:, 2] for end in ends]) - batch.positions[:, 2]
    owners, is_slab = batch.owners, ~layout.adsorbate

    def labelled(name, value=True):
        return np.array([start.info[name] == value for start in starts])

    def mean(values, among):
        return batch.sum(values * among) / np.maximum(batch.sum(among * 1.0), 1)

    top = batch.max(np.where(is_slab, layout.height, -np.inf))[owners]
    in_top = is_slab & (layout.height > top - LAYER_GAP)

    # A random alloy's lattice is only an estimate, here as in users' slabs, and is not theirs to change. So the
    # swelling that the deepest free layer shows is taken out of every layer.
    above_fixed = np.minimum(layout.height, top) - batch.max(np.where(batch.fixed, layout.height, -np.inf))[owners]
    spacing = -batch.max(np.where(batch.fixed, -np.inf, -above_fixed))[owners]
    layers = np.where(batch.fixed, 0, np.rint(above_fixed / spacing))
    change = -(labelled("shuffled") * mean(rise, is_slab & (layers == 1)))[owners] * layers

    # CHGNet pulls a close-packed top layer in too far, by an amount that depends on its elements.
    missing = dft_bridge.generate(batch)[:, 2] - batch.positions[:, 2] - rise
    shares = np.column_stack([mean(batch.numbers == number, in_top) for number in np.unique(batch.numbers[in_top])])
    known, lacking = labelled("like_dft"), mean(missing, in_top)
    common, seen = np.median(lacking[known]), shares[known]
    offsets = np.linalg.solve(seen.T @ seen + RIDGE * np.eye(seen.shape[1]), seen.T @ (lacking[known] - common))
    change += (labelled("facet", "111") * (common + shares @ offsets))[owners] * (in_top | layout.adsorbate)

    # It also binds adsorbates too loosely, by an amount that depends on the binding atom.
    anchors = batch.offsets[:-1] + layout.anchor
    binding = np.where(layout.anchor >= 0, batch.numbers[anchors], 0)
    for number in np.unique(binding[known & (binding > 0)]):
        lift = np.median((missing - lacking[owners])[anchors[known & (binding == number)]])
        change += lift * (layout.adsorbate & (binding == number)[owners])

    moved = [end.copy() for end in ends]
    for index, end in enumerate(moved):
        end.positions[:, 2] += change[batch.span(index)]
    return moved
