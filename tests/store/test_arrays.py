import numpy as np
import pytest
from ase.calculators.singlepoint import SinglePointCalculator
from hypothesis import given
from hypothesis import strategies as st

from storehouse import InputError
from storehouse.hashing import content_key, content_keys
from tests.helpers import batch_of, rows, scalar, slab, table_sizes


def as_arrays(images):
    return {name: value.copy() for name, value in vars(batch_of(*images)).items()}


@given(st.lists(st.tuples(st.binary(), st.binary()), min_size=1))
def test_keys_in_bulk_are_the_same_keys(parts):
    assert content_keys(*zip(*parts, strict=True)) == [content_key(*row) for row in parts]


@pytest.mark.parametrize("stage", ["initial", "relaxed"])
def test_labelled_arrays_give_the_rows_of_an_ingest_and_read_back_exactly(store, new_store, stage):
    slow, kinds = new_store(), [slab("O"), slab("OH", metal="Pd")]
    images = [kinds[index % 2].copy() for index in range(121)]
    energies = np.random.default_rng(0).normal(size=len(images)) * 10.0 ** np.linspace(-9, 20, len(images))
    energies[5] = np.nan
    for seed, (atoms, energy) in enumerate(zip(images, energies, strict=True)):
        atoms.rattle(0.002, seed)
        atoms.calc = None if np.isnan(energy) else SinglePointCalculator(atoms, energy=energy)
    for each in (store, slow):
        each.ingest_structures(kinds, stage="initial")
    slow.ingest_structures(images, stage=stage, method="mine")
    arrays, like = as_arrays(images) | {"energies": energies}, np.arange(len(images)) % 2 + 1
    store.write_arrays(as_arrays(images[:3]) | {"energies": energies[:3]}, stage=stage, method="mine", like=like[:3])
    report = store.write_arrays(arrays, stage=stage, method="mine", like=like)
    assert (report.added[f"{stage} structures"], report.added["energies"], report.known.total()) == (118, 117, 3)

    for sql in (
        "SELECT * EXCLUDE (id, source_id, job_id) FROM raw.structures ORDER BY id",
        "SELECT s.key, e.key, energy FROM raw.energies e JOIN raw.structures s ON s.id = structure_id ORDER BY s.id",
    ):
        assert rows(store, sql) == rows(slow, sql)
    back = store.read_arrays(stage=stage, where="structure_id > 2", model="mine")
    for name, values in arrays.items():
        np.testing.assert_array_equal(back[name], values)
    assert not store.write_arrays(back, stage=stage, method="mine").added.total()


def test_unlabelled_arrays_are_examined(store):
    store.write_arrays(as_arrays([slab("O"), slab("O", height=6)]), stage="relaxed")
    assert rows(store, "SELECT alloy, site_kind, flagged FROM structures")[0] == ("Pt", "hollow", False)
    assert scalar(store, "SELECT count(*) FROM structures WHERE flagged") == 1
    assert store.read_arrays()["offsets"].tolist() == [0, 13, 26]
    assert store.read_arrays(stage="sampled")["positions"].shape == (0, 3)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"positions": np.full((13, 3), np.nan)}, {}, "Entry 0: its coordinates"),
        ({"positions": np.zeros((12, 3))}, {}, r"shape \(13, 3\)"),
        ({"numbers": np.full(13, 300)}, {}, "not a chemical element"),
        ({"cells": np.ones((1, 3, 3))}, {}, "zero or flat"),
        ({"offsets": [0, 5]}, {}, "must rise"),
        ({"forces": np.zeros((13, 3))}, {}, "would not be stored"),
        ({"energies": [1.0]}, {}, "need the `method`"),
        ({}, {"like": [7]}, "not stored"),
        ({}, {"like": [1]}, "does not have the atoms"),
    ],
)
def test_bad_arrays_store_nothing(new_store, change, options, message):
    (store := new_store()).ingest_structures(slab("H"), stage="initial")
    before = table_sizes(store.location)
    with pytest.raises(InputError, match=message):
        store.write_arrays(as_arrays([slab("O")]) | change, stage="initial", **options)
    assert table_sizes(store.location) == before
