import csv
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from ase.build import molecule
from ase.calculators.singlepoint import SinglePointCalculator

from storehouse import InputError, Store
from storehouse.jobs.site_scoring import places_of
from storehouse.models.files import read_model, shipped
from storehouse.models.site_ensemble import INTERVAL, SiteEnsemble
from storehouse.surfaces.bulks import Alloy
from tests.helpers import rows, scalar, slab

FEW = ["Pt", "Pd", "Au", "Pt3Cu", "AgPd", "Cu3Au"]


@pytest.fixture(scope="module")
def parent():
    return SiteEnsemble.load(shipped("sites"))


def lowest(ensemble, alloy, adsorbate="O"):
    """The energy and its uncertainty."""
    (estimate,) = ensemble.estimate([places_of(Alloy.parse(alloy))])
    column = estimate.adsorbates.index(adsorbate)
    row = estimate.energies[:, column].argmin()
    return estimate.energies[row, column], estimate.uncertainties[row, column]


def ingest(store, method, energies, adsorbate="O"):
    lines = [f"{alloy},{adsorbate},{energy}\n" for alloy, energy in energies.items()]
    Path("table.csv").write_text("slab,adsorbate,energy\n" + "".join(lines))
    store.ingest_energies("table.csv", method=method)


def shifted(parent, shift, alloys=FEW, adsorbate="O"):
    return {alloy: lowest(parent, alloy, adsorbate)[0] + shift for alloy in alloys}


def loaded(store, name):
    store.save_model(name, f"{name}.safetensors")
    return SiteEnsemble.load(read_model(Path(f"{name}.safetensors")))


def test_a_few_real_energies_teach_a_changed_method(store, parent, reference):
    listed = defaultdict(list)
    for row in csv.DictReader((reference / "mamun" / "reactions.csv").read_text().splitlines()):
        if row["adsorbate"] == "O" and "2*" not in row["equation"]:
            listed[row["slab"]].append(float(row["reaction_energy"]))
    truth = {alloy: 0.88 * min(energies) + 0.3 for alloy, energies in sorted(listed.items()) if len(energies) >= 3}
    taught, others = list(truth)[::100], list(truth)[5::10]
    ingest(store, "changed", {alloy: truth[alloy] for alloy in taught})
    store.train_energy("mine", parent="sites")

    wanted = np.array([truth[alloy] for alloy in others])
    mine = loaded(store, "mine")
    (energies, sigmas), (before, _) = (np.transpose([lowest(m, alloy) for alloy in others]) for m in (mine, parent))
    best_shift = np.abs(before - wanted - np.median(before - wanted)).mean()
    assert np.abs(energies - wanted).mean() < 0.75 * best_shift
    assert np.mean(np.abs(energies - wanted) < INTERVAL * sigmas) > 0.85
    assert sigmas.mean() < 0.3


def test_refinements_teach_a_potential_with_its_own_platinum(store, cli):
    store.enumerate(alloys="Pt,Pd,Cu,Au", adsorbates="O,OH")
    store.refine("emt", where="alloy != 'Au'", from_start=True, device="cpu")
    store.refine("emt", where="alloy = 'Au' AND adsorbate = 'O'", from_start=True, max_steps=1, device="cpu")
    said = cli("train", "energy", "--name", "mine", "--from", "sites", "--method", "emt").stdout
    assert "Left out: 4 (flagged as unrelaxed)" in said
    assert "Its parent sites on the same energies" in said
    record = store.train_energy("mine", parent="sites").training
    assert record["validation"]["count"] == record["parent"]["validation"]["count"] == sum(record["energies"].values())
    assert record["validation"]["mae"] < record["parent"]["validation"]["mae"] / 3

    store.enumerate(alloys="Pt", adsorbates="H")
    assert "predicts emt, of which it learned no H energy" in str(store.score("mine"))
    store.score()
    sql = "SELECT model, alloy, method, e_o, d_o, extrapolated FROM orr_candidates"
    ranked = {row[:2]: row[2:] for row in rows(store, sql)}
    assert ranked["mine", "Pd"][0] == "emt"
    assert ranked["mine", "Pd"][1:3] == pytest.approx(ranked["emt", "Pd"][1:3], abs=0.03)
    assert ranked["sites", "Pd"][0].startswith("BEEF-vdW")
    assert [alloy for (model, alloy), row in ranked.items() if model == "mine" and row[-1]] == ["Au"]
    assert "predicts emt" in str(
        store.why(scalar(store, "SELECT min(structure_id) FROM best_sites WHERE model = 'mine'"))
    )


