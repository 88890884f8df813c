"""The denoiser's score: the downhill gradient of a learned energy, and so equivariant.

The energy is linear in its coefficients. Each pair of elements has a free curve of distance. Each element has
terms in two densities of neighbours, and in their dipole and quadrupole, which tell an edge from a sheet or a core.
Everything is in single precision and laid out in padded rows, so that the loops over neighbours vectorise.
"""

from typing import NamedTuple

import numpy as np

from storehouse.threads import compiled

NEAREST, FARTHEST = 0.8, 2.7  # bonds that the curves span
CURVE_TERMS, ATOM_TERMS = 8, 6

_F = np.float32
_0, _1, _2, _3, _4 = _F(0), _F(1), _F(2), _F(3), _F(4)
# Nearness is linear in 1/r²: zero at FARTHEST and one at a bond's length.
_OFFSET, _SLOPE = _F(FARTHEST**-2), _F(1 / (1 - FARTHEST**-2))
_TOP = _F((NEAREST**-2 - FARTHEST**-2) / (1 - FARTHEST**-2))
_TINY = _F(1e-4)


class Field(NamedTuple):
    """Coefficients, spread over one cluster's atoms. Rows are padded to a multiple of eight with zeros."""

    species: np.ndarray  # (atoms,)
    bonds: np.ndarray  # (atoms, row) squared; zero from an atom to itself
    curves: np.ndarray  # (species, CURVE_TERMS, row)
    atoms: np.ndarray  # (species, ATOM_TERMS)
    wall: float  # what keeps atoms from coming nearer than the curves reach
    unit: float  # the length in which the kernel works


