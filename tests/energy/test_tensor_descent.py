"""The relaxer on tensors takes the steps that the compiled one takes."""

import numpy as np
import pytest
import torch
from ase import Atoms
from ase.build import molecule
from ase.cluster import Icosahedron
from ase.constraints import FixAtoms

from storehouse.energy.descent import Rule
from storehouse.energy.network import NetworkModel
from storehouse.energy.relax import relax
from tests.energy.test_relax import MODEL, Altered, rattled
from tests.helpers import batch_of, slab


class AsNetwork(NetworkModel):
    def __init__(self, model):
        super().__init__({"backend": "wrapped"}, "total", None, "cpu")
        self.model = model

    def prepare(self, batch):
        return lambda part: tuple(map(torch.tensor, self.model.evaluate(part.fetch())))


def assert_same_course(model, batch, rule, tolerance=1e-6):
    compiled, on_tensors = relax(model, batch, rule), relax(AsNetwork(model), batch, rule)
    for name, expected, found in zip(compiled._fields, compiled, on_tensors, strict=True):
        assert found.dtype == expected.dtype
        assert found == pytest.approx(expected, abs=tolerance, rel=tolerance, nan_ok=True), name
    return on_tensors


@pytest.mark.parametrize(
    "rule", [Rule(1e-3), Rule(max_steps=0), Rule(1e-6, 3), Rule(0.05, 60, fire=True)], ids=lambda rule: repr(rule)
)
def test_on_slabs_and_molecules(rule):
    frozen = slab("O")
    frozen.set_constraint(FixAtoms(range(len(frozen))))
    squeezed = Atoms("H2", [(0, 0, 0), (0, 0, 0.5)])
    batch = batch_of(rattled(slab("O"), 0.15), molecule("N2"), Atoms("Cu"), frozen, squeezed, rattled(slab("N"), 0.3))
    batch.positions[:] = -(batch.positions[0] - batch.positions)  # the first atom, a fixed one, at -0.0
    result = assert_same_course(MODEL, batch, rule)
    assert result.positions[batch.fixed].tobytes() == batch.positions[batch.fixed].tobytes()


def test_past_the_length_of_its_memory():
    result = assert_same_course(MODEL, batch_of(rattled(Icosahedron("Au", 2), 0.5)), Rule(1e-6, 30), 1e-5)
    assert result.force_calls[0] == 31


def test_with_springs():
    batch = batch_of(rattled(Icosahedron("Cu", 2), 0.2), Atoms("Pt"), rattled(Icosahedron("Au", 2)[:6], 0.3))
    result = assert_same_course(MODEL, batch, Rule(1e-3, 12, precondition=True), 2e-3)  # the compiled one's are float32
    assert np.abs(result.positions - relax(MODEL, batch, Rule(1e-3, 12)).positions).max() > 0.01


@pytest.mark.parametrize("fire", [False, True])
@pytest.mark.parametrize("beyond", [np.nan, np.inf, 1e3])
def test_where_the_model_breaks_down(beyond, fire):
    def walled(batch, energies, forces):
        is_beyond = batch.max(batch.positions[:, 2]) < 2.7
        return energies + np.where(is_beyond, beyond, 0), forces * np.where(is_beyond, beyond, 1)[batch.owners, None]

    dimers = [Atoms("Pt2", [(0, 0, top - 3), (0.1, 0.1, top)]) for top in (3.0, 2.0, 9.0)]
    result = assert_same_course(Altered(walled), batch_of(*dimers), Rule(max_steps=15, fire=fire))
    assert fire or (result.steps[0] < result.force_calls[0] - 1 and result.converged[2])