def test_dft_totals_count_once_scored_at_the_site_where_they_ended(store):
    def run(atoms, energy):
        atoms.calc = SinglePointCalculator(atoms, energy=energy)
        return atoms

    ends = [run(slab("O", "hcp", height=1.2), -105.6), run(slab("O", "hcp", height=1.25), -105.5)]
    store.ingest_pairs([slab("O", "bridge"), slab("O", "hcp")], ends, method="mine")
    others = [run(slab(), -100.0), run(molecule("H2"), -7.0), run(molecule("H2O"), -14.0)]
    store.ingest_structures(*others, run(slab("O", size=(3, 3, 3)), -230.0), stage="relaxed", method="mine")
    with pytest.raises(InputError, match=r"Left out: 2 \(no adsorption energy yet"):
        store.train_energy(parent="sites", same_method=True)
    store.score("mine")
    report = store.train_energy("tuned", parent="sites", same_method=True)
    assert sorted(report.training["left_out"].values()) == [1, 1]  # the higher twin, and the larger slab
    learned = loaded(store, "tuned").corrections[0].settings["energies"]
    assert learned == {"Pt": {"O": {"hollow|A_A_A|HCP": pytest.approx(1.4)}}}


def test_a_reference_that_is_extrapolated_marks_every_candidate(store, parent):
    for adsorbate in ("O", "OH"):
        ingest(store, "RPBE", shifted(parent, 0.3, ["Pd", "Au", "AuPd"], adsorbate), adsorbate)
    assert "no O or OH energy on Pt(111)" in str(store.train_energy("mine", parent="sites"))
    store.enumerate(alloys="Pt,Pd3Au")
    store.score("mine")
    assert rows(store, "SELECT DISTINCT alloy FROM best_sites WHERE extrapolated") == [("Pt",)]
    assert rows(store, "SELECT extrapolated FROM orr_candidates") == [(True,), (True,)]
    mine = loaded(store, "mine")
    assert lowest(mine, "Pt")[1] > 1.3 * lowest(parent, "Pt")[1]


def test_the_parents_own_method_changes_only_what_it_touches(store, parent):
    ingest(store, "my BEEF", shifted(parent, -0.2, ["Ni", "Pt3Ni", "NiPt"], "OH"), "OH")
    report = store.train_energy("mine", parent="sites", same_method=True)
    assert report.training["method"] == parent.methods[0]
    assert "may include these published energies" in str(report)
    mine = loaded(store, "mine")
    assert lowest(mine, "Ni3Pt", "OH")[0] < lowest(parent, "Ni3Pt", "OH")[0] - 0.03
    for alloy, adsorbate in (("Ir3Ru", "OH"), ("Ni", "O")):
        assert lowest(mine, alloy, adsorbate) == pytest.approx(lowest(parent, alloy, adsorbate), abs=1e-6)

    ingest(store, "RPBE", shifted(parent, 0.4))
    with pytest.raises(InputError, match=r"O energies differ by \+0.40 eV on 6 alloys"):
        store.train_energy(parent="sites", method="RPBE", same_method=True)
    store.train_energy("rpbe", parent="mine", method="RPBE")
    with pytest.raises(InputError, match="Start from the model before it"):
        store.train_energy(parent="rpbe", method="my BEEF")


def test_one_bad_run_is_named_and_does_not_spread(store, parent):
    ingest(store, "RPBE", shifted(parent, 0.3) | shifted(parent, 2.3, ["Pd3Pt"]))
    assert "worth a check: O on Pd3Pt" in str(store.train_energy("mine", parent="sites"))
    assert lowest(loaded(store, "mine"), "PdPt")[0] == pytest.approx(lowest(parent, "PdPt")[0] + 0.3, abs=0.06)


def test_a_second_round_keeps_the_first_and_validates_only_on_new_alloys(store, parent):
    first = shifted(parent, 0.3)
    ingest(store, "RPBE", first)
    store.train_energy("first", parent="sites")
    with pytest.raises(InputError, match=r"6 \(first has learned it already\)"):
        store.train_energy(parent="first")
    store.save_model("first", "first.safetensors")

    other = Store("other.db", progress=False)
    ingest(other, "RPBE", shifted(parent, 0.3, ["Ir", "Rh"]) | {"Pd": first["Pd"] - 0.01, "U": 1.0})
    ingest(other, "RPBE", shifted(parent, 0.1, ["Ir", "Rh"], "H"), "H")
    record = other.train_energy("second", parent="first.safetensors").training
    assert (record["validation"]["count"], record["parent"]["validation"]["count"]) == (4, 2)
    second = loaded(other, "second")
    assert second.adsorbates == ["H", "O"]
    assert len(second.corrections) == 1
    assert lowest(second, "Pt3Cu")[0] == pytest.approx(first["Pt3Cu"], abs=0.01)
    assert lowest(second, "Pt3Cu")[1] < 0.03


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parent": "sites"}, "takes energies on 3 metals or alloys"),
        ({"parent": "sites", "method": "PBE"}, "'PBE' has no published or relaxed energies"),
        ({"parent": "RPBE"}, "There is no sites named 'RPBE'"),
        ({"parent": "sites", "epochs": 3}, "has no epochs"),
        ({"same_method": True}, "needs --from"),
    ],
)
def test_bad_requests_name_their_cause(store, options, message):
    ingest(store, "RPBE", {"Pt": 1.5})
    with pytest.raises(InputError, match=message):
        store.train_energy(**options)