def field_of(species: np.ndarray, radii: np.ndarray, coefficients: np.ndarray, wall: float, unit: float) -> Field:
    count, kinds = len(species), species.max() + 1
    row = (count + 7) // 8 * 8
    bonds, curves = np.zeros((count, row), dtype=_F), np.zeros((kinds, CURVE_TERMS, row), dtype=_F)
    bonds[:, :count] = ((radii[:, None] + radii) / unit) ** 2 * (1 - np.eye(count))
    pair = np.zeros((kinds, kinds), dtype=int)
    pair[np.triu_indices(kinds)] = range(kinds * (kinds + 1) // 2)
    own, shared = np.split(coefficients, [kinds * ATOM_TERMS])
    curves[:, :, :count] = shared.reshape(-1, CURVE_TERMS)[np.maximum(pair, pair.T)[:, species]].transpose(0, 2, 1)
    return Field(species, bonds, curves, own.reshape(kinds, ATOM_TERMS), wall, unit)


def coefficient_count(kinds: int) -> int:
    return kinds * ATOM_TERMS + kinds * (kinds + 1) // 2 * CURVE_TERMS


@compiled
def evaluate(field: Field, positions: np.ndarray, forces: np.ndarray) -> float:
    """The energy. Positions and forces are flat."""
    # Per atom: its place, and the energy's slopes in the two densities, the dipole and the quadrupole.
    rows = np.zeros((14, field.bonds.shape[1]), dtype=_F)
    for i in range(len(field.species)):
        for axis in range(3):
            rows[axis, i] = positions[3 * i + axis] / field.unit
    energy = 0.0
    for i in range(len(field.species)):
        energy += _surroundings(field.bonds, field.atoms, field.species[i], i, rows)
    for i in range(len(field.species)):
        pairs, x, y, z = _pull(field.bonds, field.curves, _F(field.wall), field.species[i], i, rows)
        energy += pairs / 2
        forces[3 * i], forces[3 * i + 1], forces[3 * i + 2] = x / field.unit, y / field.unit, z / field.unit
    return energy


@compiled
def _surroundings(bonds: np.ndarray, atoms: np.ndarray, kind: int, i: int, rows: np.ndarray) -> float:
    wide = close = dx = dy = dz = xx = yy = zz = xy = xz = yz = _0
    for j in range(bonds.shape[1]):
        x, y, z = rows[0, i] - rows[0, j], rows[1, i] - rows[1, j], rows[2, i] - rows[2, j]
        near = min(max((bonds[i, j] / (x * x + y * y + z * z + _TINY) - _OFFSET) * _SLOPE, _0), _TOP)
        weight = near * near * near * near
        wide, close = wide + near * near, close + weight
        dx, dy, dz = dx + weight * x, dy + weight * y, dz + weight * z
        xx, yy, zz = xx + weight * x * x, yy + weight * y * y, zz + weight * z * z
        xy, xz, yz = xy + weight * x * y, xz + weight * x * z, yz + weight * y * z
    mean = (xx + yy + zz) / _3
    xx, yy, zz = xx - mean, yy - mean, zz - mean
    wide_root, close_root = np.sqrt(wide + 0.01), np.sqrt(close + 0.01)
    dipole, quadrupole = 2 * atoms[kind, 4], 2 * atoms[kind, 5]
    rows[3, i] = atoms[kind, 1] / (2 * wide_root)
    rows[4, i] = atoms[kind, 2] / (2 * close_root) + atoms[kind, 3] * close / 50
    rows[5, i], rows[6, i], rows[7, i] = dipole * dx, dipole * dy, dipole * dz
    rows[8, i], rows[9, i], rows[10, i] = quadrupole * xx, quadrupole * yy, quadrupole * zz
    rows[11, i], rows[12, i], rows[13, i] = quadrupole * xy, quadrupole * xz, quadrupole * yz
    energy = atoms[kind, 0] + atoms[kind, 1] * wide_root + atoms[kind, 2] * close_root + atoms[kind, 3] * close**2 / 100
    energy += dipole / 2 * (dx * dx + dy * dy + dz * dz)
    return energy + quadrupole / 2 * (xx * xx + yy * yy + zz * zz + 2 * (xy * xy + xz * xz + yz * yz))


@compiled
def _pull(
    bonds: np.ndarray, curves: np.ndarray, wall: float, kind: int, i: int, rows: np.ndarray
) -> tuple[float, float, float, float]:
    """The energy of the atom's pairs, and the whole force on it."""
    energy = fx = fy = fz = _0
    for j in range(bonds.shape[1]):
        x, y, z = rows[0, i] - rows[0, j], rows[1, i] - rows[1, j], rows[2, i] - rows[2, j]
        inverse = _1 / (x * x + y * y + z * z + _TINY)
        free = max((bonds[i, j] * inverse - _OFFSET) * _SLOPE, _0)
        near = min(free, _TOP)
        curve = slope = _0
        for k in range(CURVE_TERMS):
            slope = slope * (near - _1) + curve
            curve = curve * (near - _1) + curves[kind, k, j]

        dx, dy, dz = rows[5, i] - rows[5, j], rows[6, i] - rows[6, j], rows[7, i] - rows[7, j]
        xy, xz, yz = rows[11, i] + rows[11, j], rows[12, i] + rows[12, j], rows[13, i] + rows[13, j]
        qx = (rows[8, i] + rows[8, j]) * x + xy * y + xz * z
        qy = xy * x + (rows[9, i] + rows[9, j]) * y + yz * z
        qz = xz * x + yz * y + (rows[10, i] + rows[10, j]) * z
        close = rows[4, i] + rows[4, j] + (dx + qx) * x + (dy + qy) * y + (dz + qz) * z
        slope = near * (_2 * (curve + rows[3, i] + rows[3, j]) + near * (slope + _4 * near * close))
        energy += near * near * curve + wall * (free - near)
        push = (wall if free > _TOP else slope) * _2 * _SLOPE * bonds[i, j] * inverse * inverse
        weight = near * near * near * near
        fx += push * x - weight * (dx + _2 * qx)
        fy += push * y - weight * (dy + _2 * qy)
        fz += push * z - weight * (dz + _2 * qz)
    return energy, fx, fy, fz  # type: ignore[return-value]
