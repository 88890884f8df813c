from dataclasses import replace

import numpy as np
import pytest

from storehouse.geometry.adsorbates import tilt
from storehouse.models.loading import new_bridge
from storehouse.models.pairs import Pairs
from storehouse.models.settings import PRESETS
from storehouse.models.training import Trainer
from tests.helpers import batch_of, slab


def test_among_equivalent_answers_the_bridge_picks_one():
    """OH on top leans towards one of three hollows. Averaging them would leave it upright."""
    starts, ends = [], []
    for azimuth in np.radians([30, 150, 270]):
        start = slab("OH", "ontop", height=2.0)
        end = start.copy()
        end.positions[13] = end.positions[12] + [0.9 * np.cos(azimuth), 0.9 * np.sin(azimuth), 0.35]
        starts.append(start)
        ends.append(end)
    pairs = Pairs(list(batch_of(*starts)) * 4, list(batch_of(*ends)) * 4)
    architecture, recipe = PRESETS["default"]
    bridge = new_bridge(replace(architecture, width=32), seed=0)
    trainer = Trainer(bridge, pairs, replace(recipe, epochs=300), seed=0)
    while trainer.steps_done < trainer.total_steps:
        trainer.step()

    generated = pairs.starts.moved_to(bridge.generate(pairs.starts))
    assert np.degrees(tilt(generated, pairs.layout)) == pytest.approx(69, abs=10)
    assert generated[0].positions[13] == pytest.approx(ends[0].positions[13], abs=0.25)


def test_a_pair_that_crosses_the_cell_boundary_takes_the_short_way():
    start, end = slab("O", "ontop"), slab("O", "ontop")
    end.positions[12] -= [0.2, 0.1, 0.0]
    end.wrap()
    assert Pairs(list(batch_of(start)), list(batch_of(end))).moves[12] == pytest.approx([-0.2, -0.1, 0.0])
