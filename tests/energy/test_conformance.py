"""What every back end must do. A new one joins by a line in `BACKENDS`."""

import json

import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from numpy.testing import assert_allclose

from storehouse.energy.descent import Rule
from storehouse.energy.loading import load_energy_model
from storehouse.energy.relax import relax
from storehouse.errors import InputError
from tests.energy import backends
from tests.helpers import batch_of, disguised, slab

BACKENDS = [
    pytest.param(backends.emt, id="emt"),
    pytest.param(backends.ase, id="ase"),
    pytest.param(backends.chgnet, id="chgnet", marks=backends.NEEDS_CHGNET),
    pytest.param(backends.mace, id="mace", marks=backends.NEEDS_MACE),
    pytest.param(backends.uma, id="uma", marks=backends.NEEDS_UMA),
]
NOISE = 2e-4  # eV and eV/Å: the networks' single precision
KINDS = ["slab", "open slab", "molecule"]


@pytest.fixture(scope="module", params=BACKENDS)
def backend(request, tmp_path_factory):
    return request.param(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def model(backend):
    return load_energy_model(backend[0])


def rattled(atoms):
    atoms.positions += np.random.default_rng(0).normal(0, 0.08, atoms.positions.shape)
    return atoms


def hydroxyl():
    return rattled(slab("OH", size=(2, 2, 2)))


def open_slab():
    """Periodic in the plane only, and without a third cell vector."""
    atoms = rattled(slab("CO", "ontop", "Cu", height=1.9, size=(2, 1, 3)))
    atoms.pbc[2], atoms.cell[2] = False, 0
    return atoms


def mixture():
    return [molecule("H2"), hydroxyl(), rattled(molecule("H2O")), open_slab(), rattled(molecule("CH4"))]


def assert_same(first, second):
    assert_allclose(first[0], second[0], rtol=0, atol=NOISE)
    assert_allclose(first[1], second[1], rtol=0, atol=NOISE)


def test_it_gives_an_energy_per_structure_and_a_force_per_atom(model):
    batch = batch_of(*mixture())
    before = batch.positions.copy()
    energies, forces = model.evaluate(batch)
    assert (energies.shape, forces.shape) == ((5,), before.shape)
    assert energies.dtype == forces.dtype == np.float64
    assert np.array_equal(batch.positions, before)
    # Weaker forces would let the other tests pass within their tolerances.
    assert (batch.max(np.abs(forces).max(axis=1)) > 100 * NOISE).all()


def test_its_identity_is_plain_json_and_repeats(backend, model):
    identity = model.identity
    assert (identity.kind, identity.weights, model.kind, model.device) == ("potential", None, "total", "cpu")
    assert json.loads(json.dumps(identity.settings)) == identity.settings
    assert load_energy_model(backend[0]).identity.key == identity.key


@pytest.mark.parametrize("atoms", [hydroxyl(), open_slab(), rattled(molecule("H2O"))], ids=KINDS)
def test_forces_are_the_slope_of_the_energy(model, atoms):
    batch, step = batch_of(atoms), 4e-3
    forces = model.evaluate(batch).forces
    along_forces = forces / np.linalg.norm(forces)
    at_random = np.random.default_rng(1).normal(0, 0.3, forces.shape)
    for direction in (along_forces, at_random):
        behind, ahead = (
            model.evaluate(batch.moved_to(batch.positions + shift * direction)).energies[0] for shift in (-step, step)
        )
        assert (behind - ahead) / (2 * step) == pytest.approx((forces * direction).sum(), rel=0.01, abs=0.005)


@pytest.mark.parametrize("atoms_per_pass", [1000, 11, 1])
def test_a_result_does_not_depend_on_its_batch(model, monkeypatch, atoms_per_pass):
    energies, forces = zip(*(model.evaluate(batch_of(atoms)) for atoms in mixture()), strict=True)
    monkeypatch.setattr(model.passes, "size", atoms_per_pass)
    assert_same(model.evaluate(batch_of(*mixture())), (np.concatenate(energies), np.concatenate(forces)))


@pytest.mark.parametrize("atoms", [hydroxyl(), open_slab(), rattled(molecule("CH4"))], ids=KINDS)
def test_rotating_shifting_and_reordering_change_nothing(model, atoms):
    other, rotation, order = disguised(atoms, seed=2)
    energies, forces = model.evaluate(batch_of(atoms))
    assert_same(model.evaluate(batch_of(other)), (energies, forces[order] @ rotation))


def test_it_agrees_with_the_calculator_of_its_library_in_a_roomy_box(backend, model):
    for atoms in mixture():
        boxed = atoms.copy()
        boxed.center(vacuum=10, axis=np.flatnonzero(~atoms.pbc).tolist())
        boxed.pbc, boxed.calc = True, backend[1]
        expected = boxed.get_potential_energy(), boxed.get_forces(apply_constraint=False)
        assert_same(model.evaluate(batch_of(atoms)), expected)


def test_a_cell_that_is_not_periodic_is_ignored(model):
    cramped = molecule("H2O", cell=[2.5, 2.5, 2.5])
    assert_same(model.evaluate(batch_of(cramped)), model.evaluate(batch_of(molecule("H2O"))))


def test_atoms_beyond_the_cutoff_feel_nothing(model):
    apart = Atoms("O2", [(0, 0, 0), (0, 0, 15)])
    alone, among = model.evaluate(batch_of(apart)), model.evaluate(batch_of(hydroxyl(), apart))
    assert_same((among.energies[1:], among.forces[-2:]), (alone.energies, np.zeros((2, 3))))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_coincident_atoms_do_not_spoil_their_batch(model):
    broken = hydroxyl()
    broken.positions[-1] = broken.positions[-2]
    energies, forces = model.evaluate(batch_of(broken, molecule("H2O")))
    assert_same((energies[1:], forces[-3:]), model.evaluate(batch_of(molecule("H2O"))))


def test_an_unknown_element_is_named(model):
    assert model.elements is None or ("Pt" in model.elements and "Og" not in model.elements)
    with pytest.raises(InputError, match="Og"):
        model.evaluate(batch_of(hydroxyl(), slab("Og")))


def test_the_relaxer_takes_it_downhill(model):
    batch = batch_of(hydroxyl(), rattled(molecule("H2O")))
    result = relax(model, batch, Rule(fmax=1e-3, max_steps=4))
    assert (result.energies < model.evaluate(batch).energies - NOISE).all()
    assert_same(model.evaluate(batch.moved_to(result.positions)), (result.energies, result.forces))


def relaxed_on(device, name):
    return relax(backends.load_on(device, name), batch_of(*mixture()), Rule(max_steps=2))[1:3]


def test_a_gpu_agrees_with_the_cpu(backend, both):
    assert_same(*both(relaxed_on, backend[0]))


def test_it_prints_nothing_to_stdout(backend, capfd):
    load_energy_model(backend[0]).evaluate(batch_of(hydroxyl()))
    assert capfd.readouterr().out == ""
