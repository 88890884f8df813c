"""A GPU gives what the CPU gives, within the manual's tolerances, keeps its data, and is not overfilled.

Agreement is tested on CUDA where there is one. All of it is tested on the simulated GPU.
"""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from ase.cluster import Icosahedron
from click.testing import CliRunner

from storehouse import Store
from storehouse.cli.main import main
from storehouse.devices import Passes
from storehouse.energy.chgnet import CHGNetModel
from storehouse.energy.descent import Rule
from storehouse.energy.loading import load_energy_model
from storehouse.energy.network import NetworkModel
from storehouse.energy.relax import relax
from storehouse.errors import WorkerError
from storehouse.geometry.edges import edges_within
from storehouse.models import outliers
from storehouse.models.files import shipped
from storehouse.models.loading import load_bridge, new_bridge
from storehouse.models.pairs import Pairs
from storehouse.models.settings import PRESETS, ClassifierRecipe
from storehouse.models.training import Trainer
from tests.helpers import RELAXED, STARTS, batch_of, many_starts, rows, scalar, slab
from tests.simulated_gpu import NAME, meter, on_simulated_gpu

MEGABYTE = 2**20


def pairs_of(count, size=(2, 2, 3)):
    starts = batch_of(*(slab(("O", "OH")[index % 2], height=1.3 + index / 50, size=size) for index in range(count)))
    moves = np.random.default_rng(0).normal(0, 0.1, starts.positions.shape) * ~starts.fixed[:, None]
    return Pairs(list(starts), list(starts.moved_to(starts.positions + moves)))


def trainer_on(device, pairs, preset="default"):
    architecture, recipe = PRESETS[preset]
    return Trainer(new_bridge(replace(architecture, width=32), 0).to(device), pairs, replace(recipe, epochs=6), 0)


def screened(device, folder):
    store = Store(folder / f"{device}.db", progress=False)
    store.ingest_structures([slab("O"), slab("OH", "ontop", height=2.0)], stage="initial")
    store.generate(device=device)
    store.generate(noise=1.0, device=device)
    store.classify(device=device)
    store.refine("chgnet", where="stage = 'generated'", fmax=0.01, device=device)
    assert {name.split(":")[0] for (name,) in rows(store, "SELECT device FROM jobs WHERE job_id > 1")} == {device}
    made = [atoms.positions for stage in ("generated", "sampled") for atoms in store.structures(stage=stage)]
    doubts = rows(store, "SELECT outlier_probability FROM generated_structures WHERE outlier_probability NOT NULL")
    return np.concatenate(made), np.sort(doubts, 0), np.sort(rows(store, "SELECT energy FROM best_sites"), 0)


def test_jobs_agree(both, tmp_path):
    for on_cpu, on_gpu, tolerance in zip(*both(screened, tmp_path), (1e-3, 1e-3, 5e-3), strict=True):
        assert len(on_cpu) >= 2
        assert on_gpu == pytest.approx(on_cpu, abs=tolerance)


def relaxed_cluster(device, rule):
    atoms = Icosahedron("Cu", 2)[:7]
    atoms.rattle(0.1)
    return relax(load_energy_model("chgnet", device), batch_of(atoms), rule).energies


@pytest.mark.parametrize("rule", [Rule(max_steps=4, precondition=True), Rule(max_steps=4, fire=True)])
def test_the_searches_relaxers_agree(both, rule):
    on_cpu, on_gpu = both(relaxed_cluster, rule)
    assert on_gpu == pytest.approx(on_cpu, abs=5e-3)


def fine_tuned(device, folder):
    store = Store(folder / f"{device}.db", progress=False)
    store.ingest_pairs(STARTS, RELAXED, method="EMT")
    return store.train_bridge("tuned", parent="shipped", epochs=3, validation=0.3, device=device).dmae


def test_fine_tunes_agree(both, tmp_path):
    on_cpu, on_gpu = both(fine_tuned, tmp_path)
    assert on_gpu == pytest.approx(on_cpu, abs=2e-3)


def losses_after(device, preset, checkpoint):
    trainer = trainer_on(device, pairs_of(4), preset)
    trainer.restore(checkpoint)
    return [trainer.step() for _ in range(3)], trainer.checkpoint()


@pytest.mark.parametrize("preset", PRESETS)
def test_training_resumes_on_another_device_with_the_same_samples(both, preset):
    trainer = trainer_on("cpu", pairs_of(4), preset)
    trainer.step()
    (on_cpu, _), (on_gpu, checkpoint) = both(losses_after, preset, trainer.checkpoint())
    assert on_gpu == pytest.approx(on_cpu, rel=1e-3)
    trainer.restore(checkpoint)
    assert trainer.steps_done == 4


def fitted_doubts(device, samples):
    classifier = outliers.fit(samples, ClassifierRecipe(epochs=3, batch_size=8), 0, device, lambda: None)
    return classifier.probabilities(samples.generated, samples.moves)


def test_classifiers_learn_alike(both):
    samples = outliers.labelled_samples(load_bridge(shipped("bridge")), pairs_of(2), np.arange(2), 0)
    on_cpu, on_gpu = both(fitted_doubts, replace(samples, is_outlier=samples.noise > 0))
    assert on_gpu == pytest.approx(on_cpu, abs=1e-3)


