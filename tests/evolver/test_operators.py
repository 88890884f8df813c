import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from storehouse.energy.loading import load_energy_model
from storehouse.energy.relax import relax
from storehouse.evolver import moves, score
from storehouse.evolver.adaptive import AdaptiveSearch
from storehouse.evolver.packing import grown
from storehouse.evolver.symmetry import orbit, point_groups
from storehouse.geometry.clusters import System, survey
from storehouse.geometry.structures import Batch

SEEDS = (moves.random_seed, moves.symmetric_seed, moves.symmetric_noise, moves.planar_seed, moves.cage_seed)


def asymmetry(points, group):
    return max(cdist(points @ matrix.T, points).min(axis=1).max() for matrix in group)


def trained(name, model, calls=1500):
    search = AdaptiveSearch(System.named(name), load_energy_model(model), 0, None, ["random", "noise", "diffusion"])
    while search.force_calls < calls:
        search.step(calls)
    return search


def test_the_point_groups_have_their_orders():
    assert [len(group) for group in point_groups()[-9:]] == [6, 12, 12, 24, 24, 12, 24, 48, 120]


@given(st.integers(0, 10**6), st.sampled_from(["LJ2", "LJ3", "LJ5", "Au13", "Pt13Ni6", "Au60"]))
def test_every_move_gives_all_atoms_without_a_collision(seed, name):
    system, rng = System.named(name), np.random.default_rng(seed)
    radii = system.radii()
    made = [make(radii, rng) for make in SEEDS]
    made += [change(made[0], radii, rng) for change in (moves.move_surface, moves.add_noise)]
    made += [
        moves.resized(moves.random_seed(np.full(len(radii) + more, radii.mean()), rng), radii, rng) for more in (-1, 2)
    ]
    for points in made:
        assert points.shape == (len(system), 3)
        assert survey(points, radii).closest > 0.65


@pytest.mark.parametrize("group", point_groups()[::3], ids=len)
def test_growth_keeps_the_symmetry(group):
    rng = np.random.default_rng(1)
    points = grown(orbit(rng.normal(size=3) * 0.6, group, 0.85), 1.0, 40, 0.2, rng, group)
    assert len(points) >= 40
    assert asymmetry(points, group) < 1e-6


def test_a_surface_move_fills_the_hole():
    system, rng = System.named("LJ13"), np.random.default_rng(0)
    whole = np.concatenate([np.zeros((1, 3)), orbit(np.array([0, 0.57, 0.93]), point_groups()[-1], 0.5)])
    whole[1] = 2 * whole[np.argsort(whole @ whole[1])[:3]].mean(axis=0)
    whole = relax(load_energy_model("lj"), Batch.of([system.at(whole)])).positions
    starts = [whole, *(moves.move_surface(whole, system.radii(), rng) for _ in range(20))]
    energies = relax(load_energy_model("lj"), Batch.of([system.at(points) for points in starts])).energies
    assert np.percentile(energies[1:], 25) < -44.3 < -42 < energies[0]


def test_the_score_is_the_gradient_and_is_equivariant():
    system, rng = System.named("Pt7Ni4"), np.random.default_rng(0)
    species = (system.numbers == 78).astype(int)
    field = score.field_of(species, system.radii(), rng.normal(0, 0.3, score.coefficient_count(2)), 5.0, 2.6)
    points = moves.random_seed(system.radii(), rng)

    def at(positions):
        forces = np.empty(positions.size)
        return score.evaluate(field, positions.ravel(), forces), forces.reshape(-1, 3)

    energy, forces = at(points)
    step = rng.normal(0, 2e-3, points.shape)
    assert at(points - step)[0] - at(points + step)[0] == pytest.approx(2 * (forces * step).sum(), rel=5e-3)
    mirror = -Rotation.random(rng=rng).as_matrix()
    assert at(points @ mirror + 1)[0] == pytest.approx(energy, abs=1e-3)
    assert at(points @ mirror + 1)[1] == pytest.approx(forces @ mirror, abs=1e-3)


@pytest.mark.parametrize(("name", "model"), [("LJ19", "lj"), ("Pt13Ni6", "gupta")])
def test_the_denoiser_learns_to_land_near_the_models_minima(name, model):
    search, rng = trained(name, model), np.random.default_rng(1)
    noisy = [moves.random_seed(search.system.radii(), rng) for _ in range(8)]
    denoised = [search.denoiser.denoise(points, 0.3, 200, rng)[0] for points in noisy]
    before, after = (
        np.abs(search.model.evaluate(Batch.of([search.system.at(points) for points in each])).forces).mean()
        for each in (noisy, denoised)
    )
    assert after < 0.15 * before
