from dataclasses import replace

import numpy as np
import pytest

from storehouse import Store
from storehouse.errors import InputError
from storehouse.geometry.lattice import displacements
from storehouse.models import outliers
from storehouse.models.classifier import Classifier, calibrated
from storehouse.models.files import shipped, write_model
from storehouse.models.pairs import Pairs
from storehouse.models.settings import ClassifierRecipe
from tests.helpers import batch_of, disguised, many_starts, rows, scalar, slab


def with_threshold(threshold, path):
    model = shipped("classifier")
    write_model(replace(model, settings=model.settings | {"threshold": threshold}), path)
    return str(path)


def test_only_the_newest_classifier_flags_and_only_energies_of_that_geometry(store, tmp_path, cli):
    store.screen(alloys=["Pt"], adsorbates=["O"], model="emt")
    store.score("sites")
    assert "Nothing is pending" in cli("classify", "--pending").output
    assert scalar(store, "SELECT bool_and(outlier_probability BETWEEN 0 AND 1) FROM generated_structures")

    assert store.classify(with_threshold(0, tmp_path / "strict.safetensors")).flagged == {"outlier": 4}
    assert rows(store, "SELECT model, sites_flagged FROM best_sites") == [("sites", 0)]
    assert scalar(store, "SELECT count(*) FROM missing_sites WHERE model = 'emt' AND flags = 'outlier'") == 4
    assert {"item": "flagged structures", "count": 4} in store.status().to_pylist()
    assert all(atoms.info["storehouse_flagged"] for atoms in store.structures(stage="generated"))
    assert "an outlier: probability" in str(store.why(1))

    store.classify(with_threshold(1, tmp_path / "lax.safetensors"))
    assert scalar(store, "SELECT count(*) FROM flags") == 0
    assert {"item": "flagged structures", "count": 0} in store.status().to_pylist()
    assert rows(store, "SELECT model FROM best_sites") == [("emt",), ("sites",)]


def test_a_screen_says_when_a_slab_lacks_a_site(store, tmp_path):
    store.screen(alloys=["Pt"], adsorbates=["O"], model="emt")
    threshold = scalar(store, "SELECT max(outlier_probability) FROM generated_structures") - 1e-6
    classifier = with_threshold(threshold, tmp_path / "one.safetensors")
    result = store.screen(alloys=["Pt"], adsorbates=["O"], model="emt", classifier=classifier)
    assert result.candidates["sites_flagged"].to_pylist() == [1]
    assert any("1 slab lacks a site" in remark for remark in result.remarks)


@pytest.mark.parametrize("seed", range(3))
def test_the_probability_ignores_the_frame_of_reference_and_the_batch(seed):
    start, end = slab("OH", "bridge"), slab("OH", "bridge", height=1.6)
    end.rattle(0.05, seed=seed)
    other, rotation, order = disguised(end, seed)
    moves, classifier = end.positions - start.positions, Classifier.load(shipped("classifier"))
    (alone,) = classifier.logits(batch_of(end), moves)
    together = classifier.logits(batch_of(other, start), np.concatenate([moves[order] @ rotation, 0 * moves]))
    assert together[0] == pytest.approx(alone, abs=1e-3)
    assert together[1] != pytest.approx(alone, abs=1e-3)


def test_an_equivalent_tilt_is_no_error():
    def tilted(angle):
        atoms = slab("OH", "ontop", height=2.0)
        atoms.positions[-1] = atoms.positions[-2] + (0.9 * np.cos(angle), 0.9 * np.sin(angle), 0.35)
        return atoms

    pairs = Pairs(list(batch_of(slab("OH", "ontop", height=2.0))), list(batch_of(tilted(0))))
    same, other = pairs.errors(np.zeros(2, dtype=int), batch_of(tilted(2 * np.pi / 3), tilted(np.pi / 6)))
    assert same < 1e-6 < 0.005 < other


def test_calibration_recovers_the_odds():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 3, 20_000)
    labels = rng.random(len(logits)) < calibrated(logits, np.array([0.5, -2.0]))
    assert outliers.calibrate(logits, labels) == pytest.approx([0.5, -2.0], abs=0.06)


def test_cross_validation_keeps_a_pairs_samples_together(monkeypatch):
    batch, count = batch_of(*many_starts(24)), 24
    pairs, labels = np.arange(count) // 3, np.arange(count) % 2 == 0
    moves = displacements(batch, batch.positions)
    samples = outliers.Samples(batch, moves, pairs, np.zeros(count), np.zeros(count, bool), labels * 0.1, labels)
    trained_on, fit = [], outliers.fit
    monkeypatch.setattr(outliers, "fit", lambda own, *rest: trained_on.append(own.pairs) or fit(own, *rest))
    outliers.cross_validate(samples, ClassifierRecipe(epochs=1), 0, "cpu", lambda: None)
    assert all(set(np.bincount(each)) == {0, 3} for each in trained_on)
    assert np.bincount(np.concatenate(trained_on)).tolist() == [9] * 8


def test_it_learns_which_structures_its_bridge_gets_wrong(store, cli, tmp_path):
    """By this made-up method, O stays where the bridge puts it on Pt, and sits far higher on Au."""
    starts = [slab("O", metal=metal, height=1.2 + n / 100) for metal in ("Pt", "Au") for n in range(20)]
    scratch = Store(tmp_path / "scratch.db", progress=False)
    scratch.ingest_structures(starts, stage="initial")
    scratch.generate()
    ends = list(scratch.structures(stage="generated"))
    for end in ends[20:]:
        end.positions[-1, 2] += 0.6
    store.ingest_pairs(starts, ends, method="made up")

    output = cli("train", "classifier", "--name", "doubt", "--epochs", 25).output
    assert "on 40 pairs" in output
    assert (
        scalar(store, "SELECT (training ->> '$.validation.noise_free.f1')::DOUBLE FROM models WHERE name = 'doubt'")
        > 0.9
    )
    assert "Already trained" in cli("train", "classifier", "--name", "doubt", "--epochs", 25).output
    store.generate()
    store.classify("doubt")
    assert set(rows(store, "SELECT alloy, flagged FROM generated_structures")) == {("Pt", False), ("Au", True)}

    store.ingest_structures(slab("O", metal="Cu"), stage="initial")
    store.generate()
    assert "doubt never saw Cu" in next(iter(store.classify("doubt").failed))

    store.train_bridge("saw-them", parent="shipped", epochs=1, validation=0)
    with pytest.raises(InputError, match="has 0 adsorbate pairs that the bridge covers but never trained on"):
        store.train_classifier(bridges="saw-them")
