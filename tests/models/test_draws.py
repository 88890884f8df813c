import numpy as np
import torch
from scipy import stats

from storehouse.models.draws import Draws

ITEMS = torch.arange(20_000)


def test_they_have_their_distributions_and_are_independent():
    draws = Draws(0, 1)
    uniform, normal, other = draws.uniform(ITEMS, 3), draws.normal(ITEMS, 3), Draws(0, 2).uniform(ITEMS, 3)
    assert stats.kstest(uniform.flatten(), "uniform").pvalue > 0.01
    assert stats.kstest(normal.flatten(), "norm").pvalue > 0.01
    columns = torch.cat([uniform, normal, other, uniform.roll(1, 0)], 1)
    assert np.abs(np.corrcoef(columns.T) - np.eye(12)).max() < 0.03


def test_an_items_numbers_do_not_depend_on_its_company():
    some = torch.tensor([19_999, 5, 7])
    assert torch.equal(Draws(3).normal(some, 2), Draws(3).normal(ITEMS, 2)[some])
