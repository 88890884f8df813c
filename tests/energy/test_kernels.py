import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk
from ase.calculators.lj import LennardJones
from ase.cluster import Icosahedron
from ase.constraints import FixAtoms
from ase.optimize import FIRE

from storehouse.energy.descent import Rule
from storehouse.energy.interface import EnergyModel
from storehouse.energy.kernels import GUPTA
from storehouse.energy.loading import load_energy_model
from storehouse.energy.relax import relax
from storehouse.errors import InputError
from tests.helpers import batch_of, slab

LJ, GOLD = load_energy_model("lj"), load_energy_model("gupta")


def rattled(symbols, bond, seed=0, width=0.07):
    atoms = Atoms(symbols, Icosahedron("Ar", 2, latticeconstant=bond * 2**0.5).positions)
    atoms.rattle(width * bond, seed=seed)
    return atoms


class Uncompiled(EnergyModel):
    """A kernel, driven from Python like any other model."""

    def __init__(self, kernel):
        super().__init__({"backend": "wrapped"}, "total", None, "cpu")
        self.kernel, self.calls = kernel, 0

    def _predict(self, batch):
        self.calls += len(batch)
        return self.kernel.evaluate(batch)


def test_lennard_jones_agrees_with_ase():
    atoms = rattled("Ar13", 1.1)
    atoms.calc = LennardJones(rc=1e3)
    energies, forces = LJ.evaluate(batch_of(atoms))
    assert energies[0] == pytest.approx(atoms.get_potential_energy(), abs=1e-9)
    assert forces == pytest.approx(atoms.get_forces(), abs=1e-9)


def test_gupta_forces_are_the_gradient_also_in_an_alloy():
    batch = batch_of(rattled("Pt7Ni4Au2", 2.7))
    step = np.random.default_rng(0).normal(0, 1e-5, batch.positions.shape)
    above, below = (GOLD.evaluate(batch.moved_to(batch.positions + sign * step)).energies[0] for sign in (1, -1))
    assert below - above == pytest.approx(2 * (GOLD.evaluate(batch).forces * step).sum(), rel=1e-6)


@pytest.mark.parametrize("symbol", GUPTA)
def test_each_gupta_metal_has_its_lattice_constant(symbol):
    a, xi, p, q, r0 = GUPTA[symbol]
    crystal = bulk(symbol, cubic=True).repeat(6)
    shells = np.sort(crystal.get_distances(0, range(1, len(crystal)), mic=True))
    scales = np.linspace(0.97, 1.03, 61)
    stretch = scales[:, None] * shells / r0 - 1
    energies = a * np.exp(-p * stretch).sum(1) - xi * np.sqrt(np.exp(-2 * q * stretch).sum(1))
    assert scales[energies.argmin()] == pytest.approx(1, abs=0.012)


@pytest.mark.parametrize(
    ("name", "model", "energy"),
    [("LJ38", LJ, -173.928427), ("LJ75", LJ, -397.492331), ("Au38_gupta", GOLD, -130.540017)],
)
def test_published_minima_have_their_energies(reference, name, model, energy):
    batch = batch_of(ase.io.read(reference / "clusters" / f"{name}.xyz", format="xyz"))
    assert model.evaluate(batch).energies[0] == pytest.approx(energy, abs=1e-6)


@pytest.mark.parametrize("rule", [Rule(1e-3), Rule(1e-3, precondition=True), Rule(1e-3, 1000, fire=True)], ids=str)
def test_the_compiled_loop_is_the_same_relaxer_and_counts_every_call(rule):
    images = [rattled("Au13", 2.8, seed) for seed in range(5)]
    images[0].set_constraint(FixAtoms([1, 2]))
    batch, plain = batch_of(*images), Uncompiled(GOLD)
    compiled, stepped = relax(GOLD, batch, rule), relax(plain, batch, rule)
    assert compiled.converged.all()
    assert compiled.force_calls.tolist() == stepped.force_calls.tolist()
    assert compiled.force_calls.sum() == plain.calls
    assert compiled.positions == pytest.approx(stepped.positions, abs=1e-6)
    assert np.array_equal(compiled.positions[batch.fixed], batch.positions[batch.fixed])


def test_fire_takes_the_steps_of_ase():
    atoms = rattled("Ar13", 1.1, width=0.03)
    result = relax(LJ, batch_of(atoms), Rule(1e-9, 25, fire=True))
    atoms.calc = LennardJones(rc=1e3)
    FIRE(atoms, logfile=None).run(1e-9, steps=25)
    assert result.positions == pytest.approx(atoms.positions, abs=1e-7)


def test_the_preconditioner_saves_force_calls():
    shell = Icosahedron("Ar", 3, latticeconstant=1.55)[:41]
    batch = batch_of(*[shell] * 6)
    batch = batch.moved_to(batch.positions + np.random.default_rng(0).normal(0, 0.04, batch.positions.shape))
    plain, sprung = (relax(LJ, batch, Rule(1e-3, precondition=flag)).force_calls.sum() for flag in (False, True))
    assert sprung < 0.6 * plain


def test_what_a_kernel_cannot_do_is_refused():
    with pytest.raises(InputError, match="for clusters, not periodic"):
        GOLD.evaluate(batch_of(slab()))
    with pytest.raises(InputError, match="does not know Fe"):
        relax(GOLD, batch_of(rattled("Fe13", 2.5)))
