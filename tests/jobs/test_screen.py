import json
from pathlib import Path

import pytest
from ase.build import bulk

from storehouse import Store
from tests.helpers import rows, scalar, slab


@pytest.fixture(scope="module")
def screened(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("screen") / "s.db", progress=False)
    result = store.screen(elements="Pt,Pd,Au,Ag,Cu,Ni", alloys="Ag9Re3")
    return store, {row["alloy"]: row | {"rank": rank} for rank, row in enumerate(result.candidates.to_pylist(), 1)}


def test_the_volcano_has_the_known_shape(screened):
    _, ranked = screened
    assert len(ranked) == 52
    assert max(ranked["Pt"]["rank"], ranked["Pd"]["rank"]) <= 13
    assert (ranked["Au"]["limiting_step"], ranked["Au"]["d_oh"] > 0.3) == ("O2 -> OOH*", True)
    assert ranked["Ni"]["d_oh"] < -0.3
    assert ranked["Ni"]["d_o"] < -0.8
    assert ranked["Ag3Re"]["rank"] == 52
    assert ranked["Ag3Re"]["limiting_potential"] < 0


def test_extrapolation_is_marked_and_widens_the_error(screened):
    store, ranked = screened
    assert {name for name, row in ranked.items() if row["extrapolated"]} == {name for name in ranked if "Ni" in name}
    sigma = dict(rows(store, "SELECT alloy, uncertainty FROM best_sites WHERE adsorbate = 'OH'"))
    assert sigma["Ni"] > 1.3 * sigma["Pd"]


def test_the_limiting_potential_follows_from_the_four_steps(screened):
    store, ranked = screened
    for row in ranked.values():
        oh, o = 0.80 + row["d_oh"], 1.65 + row["d_o"]
        assert row["limiting_potential"] == pytest.approx(min(4.92 - (oh + 3.2), oh + 3.2 - o, o - oh, oh))
    sigma = dict(rows(store, "SELECT alloy, uncertainty FROM best_sites WHERE adsorbate = 'OH'"))
    assert ranked["Au"]["uncertainty"] == pytest.approx((sigma["Au"] ** 2 + sigma["Pt"] ** 2) ** 0.5)
    assert scalar(store, "SELECT slope FROM oh_scaling") == pytest.approx(2, abs=0.6)


def test_platinum_is_added_as_the_reference_and_the_limits_are_stated(cli):
    out = cli("screen", "--alloys", "Pd", "--facets", "1,1,1").stdout
    assert [line.split()[0] for line in out.splitlines()[3:5]] in (["Pt", "Pd"], ["Pd", "Pt"])
    assert "Stability and surface segregation were not assessed" in out
    assert "Pt(111)'s own OH and O are predictions" in out


def test_a_screen_lists_only_its_own_slabs(cli):
    cli("screen", "--alloys", "Cu", "--adsorbates", "H")
    listed = json.loads(cli("screen", "--alloys", "Au,Pt", "--adsorbates", "H", "--format", "json").stdout)
    assert [row["alloy"] for row in listed] == ["Pt", "Au"]


def test_a_screen_that_no_model_can_rank_says_so(cli):
    result = cli("screen", "--alloys", "Pt", "--facets", "100", "--adsorbates", "N", status=1)
    assert "was not trained on faces" in result.stderr


def test_published_energies_stand_beside_predictions(store):
    Path("dft.csv").write_text("slab,adsorbate,energy,site\nPt12,O,1.4,hollow|A_A_A|FCC\nPt,O,2.5,\nCu3Pt9,O,1.2,\n")
    store.ingest_energies("dft.csv", method="BEEF")
    candidates = store.screen(alloys="Pt3Cu").candidates.to_pylist()
    assert {row["alloy"]: row["dft_d_o"] for row in candidates} == pytest.approx({"Pt": 0, "Pt3Cu": -0.2})
    assert rows(store, "SELECT site, dft_energy FROM adsorption_energies WHERE dft_energy IS NOT NULL") == [
        ("hollow|A_A_A|FCC", 1.4)
    ]
    error = scalar(store, "SELECT energy - 1.2 FROM best_sites WHERE alloy = 'Pt3Cu' AND adsorbate = 'O'")
    assert rows(store, "SELECT count, bias FROM model_errors WHERE element = 'Cu' AND adsorbate = 'O'") == [
        (1, pytest.approx(error))
    ]


def test_a_defect_or_strain_is_measured_against_plain_platinum_of_the_same_thickness(store):
    vacancy, squeezed = slab(size=(3, 3, 3)), slab()
    del vacancy[-1]
    squeezed.set_cell(squeezed.cell.array * 0.96, scale_atoms=True)
    for own in (vacancy, squeezed):
        store.enumerate(slab=own)
    store.screen(alloys="Cu", model="emt")
    store.screen(alloys="Cu", layers=4, model="emt")
    store.refine("emt", flagged=True)
    references = (
        "SELECT o.slab_formula, r.formula, r.is_standard FROM orr_candidates o JOIN slabs r ON r.id = reference_slab_id"
    )
    assert set(rows(store, references)) == {
        ("Pt26", "Pt12", True),
        ("Pt12", "Pt12", True),
        ("Cu12", "Pt12", True),
        ("Pt16", "Pt16", True),
        ("Cu16", "Pt16", True),
    }
    assert scalar(store, "SELECT count(*) FROM orr_candidates WHERE d_o = 0") == 2


def test_published_energies_stay_away_from_other_surfaces_of_the_same_metal(store):
    Path("dft.csv").write_text("slab,adsorbate,energy,facet\nPt,O,1.4,\nPtAu,O,1.7,101\n")
    store.ingest_energies("dft.csv", method="BEEF")
    store.enumerate(alloys="Pt", size="1x1", adsorbates="O")
    store.enumerate(bulk=bulk("Pt", "bcc", a=3.15), facets=111, adsorbates="O")
    store.enumerate(alloys="Pt,AuPt", adsorbates="O")
    assert rows(store, "SELECT formula, dft_energy FROM dft_by_slab JOIN slabs ON id = slab_id ORDER BY 1") == [
        ("Au6Pt6", 1.7),
        ("Pt12", 1.4),
    ]


def test_the_reference_alone_is_no_result(cli):
    for _ in range(2):
        out = cli("screen", "--alloys", "Pt3Ni", "--skin", "Pt", status=1).stdout
        assert "Not ranked: 1 of 1 slab, because sites was not trained on faces, skins" in out
