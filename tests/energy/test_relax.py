import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from ase.calculators.emt import EMT
from ase.cluster import Icosahedron
from ase.constraints import FixAtoms
from ase.optimize import LBFGS

from storehouse.energy.descent import Rule
from storehouse.energy.interface import EnergyModel, Prediction
from storehouse.energy.loading import load_energy_model
from storehouse.energy.relax import relax
from storehouse.errors import InputError
from tests.helpers import batch_of, slab

MODEL = load_energy_model("emt")


class Altered(EnergyModel):
    """EMT, with its answers passed through `alter(batch, energies, forces)` and its passes recorded."""

    def __init__(self, alter=lambda batch, energies, forces: (energies, forces)):
        super().__init__({"backend": "altered"}, "total", None, "cpu")
        self.alter, self.asked = alter, []

    def _predict(self, batch):
        self.asked.append(batch.sizes.tolist())
        return Prediction(*self.alter(batch, *MODEL.evaluate(batch)))


def rattled(atoms, width, seed=0):
    atoms.rattle(width, seed=seed)
    return atoms


def starts():
    return [
        *(slab(adsorbate, metal=metal) for metal in ("Pt", "Cu", "Au") for adsorbate in ("O", "OH", "CO")),
        *(rattled(slab("O", "hcp", metal), 0.1) for metal in ("Pt", "Ni", "Ag")),
        rattled(Icosahedron("Cu", 2), 0.1),
        molecule("N2"),
    ]


def relaxed_by_ase(atoms, fmax):
    atoms.calc = EMT()
    optimiser = LBFGS(atoms, logfile=None)
    assert optimiser.run(fmax, steps=300)
    return atoms.get_potential_energy(), atoms.positions, optimiser.nsteps + 1


def assert_consistent(batch, result):
    energies, forces = MODEL.evaluate(batch.moved_to(result.positions))
    assert np.array_equal(result.energies, energies)
    assert np.array_equal(result.forces, forces)


def test_it_finds_the_minima_of_ase():
    energies, positions, _ = zip(*(relaxed_by_ase(atoms, 1e-3) for atoms in starts()), strict=True)
    result = relax(MODEL, batch_of(*starts()), Rule(fmax=1e-3))
    assert result.converged.all()
    assert result.energies == pytest.approx(energies, abs=1e-4)
    assert result.positions == pytest.approx(np.concatenate(positions), abs=0.02)


def test_it_needs_no_more_force_calls_than_ase():
    calls = np.array([relaxed_by_ase(atoms, 0.05)[2] for atoms in starts()])
    result = relax(MODEL, batch_of(*starts()))
    assert result.converged.all()
    assert (result.force_calls <= calls).all()
    assert result.force_calls.sum() < 0.75 * calls.sum()


def test_a_result_has_the_same_bits_in_any_batch():
    batch = batch_of(*starts()[7:])
    together = relax(MODEL, batch)
    alone = [relax(MODEL, batch.take(np.array([index]))) for index in range(len(batch))]
    for whole, parts in zip(together, zip(*alone, strict=True), strict=True):
        assert whole.tobytes() == np.concatenate(parts).tobytes()


def test_finished_structures_leave_the_batch():
    model, batch = Altered(), batch_of(molecule("N2"), slab("OH"), Atoms("Cu"))
    result = relax(model, batch)
    evaluated = [size for sizes in model.asked for size in sizes]
    assert result.force_calls.tolist() == [evaluated.count(size) for size in batch.sizes]
    assert result.force_calls[1] > result.force_calls[0] > result.force_calls[2] == 1


