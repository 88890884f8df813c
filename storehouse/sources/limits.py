"""What every structure that comes in must satisfy."""

from functools import lru_cache

import numpy as np
from ase.data import chemical_symbols

from storehouse.errors import InputError
from storehouse.geometry.structures import Structure

MOST_ATOMS = 5000
FARTHEST = 1e5  # Å
FLAT_CELL = 0.05  # Å, the smallest singular value of the periodic vectors
_ELEMENTS = frozenset(range(1, len(chemical_symbols)))


def check_count(atoms: int) -> None:
    if not 0 < atoms <= MOST_ATOMS:
        raise InputError(f"it has {atoms:,} atoms; the limits are 1 and {MOST_ATOMS:,}")


def checked_structure(numbers: np.ndarray, positions: np.ndarray, cell: np.ndarray, pbc: np.ndarray) -> Structure:
    """With every atom free."""
    check_count(len(numbers))
    if not _ELEMENTS.issuperset(numbers.tolist()):
        raise InputError("it has an atom that is not a chemical element")
    if not (_is_near(positions) and _is_near(cell)):
        raise InputError(f"its coordinates or cell are NaN, infinite or beyond {FARTHEST:,.0f} Å")
    if _is_flat(cell.tobytes(), pbc.tobytes()):
        raise InputError("it is periodic, but its cell is zero or flat")
    # Adding zero turns -0.0 into 0.0, so that equal coordinates have equal bytes.
    return Structure(numbers.astype("u1"), positions + 0.0, np.zeros(len(numbers), bool), cell + 0.0, pbc.copy())


def _is_near(vectors: np.ndarray) -> bool:
    """The first test is the quicker, and settles it for nearly all."""
    return bool(np.vdot(vectors, vectors) < FARTHEST**2 or np.abs(vectors).max() < FARTHEST)


@lru_cache(maxsize=4096)
def _is_flat(cell: bytes, pbc: bytes) -> bool:
    vectors = np.frombuffer(cell).reshape(3, 3)[np.frombuffer(pbc, bool)]
    return bool(len(vectors) and np.linalg.svd(vectors, compute_uv=False).min() < FLAT_CELL)