class Repulsion(NetworkModel):
    """Other people's networks send things of their own."""

    def prepare(self, batch):
        def answer(part):
            edges = edges_within(part, 4.0)
            heights = (-edges.vectors.square().sum(1, keepdim=True)).exp()
            energies, forces = (
                each.new_zeros(len(part.numbers), each.shape[1]).index_add(0, edges.centres, each)
                for each in (heights, -4 * heights * edges.vectors)
            )
            return part.sum(energies[:, 0]), forces

        return answer


def crossing(work):
    meter.reset()
    work()
    return meter.crossed


def bytes_per_step(size):
    """Of training, of generation with noise, and of relaxation; each on two structures."""
    pairs = pairs_of(2, size)
    trainer, potential = trainer_on(NAME, pairs), Repulsion({}, "total", None, NAME)
    trainer.step()

    def generate(steps):
        trainer.bridge.architecture = replace(trainer.bridge.architecture, steps=steps)
        return crossing(lambda: trainer.bridge.generate(pairs.starts))

    def descend(steps):
        return crossing(lambda: relax(potential, pairs.starts, Rule(1e-6, steps)))

    return crossing(trainer.step), generate(2) - generate(1), descend(2) - descend(1)


def test_what_crosses_in_a_step_is_a_few_counts():
    small, large = (on_simulated_gpu(bytes_per_step, size) for size in ((2, 2, 3), (3, 3, 4)))
    assert 0 < small[0] == large[0] < 100
    assert small[1] == large[1] == 0
    assert 0 < small[2] == large[2] < 100


def under_limit(kind, capacity, taken_by_others):
    meter.reset(capacity, taken_by_others)
    pairs = pairs_of(24)
    if kind == "generation":
        result = load_bridge(shipped("bridge"), NAME).generate(pairs.starts)
    elif kind == "training":
        trainer = trainer_on(NAME, pairs)
        result = np.array([trainer.step() for _ in range(2)])
    else:
        result = relax(load_energy_model("chgnet", NAME), pairs.starts.take(np.arange(6)), Rule(max_steps=1)).energies
    peak, refusals = meter.peak, meter.refusals
    meter.reset()
    return result, peak, refusals


@pytest.mark.parametrize("kind", ["generation", "training", "relaxation"])
def test_passes_fit_a_small_gpu_and_shrink_on_a_shared_one(kind):
    expected, needed, _ = on_simulated_gpu(under_limit, kind, 2**34, 0)
    small = int(0.7 * needed)
    result, _, refusals = on_simulated_gpu(under_limit, kind, small, 0)
    assert (refusals, result) == (0, pytest.approx(expected, abs=1e-4))
    result, _, refusals = on_simulated_gpu(under_limit, kind, 2**34, 2**34 - small)
    assert refusals > 0
    assert result == pytest.approx(expected, abs=1e-4)


def refine_in(path, capacity):
    meter.reset(capacity)
    result = CliRunner().invoke(main, ["refine", "--where", "true", "--model", "chgnet", "--db", str(path)])
    meter.reset()
    return result.exit_code, result.output


def test_a_structure_too_large_for_the_gpu_stays_pending(store):
    store.ingest_structures(slab("O"), stage="initial")
    status, output = on_simulated_gpu(refine_in, store.location, 12 * MEGABYTE)
    assert status == 1
    assert "Out of memory. 1 structure stays pending (structure 1)" in output
    assert scalar(store, "SELECT count(*) FROM failures") == 0


def structures_per_relaxation(path):
    sizes, original = [], CHGNetModel.relax

    def noting(model, batch, rule):
        sizes.append(len(batch))
        return original(model, batch, rule._replace(max_steps=0))

    with patch.object(CHGNetModel, "relax", noting), patch("storehouse.jobs.runner.BATCH_SECONDS", 0.0):
        Store(path, progress=False).refine("chgnet", where="true", fmax=100)
    return sizes


def test_a_slow_batch_still_fills_a_pass_and_references_are_relaxed_together(store):
    store.ingest_structures([*many_starts(6), *(slab("O", metal=each) for each in ("Cu", "Au"))], stage="initial")
    # The structures; then Pt, H2 and H2O for the first of them; then the other slabs.
    assert on_simulated_gpu(structures_per_relaxation, store.location) == [1, 7, 3, 2]


def test_a_gpu_that_breaks_fails_no_structure(store):
    store.ingest_structures(many_starts(3), stage="initial")
    broken = RuntimeError("CUDA error: uncorrectable ECC error encountered")
    with patch.object(CHGNetModel, "relax", side_effect=broken), pytest.raises(WorkerError, match=r"GPU failed.*ECC"):
        store.refine("chgnet", where="true")
    assert scalar(store, "SELECT count(*) FROM failures") == 0


def test_nor_does_it_under_a_calculator_in_a_rerank(store):
    store.evolve("Au7", "gupta", max_force_calls=1500)
    broken = RuntimeError("CUDA error: uncorrectable ECC error encountered")
    with patch("ase.calculators.emt.EMT.calculate", side_effect=broken), pytest.raises(WorkerError, match="GPU failed"):
        store.rerank("Au7", "emt")
    assert scalar(store, "SELECT count(*) FROM failures") == 0


def test_passes_keep_their_order_and_stay_halved():
    def work(items):
        if costs[items].sum() > 7 and len(items) > 1:
            raise MemoryError
        return items.tolist()

    costs, passes = np.array([3, 3, 9, 1, 2, 2, 2, 5]), Passes(100)
    assert passes.run(work, costs, np.arange(1, 8)) == [[1], [2], [3, 4, 5], [6], [7]]
    assert passes.size == 6
