from pathlib import Path

import pytest

from storehouse import InputError
from storehouse.models import site_ensemble
from storehouse.surfaces.bulks import alloys_of
from storehouse.surfaces.shells import site_shells
from tests.helpers import rows, scalar, table_sizes

BINDING = {"Pt": 0.0, "Pd": -0.2, "Au": 1.0, "Ag": 0.7, "Cu": -0.4, "Ni": -1.2}
HEADER = "slab,adsorbate,energy,site\n"


def made_up_energy(alloy, label):
    share = site_shells(alloy.prototype)[label][0]
    return (1 - share) * BINDING[alloy.elements[0]] + share * BINDING[alloy.elements[-1]] + 0.8 * ("top" in label)


def test_a_model_learns_a_table_and_scores_with_it(store):
    lines = [
        f"{alloy.name},{adsorbate},{made_up_energy(alloy, label)},{label}\n"
        for alloy in alloys_of(BINDING)
        for label in site_shells(alloy.prototype)
        for adsorbate in ("O", "OH")
        if adsorbate == "O" or "Ni" not in alloy.elements
    ]
    Path("table.csv").write_text(HEADER + "".join(lines) + "Pt2Ni,O,0.1,\n")
    store.ingest_energies("table.csv", method="made up")
    report = store.train_energy("mine", epochs=60)
    assert report.training["validation"]["mae"] < 0.08
    assert report.training["left_out"].total() == 1
    assert not store.train_energy("mine", epochs=60).is_new

    store.enumerate(alloys="Au,Ni,Ir", adsorbates="OH")
    assert "not trained on Ir" in str(store.score("mine"))
    assert rows(store, "SELECT alloy, extrapolated FROM best_sites") == [("Au", False), ("Ni", True)]
    assert scalar(store, "SELECT energy FROM best_sites WHERE alloy = 'Au'") == pytest.approx(1.0, abs=0.1)


def test_training_resumes_and_remembers_what_it_learned(store, monkeypatch):
    lines = [f"{alloy.name},O,{made_up_energy(alloy, 'top|A')},top-tilt|A\n" for alloy in alloys_of(list(BINDING)[:5])]
    Path("table.csv").write_text(HEADER + "".join(lines))
    store.ingest_energies("table.csv", method="made up")
    fit_network, calls = site_ensemble.fit_network, []

    def fit_until_interrupted(observations, *arguments):
        assert (observations.named >= 0).all()  # a tilted adsorbate still names its site
        calls.append(None)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return fit_network(observations, *arguments)

    monkeypatch.setattr(site_ensemble, "fit_network", fit_until_interrupted)
    with pytest.raises(KeyboardInterrupt):
        store.train_energy("resumed", epochs=2)
    store.train_energy("resumed", epochs=2)
    assert len(calls) == 8 + 1
    assert table_sizes(store.location)["checkpoints"] == 0
    assert store.train_energy("unbroken", epochs=2).same_as == "resumed"

    held_out = store.train_energy("resumed", epochs=2).training["validation"]["alloys"]
    record = store.train_energy(parent="resumed").training
    assert record["left_out"] == {"resumed has learned it already": len(lines) - held_out}
    assert record["parent"]["validation"]["count"] == held_out


def test_methods_are_never_mixed_and_a_few_alloys_are_refused(store):
    Path("table.csv").write_text(HEADER + "Pt,O,1.4,\n")
    for method in ("RPBE", "BEEF"):
        store.ingest_energies("table.csv", method=method)
    with pytest.raises(InputError, match="Pass one as --method: BEEF; RPBE"):
        store.train_energy()
    with pytest.raises(InputError, match="it takes 20"):
        store.train_energy(method="BEEF")


def test_spellings_of_a_table_give_the_same_rows(store):
    Path("clean.csv").write_text(HEADER + "Pt3Ni,OH,-0.5,top|A\n")
    Path("saved.csv").write_bytes(
        "\ufeffSlab, Adsorbate, Reaction Energy, Site\r\n\r\nNi3Pt9, HO, \N{MINUS SIGN}0.50, top|A\r\n,,,\r\n".encode()
    )
    store.ingest_energies("clean.csv", method="DFT")
    sizes = table_sizes(store.location)
    assert store.ingest_energies("saved.csv", method="DFT").known["energies"] == 1
    assert table_sizes(store.location)["reactions"] == sizes["reactions"] == 1


def test_bad_rows_are_named_and_doubled_ones_kept_apart(store):
    Path("table.csv").write_text(
        "slab,adsorbate,equation,energy\n"
        "Pt,H,H2(g) + 2* -> 2H*,-0.5\nPt,H,,-0.25\nPt,O,,1,4\npt,O,,1.4\nPt,O,,nan\nPt,O,0.5H2(g) + * -> H*,1\nPt,,,1\n"
        "Pt111,O,,1\nPt,O,,-12345.6\n"
    )
    report = store.ingest_energies("table.csv", method="DFT")
    assert sorted(report.examples.values(), key=lambda where: int(where.split()[-1])) == [
        f"table.csv, line {number}" for number in range(4, 11)
    ]
    assert rows(store, "SELECT adsorbate, energy FROM published_energies") == [("H", -0.25)]
    assert scalar(store, "SELECT count(*) FROM published_reactions") == 2


def test_a_table_without_the_columns_is_refused(store):
    Path("table.csv").write_text("metal,adsorbate,colour\nPt,O,grey\n")
    with pytest.raises(InputError, match="no header row with the columns"):
        store.ingest_energies("table.csv", method="DFT")
