import numpy as np
import pytest
import torch

from storehouse.energy.loading import load_energy_model
from storehouse.evolver.paper import Diffusion, PaperSearch, PaperSettings, novelty, roulette, violation
from storehouse.geometry.clusters import System

QUICK = PaperSettings(population=16, radii=[4.0] * 3, timesteps=40, training_steps=30)


def test_fitness_is_scaled_over_the_buffer_and_unphysical_energies_are_penalised():
    chances = roulette(np.array([-100.0, -150.0, -200.0, -9000.0]), np.array([False, False, False, True]), 2.0)
    assert chances[:3] / chances[0] == pytest.approx(np.exp([0, 1, 2]))
    assert chances[3] < 1e-6


def test_novelty_is_highest_far_from_the_crowd():
    rows = np.random.default_rng(0).normal(size=(40, 6))
    rows[7] += 8
    assert novelty(rows).argmax() == 7


def test_the_guiding_potential():
    points = torch.tensor([[[0.0, 0, 0], [0.5, 0, 0], [0, 0, 3]]])
    closest = torch.full((3, 3), 2.0)
    assert violation(points, closest, torch.full((3,), 2.0)).item() == pytest.approx(1.5**2 + 1)
    assert violation(points, closest, torch.tensor([1.0, 1, 4])).item() == pytest.approx(1.5**2)


def test_guidance_alone_steers_an_untrained_model_into_the_ellipsoid():
    def spread(radii):
        torch.manual_seed(0)
        model = Diffusion(System.named("LJ8"), PaperSettings(16, radii, timesteps=400), 1.0)
        return model.reverse(torch.randn(16, 24), 400, torch.zeros(16, 2)).view(-1, 3).abs().mean(0)

    x, _, z = spread([3.0, 3.0, 0.3])
    assert z < 0.5 * x
    assert z < 0.3 * spread(None)[2]


def test_generations_have_crossovers_and_a_restored_run_goes_on_alike():
    def new():
        return PaperSearch(System.named("Au7"), load_energy_model("gupta"), 3, None, QUICK)

    search, copy = new(), new()
    first = search.step(10**6)
    copy.restore(search.save())
    second, again = search.step(10**6), copy.step(10**6)
    assert [each.proposal.operator for each in second] == ["crossover"] * 2 + ["diffusion"] * 14
    assert {len(second[0].proposal.parents)} == {2}
    assert set(second[0].proposal.parents) <= {each.number for each in first}
    assert [each.outcome.energy for each in second] == [each.outcome.energy for each in again]
    assert sum(each.outcome.is_minimum for each in second) > 8