def test_fixed_atoms_keep_their_bits_and_their_forces_do_not_count():
    frozen = slab("O")
    frozen.set_constraint(FixAtoms(range(len(frozen))))
    batch = batch_of(slab("OH"), frozen)
    batch.positions[:] = -(batch.positions[0] - batch.positions)  # the first atom, a fixed one, at -0.0
    result = relax(MODEL, batch)
    assert result.positions[batch.fixed].tobytes() == batch.positions[batch.fixed].tobytes()
    assert np.linalg.norm(result.forces[~batch.fixed], axis=1).max() < 0.05 < np.abs(result.forces).max()
    assert result.converged.all()
    assert result.steps[1] == 0


@pytest.mark.parametrize("max_steps", [0, 1, 2, 3])
def test_a_relaxation_that_is_cut_short_says_so_and_stays_consistent(max_steps):
    batch = batch_of(rattled(slab("CO"), 0.2), Atoms("H2", [(0, 0, 0), (0, 0, 0.5)]), molecule("N2"))
    result = relax(MODEL, batch, Rule(fmax=1e-6, max_steps=max_steps))
    assert not result.converged.any()
    assert (result.force_calls == max_steps + 1).all()
    assert_consistent(batch, result)


def test_poor_starts_converge():
    batch = batch_of(
        *(rattled(slab("CO", "ontop", height=height), 0.3) for height in (0.2, 3.2)),
        *(rattled(Icosahedron("Au", 2), 0.8, seed) for seed in range(3)),
        Atoms("Cu8", np.random.default_rng(0).uniform(0, 2, (8, 3))),
        Atoms("Pt2", [(0, 0, 0), (0, 0, 4.5)]),
    )
    result = relax(MODEL, batch)
    assert result.converged.all()
    assert (result.energies < MODEL.evaluate(batch).energies - 1).all()
    assert_consistent(batch, result)


@pytest.mark.parametrize("beyond", [np.nan, np.inf, 1e3])
def test_it_backs_away_from_where_the_model_breaks_down(beyond):
    def walled(batch, energies, forces):
        is_beyond = np.ptp(batch.positions[:, 2]) < bond - 0.01
        return (energies + beyond, forces * beyond) if is_beyond else (energies, forces)

    batch = batch_of(Atoms("Pt2", [(0, 0, 0), (0.1, 0.1, 3.0)]))
    bond = np.ptp(relax(MODEL, batch, Rule(fmax=1e-4)).positions[:, 2])
    result = relax(Altered(walled), batch)
    assert result.converged[0]
    assert result.steps[0] < result.force_calls[0] - 1
    assert_consistent(batch, result)


def test_a_start_without_an_energy_is_returned_unmoved_and_spoils_no_other():
    def without_dimers(batch, energies, forces):
        return np.where(batch.sizes == 2, np.nan, energies), forces * (batch.sizes != 2)[batch.owners, None]

    batch = batch_of(molecule("N2"), slab("O"))
    result = relax(Altered(without_dimers), batch)
    assert result.converged.tolist() == [False, True]
    assert result.force_calls[0] == 1
    assert np.array_equal(result.positions[:2], batch.positions[:2])


def test_it_gives_up_early_when_every_move_fails():
    batch = batch_of(molecule("N2"))

    def only_the_start(moved, energies, forces):
        return energies if np.array_equal(moved.positions, batch.positions) else energies * np.nan, forces

    result = relax(Altered(only_the_start), batch)
    assert (result.converged[0], result.steps[0]) == (False, 0)
    assert result.force_calls[0] < 30
    assert_consistent(batch, result)


def test_noise_in_the_energy_does_not_stall_it():
    rng = np.random.default_rng(0)
    noisy = Altered(lambda batch, energies, forces: (energies + rng.normal(0, 1e-3, len(batch)), forces))
    assert relax(noisy, batch_of(*starts()[:3]), Rule(fmax=1e-3)).converged.all()


@pytest.mark.parametrize("limits", [{"fmax": 0}, {"fmax": np.nan}, {"max_steps": -1}])
def test_impossible_limits_are_refused(limits):
    with pytest.raises(InputError, match="fmax must be positive"):
        relax(MODEL, batch_of(molecule("N2")), Rule(**limits))
