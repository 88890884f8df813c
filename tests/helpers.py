"""Structures and shortcuts that the tests share."""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
from ase import Atoms
from ase.build import add_adsorbate, fcc111
from ase.constraints import FixAtoms
from scipy.spatial.transform import Rotation

from storehouse.geometry.layout import find_layout
from storehouse.geometry.structures import Batch
from storehouse.sources.atoms import to_frame

ROOT = Path(__file__).parent.parent
STARTS, RELAXED = ROOT / "fixtures" / "starts.extxyz", ROOT / "fixtures" / "relaxed.extxyz"
COMMAND = str(Path(sys.executable).with_name("storehouse"))
MOLECULES = {
    "OH": Atoms("OH", [(0, 0, 0), (0, 0, 0.97)]),
    "CO": Atoms("CO", [(0, 0, 0), (0, 0, 1.15)]),
    "CH3": Atoms("CH3", [(0, 0, 0), (1.03, 0, 0.36), (-0.515, 0.892, 0.36), (-0.515, -0.892, 0.36)]),
}


def slab(adsorbate=None, site="fcc", metal="Pt", height=1.5, size=(2, 2, 3), build=fcc111, vacuum=10.0):
    """The top layer is free."""
    atoms = build(metal, size, a=4.0 if metal not in ("Cu", "Ni") else 3.65)
    atoms.set_constraint(FixAtoms(mask=atoms.get_tags() > 1))
    atoms.center(vacuum=vacuum, axis=2)
    if adsorbate:
        add_adsorbate(atoms, MOLECULES[adsorbate].copy() if adsorbate in MOLECULES else adsorbate, height, site)
    atoms.pbc, atoms.info = True, {}
    del atoms.arrays["tags"]
    return atoms


def many_starts(count):
    return [slab("O", height=1.2 + index / count) for index in range(count)]


def disguised(atoms, seed):
    """The same structure, rotated, shifted, reordered and re-wrapped; with the rotation and the order."""
    rng = np.random.default_rng(seed)
    rotation, order = Rotation.random(rng=rng).as_matrix(), rng.permutation(len(atoms))
    other = atoms[order]
    other.positions += rng.uniform(-20, 20, 3)
    other.wrap()
    other.positions += rng.integers(-2, 3, (len(atoms), 3)) * atoms.pbc @ atoms.cell.array
    other.positions, other.cell = other.positions @ rotation, other.cell.array @ rotation
    return other, rotation, order


def batch_of(*images):
    return Batch.of([to_frame(atoms).structure for atoms in images])


def laid_out(*images):
    batch = batch_of(*images)
    return batch, find_layout(batch)


def rows(store, sql):
    return [tuple(row.values()) for row in store.query(sql).to_pylist()]


def scalar(store, sql):
    ((value,),) = rows(store, sql)
    return value


def raw(path, sql):
    """Run SQL on a file behind storehouse's back."""
    with closing(sqlite3.connect(path, timeout=30)) as connection, connection:
        return connection.execute(sql).fetchall()


def table_sizes(path):
    names = raw(path, "SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'stamps'")
    return {name: raw(path, f"SELECT count(*) FROM {name}")[0][0] for (name,) in names}


def execute(store, sql):
    """Change a store on either engine behind storehouse's back."""
    if isinstance(store.location, Path):
        raw(store.location, sql)
    else:
        with store._database().writing() as connection:
            connection.exec_driver_sql(sql)
