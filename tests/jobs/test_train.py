import ase.io
import pytest
from ase.calculators.singlepoint import SinglePointCalculator

from storehouse import InputError, Store
from storehouse.jobs import train
from storehouse.models.training import Trainer
from tests.helpers import RELAXED, STARTS, rows, scalar, slab


def key_of(store, name):
    return scalar(store, f"SELECT key FROM models WHERE '{name}' IN string_split(names, ', ')")


def test_training_learns_and_its_model_generates(paired):
    report = paired.train_bridge("mine", epochs=80, validation=0.25)
    assert report.dmae < 0.4 * report.training["validation"]["start_dmae"]
    assert scalar(paired, "SELECT avg(dmae) FROM training_pairs WHERE role = 'validation'") == pytest.approx(
        report.dmae
    )

    paired.ingest_structures(slab("O", metal="Au"), stage="initial")
    generated = paired.generate("mine")
    assert generated.added.total() == 24
    assert "mine never saw Au" in str(generated)


def test_an_interrupted_run_resumes_to_the_same_weights(paired, monkeypatch):
    paired.train_bridge("unbroken", epochs=8)
    step, steps_taken = Trainer.step, []

    def interrupted_once(trainer):
        steps_taken.append(trainer.steps_done)
        if len(steps_taken) == 5:
            raise KeyboardInterrupt
        return step(trainer)

    monkeypatch.setattr(Trainer, "step", interrupted_once)
    monkeypatch.setattr(train, "checkpoint_interval", lambda _: 0)
    with pytest.raises(KeyboardInterrupt):
        paired.train_bridge("resumed", epochs=8)
    paired.train_bridge("resumed", epochs=8)
    assert steps_taken == [0, 1, 2, 3, 4, 4, 5, 6, 7]
    assert key_of(paired, "resumed") == key_of(paired, "unbroken")
    assert scalar(paired, "SELECT count(*) FROM checkpoints") == 0


def test_a_name_means_one_model(paired):
    paired.train_bridge("mine", epochs=1)
    assert not paired.train_bridge("mine", epochs=1).is_new
    for name in ("mine", "EMT", "shipped"):
        with pytest.raises(InputError, match="name"):
            paired.train_bridge(name, epochs=2)


def test_fine_tuning_improves_on_its_parent_and_learns_new_elements(paired):
    start, end = slab("F"), slab("F", height=1.7)
    paired.ingest_pairs(start, end, method="EMT")
    report = paired.train_bridge("tuned", parent="shipped", epochs=40, validation=0.25)
    assert report.dmae < 0.6 * report.training["parent"]["validation"]["dmae"]
    paired.ingest_structures(slab("F", metal="Au"), stage="initial")
    assert not paired.generate("tuned").failed
    assert "fine-tuned from" in str(paired.why(scalar(paired, "SELECT max(structure_id) FROM structures")))


def test_a_fine_tune_is_never_validated_on_what_its_ancestors_trained_on(paired):
    paired.train_bridge("first", where="adsorbate = 'H'", epochs=1, validation=0)
    paired.train_bridge("second", parent="first", where="alloy = 'Cu'", epochs=1, validation=0)
    paired.train_bridge("third", parent="second", epochs=1, validation=0.9)
    validated = "FROM training_pairs WHERE role = 'validation'"
    assert rows(paired, f"SELECT DISTINCT model, adsorbate, alloy = 'Cu' {validated}") == [("third", "O", False)]


def test_the_paper_preset_trains_and_generates(store):
    store.ingest_pairs(ase.io.read(STARTS, ":3"), ase.io.read(RELAXED, ":3"), method="EMT")
    store.train_bridge("paper", preset="paper", epochs=1)
    assert store.generate("paper").added.total() == 3
    with pytest.raises(InputError, match="a fine-tune keeps it"):
        store.train_bridge(parent="paper", preset="default")


def test_bad_pairs_are_left_out_with_their_reason(store):
    ends = [slab("O", height=height) for height in (1.2, 5.0, 1.21, 1.22)]
    ends[2].positions[0, 0] += 0.1
    ends[3].calc = SinglePointCalculator(ends[3], energy=0.0, forces=[[0, 0, 1.0]] * 13)
    store.ingest_pairs([slab("O")] * 4, ends, method="DFT")
    store.train_bridge(epochs=1, validation=0)
    assert rows(store, "SELECT reason FROM training_pairs") == [
        (None,),
        ("flagged as desorbed",),
        ("fixed atoms moved",),
        ("flagged as unrelaxed",),
    ]


def test_the_split_ignores_the_seed_and_can_keep_alloys_whole(paired):
    for seed in (1, 2):
        paired.train_bridge(f"seed{seed}", epochs=1, validation=0.5, seed=seed)
    assert rows(paired, "SELECT DISTINCT count(DISTINCT role) FROM training_pairs GROUP BY structure_id") == [(1,)]

    alloys = Store("alloys.db", progress=False)
    for first, second in [(a, b) for a in (29, 46, 47, 78) for b in (29, 46, 47, 78)]:
        starts, ends = ([slab(x, height=height) for x in "HO"] for height in (1.5, 1.2))
        for atoms in starts + ends:
            atoms.numbers[:12] = [first, first, first, second] * 3
        alloys.ingest_pairs(starts, ends, method="made up")
    assert alloys.train_bridge(epochs=1, validation=0.3, split_by="alloy").training["pairs"]["validation"] > 0
    assert rows(alloys, "SELECT DISTINCT count(DISTINCT role) FROM training_pairs GROUP BY alloy") == [(1,)]


def test_a_condition_narrows_the_pairs(paired):
    assert paired.train_bridge(where="adsorbate = 'H'", epochs=1, validation=0).training["adsorbates"] == {"H": 12}
    with pytest.raises(InputError, match="no pairs"):
        paired.train_bridge(where="false")


def test_a_saved_model_is_the_same_model_in_another_store(paired):
    paired.train_bridge("mine", epochs=1)
    paired.save_model("mine", "mine.safetensors")
    other = Store("other.db", progress=False)
    other.ingest_structures(STARTS, stage="initial")
    other.generate("mine.safetensors")
    assert scalar(other, "SELECT key FROM models") == key_of(paired, "mine")


def test_dft_outranks_a_potential(paired):
    starts, ends = ase.io.read(STARTS, ":2"), ase.io.read(RELAXED, ":2")
    nickel = [slab("O", metal="Ni", height=height) for height in (1.3, 1.4, 1.5)]
    paired.ingest_pairs(
        starts + nickel, ends + [slab("O", metal="Ni", height=1.1)] * 3, method="cheap", approximate=True
    )
    record = paired.train_bridge(epochs=1, validation=0).training
    assert record["left_out"]["DFT relaxed the same start"] == 2
    assert set(record["coverage"]) - set(record["dft_coverage"]) == {"adsorbates on Ni"}
