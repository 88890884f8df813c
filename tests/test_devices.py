"""A GPU gives what the CPU gives, within the tolerances that the manual states."""

import numpy as np
import pytest
import torch

from storehouse import Store
from storehouse.energy.interface import EnergyModel, Prediction
from tests.helpers import RELAXED, STARTS, batch_of, many_starts, rows, slab

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def test_passes_shrink_until_they_fit():
    class Small(EnergyModel):
        def _predict(self, batch):
            if len(batch) > 2:
                raise RuntimeError("CUDA out of memory")
            return Prediction(batch.sum(batch.positions[:, 2]), batch.positions)

    model, batch = Small({"backend": "small"}, "total", None, "cpu"), batch_of(*many_starts(9))
    model.atoms_per_pass = 1000
    assert np.array_equal(model.evaluate(batch).energies, batch.sum(batch.positions[:, 2]))
    assert model.atoms_per_pass < 3 * 13


@needs_gpu
def test_jobs_agree(tmp_path):
    found = []
    for device in ("cpu", "cuda"):
        store = Store(tmp_path / f"{device}.db", progress=False)
        store.ingest_structures([slab("O"), slab("OH", "ontop", height=2.0)], stage="initial")
        store.generate(device=device)
        store.classify(device=device)
        store.refine("chgnet", where="true", fmax=0.01, device=device)
        positions = np.concatenate([atoms.positions for atoms in store.structures(stage="generated")])
        doubts = rows(store, "SELECT outlier_probability FROM generated_structures")
        found.append((positions, np.array(doubts), np.array(rows(store, "SELECT energy FROM best_sites"))))
    for on_cpu, on_gpu, tolerance in zip(*found, (1e-3, 1e-3, 5e-3), strict=True):
        assert on_gpu == pytest.approx(on_cpu, abs=tolerance)


@needs_gpu
def test_training_agrees(store):
    store.ingest_pairs(STARTS, RELAXED, method="EMT")
    on_cpu, on_gpu = (
        store.train_bridge(device, parent="shipped", epochs=3, validation=0.3, device=device).dmae
        for device in ("cpu", "cuda")
    )
    assert on_gpu == pytest.approx(on_cpu, abs=2e-3)
