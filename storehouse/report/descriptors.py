"""Invariant descriptors of clusters, and their projection onto a plane."""

from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec

import numpy as np
from scipy.optimize import brentq
from scipy.spatial.distance import pdist, squareform
from scipy.special import sph_harm_y_all, spherical_jn

from storehouse.errors import InputError
from storehouse.geometry.structures import Structure

ORDER = 5  # the paper's n_max, which gives 21 numbers
CUTOFF = 2.2  # bonds: past the fourth shell of fcc
INSTALL_UMAP = "pip install '.[umap]'"
FEWEST_FOR_UMAP = 15
_GRID = np.linspace(0, 1, 400)  # distances, over the cutoff


def typical_bond(positions: np.ndarray) -> float:
    distances = squareform(pdist(positions))
    np.fill_diagonal(distances, np.inf)
    return float(distances.min(axis=1).mean())


@cache
def radial_basis(degree: int) -> np.ndarray:
    """(functions, grid): orthonormal sums of spherical Bessel functions that fade smoothly to zero at the cutoff."""
    scan = np.arange(1.0, 40.0, 0.5)
    brackets = scan[:-1][np.diff(np.sign(spherical_jn(degree, scan))) != 0][: ORDER - degree + 2]
    zeros = np.array([brentq(lambda x: spherical_jn(degree, x), start, start + 0.5) for start in brackets])
    unit_slope = spherical_jn(degree, zeros[:, None] * _GRID) / (zeros * spherical_jn(degree + 1, zeros))[:, None]
    smooth = np.diff(unit_slope, axis=0)
    overlaps = (smooth * _GRID**2) @ smooth.T * _GRID[1]
    return np.linalg.solve(np.linalg.cholesky(overlaps), smooth)


def describe(cluster: Structure) -> np.ndarray:
    """The power spectrum of each atom's neighbours, summed over atoms. Rotation, order and size do not change it.

    An alloy has a second spectrum, with atoms weighted by element, so that swapping two atoms shows.
    """
    vectors = (cluster.positions[None] - cluster.positions[:, None]) / (CUTOFF * typical_bond(cluster.positions))
    lengths = np.linalg.norm(vectors, axis=2)
    centres, others = np.nonzero((lengths > 0) & (lengths < 1))
    (x, y, z), r = vectors[centres, others].T, lengths[centres, others]
    harmonics = sph_harm_y_all(ORDER, ORDER, np.arctan2(np.hypot(x, y), z), np.arctan2(y, x))
    kinds = np.unique(cluster.numbers, return_inverse=True)[1]
    weights = np.array([np.ones(len(r)), *([((kinds - kinds.mean()) / kinds.std())[others]] if kinds.any() else [])])
    firsts = np.flatnonzero(np.diff(centres, prepend=-1))
    spectra = []
    for degree in range(ORDER + 1):
        radial = np.array([np.interp(r, _GRID, function) for function in radial_basis(degree)])
        # A negative order mirrors the positive one, which therefore counts twice.
        terms = (weights[:, None] * radial)[:, :, None] * harmonics[degree, : degree + 1]
        power = (np.abs(np.add.reduceat(terms, firsts, axis=-1)) ** 2).sum(axis=-1)
        spectra.append(2 * power.sum(axis=-1) - power[..., 0])
    return np.concatenate(spectra, axis=1).ravel()


def chosen_projection(name: str) -> str:
    has_umap = find_spec("umap") is not None
    if name == "umap" and not has_umap:
        raise InputError(f"UMAP is not installed. In a clone of storehouse, run: {INSTALL_UMAP}")
    return name if name != "auto" else "umap" if has_umap else "pca"


def project(clusters: Sequence[Structure], projection: str) -> np.ndarray:
    """(clusters, 2), by `umap` with the paper's settings or by `pca`."""
    descriptors = np.array([describe(cluster) for cluster in clusters])
    if projection == "umap":
        from umap import UMAP

        neighbours = min(100, len(clusters) - 1)
        repeatable = {"random_state": 0, "n_jobs": 1, "compatibility_layout": True}
        mapper = UMAP(n_neighbors=neighbours, min_dist=1.0, metric="correlation", **repeatable)
        return mapper.fit_transform(descriptors)
    standard = (descriptors - descriptors.mean(axis=0)) / np.maximum(descriptors.std(axis=0), 1e-9)
    left, sizes, _ = np.linalg.svd(standard, full_matrices=False)
    return left[:, :2] * sizes[:2]
