from pathlib import Path

import pytest
from ase.build import bulk, fcc111, molecule
from ase.calculators.emt import EMT
from ase.calculators.singlepoint import SinglePointCalculator
from ase.optimize import BFGS

from storehouse import InputError
from storehouse.energy.descent import Rule
from storehouse.energy.references import gas_terms
from storehouse.jobs.equations import lone_adsorbate
from tests.helpers import rows, scalar, slab, table_sizes


def with_energy(atoms, energy):
    atoms.calc = SinglePointCalculator(atoms, energy=energy)
    return atoms


def relaxed_energy(atoms):
    atoms.calc = EMT()
    BFGS(atoms, logfile=None).run(fmax=0.005)
    return atoms.get_potential_energy()


@pytest.fixture
def generated(store):
    store.enumerate(alloys="Pt,Pd", adsorbates="O,OH")
    store.generate()
    return store


@pytest.mark.parametrize(
    ("adsorbate", "expected"),
    [
        ({"H": 1}, {"H2": 0.5}),
        ({"O": 1, "H": 1}, {"H2O": 1, "H2": -0.5}),
        ({"C": 1, "O": 1}, {"CH4": 1, "H2O": 1, "H2": -3}),
        ({"N": 1, "H": 1}, {"N2": 0.5, "H2": 0.5}),
        ({"S": 1, "H": 2}, {"H2S": 1}),
    ],
)
def test_gas_references_balance(adsorbate, expected):
    assert gas_terms(adsorbate) == expected


@pytest.mark.parametrize(
    ("equation", "expected"),
    [
        ("0.5H2(g) + * -> H*", "H"),
        ("H2O(g) + * -> HO* + 0.5H2(g)", "OH"),
        ("CH4(g) - 2.0H2(g) + * -> C*", "C"),
        ("H2(g) + 2* -> 2H*", None),
        ("0.5O2(g) + * -> O*", None),
        ("CO(g) + * -> CO*", None),
        ("H2O(g) + * -> O*", None),
        ("nonsense", None),
    ],
)
def test_only_one_adsorbate_against_the_hubs_gases_compares(equation, expected):
    assert lone_adsorbate(equation) == expected


def test_an_energy_equals_the_direct_calculation_and_why_shows_its_terms(generated):
    report = generated.score("emt")
    assert report.added["references"] == 4  # two slabs, H2O and H2
    atoms = next(generated.structures(stage="generated", where="adsorbate = 'OH'"))
    atoms.calc = EMT()
    clean = next(generated.structures(stage="initial", where="adsorbate = 'OH'"))[:12]
    expected = (
        atoms.get_potential_energy()
        - relaxed_energy(clean)
        - relaxed_energy(molecule("H2O"))
        + relaxed_energy(molecule("H2")) / 2
    )
    structure_id = atoms.info["storehouse_id"]
    assert scalar(
        generated, f"SELECT energy FROM adsorption_energies WHERE structure_id = {structure_id}"
    ) == pytest.approx(expected, abs=0.01)
    assert all(term in str(generated.why(structure_id)) for term in ("eV: Pt12,", "eV: H2O,", "+0.5 ×"))


def test_only_what_is_missing_is_computed(generated):
    generated.score("emt")
    sizes = table_sizes(generated.location)
    generated.score("emt")
    assert table_sizes(generated.location) == sizes

    generated.enumerate(alloys="Pt", adsorbates="H")
    generated.generate()
    assert generated.score("emt").added == {"adsorption energies by emt": 4}
    assert generated.score().added == {"adsorption energies by sites": 20}
    assert rows(generated, "SELECT model, stage, count(*) FROM best_sites GROUP BY ALL ORDER BY ALL") == [
        ("emt", "generated", 5),
        ("sites", "initial", 5),
    ]


def test_a_model_of_adsorption_energies_gets_no_second_subtraction(generated):
    Path("flat.py").write_text(
        "from ase.calculators.calculator import Calculator\n"
        "class Flat(Calculator):\n"
        "    implemented_properties = ['energy', 'forces']\n"
        "    def calculate(self, atoms, *_):\n"
        "        self.results = {'energy': -1.25, 'forces': 0 * atoms.positions}\n"
    )
    assert "references" not in generated.score("ase:flat:Flat", gives_adsorption_energies=True).added
    assert rows(generated, "SELECT DISTINCT energy FROM adsorption_energies") == [(-1.25,)]


def test_dft_totals_need_every_term_under_the_same_method(store):
    store.ingest_structures(
        with_energy(slab("O"), -105.0), with_energy(slab("F", height=1.7), -1.0), stage="relaxed", method="A"
    )
    store.ingest_structures(with_energy(slab(), -100.0), stage="relaxed", method="B")
    store.ingest_structures(with_energy(molecule("H2"), -7.0), stage="relaxed", method="A")
    report = str(store.score("A"))
    assert "H2O gas has no energy under A" in report
    assert "supplies F" in report

    store.ingest_structures(with_energy(molecule("H2O"), -14.0), stage="relaxed", method="A")
    assert "its clean slab, with the same fixed atoms and vacuum, has no energy under A" in str(
        store.score("A", retry_failed=True)
    )
    assert scalar(store, "SELECT count(*) FROM adsorption_energies") == 0

    loose = slab()
    loose.set_constraint()
    store.ingest_structures(with_energy(slab(), -99.5), with_energy(loose, -101.0), stage="relaxed", method="A")
    store.score("A", retry_failed=True)
    assert rows(store, "SELECT model, energy FROM best_sites") == [("A", -105.0 + 99.5 + 14.0 - 7.0)]


def test_a_flagged_structure_never_ranks_however_low_its_energy(store):
    crushed = slab("O", "hcp")
    crushed.positions[9] = crushed.positions[8] + [0.5, 0, 0]
    store.ingest_pairs(
        [slab("O"), slab("O", "hcp")],
        [with_energy(slab("O", height=1.2), -5.0), with_energy(crushed, -90.0)],
        method="A",
    )
    store.ingest_structures(
        [with_energy(atoms, 0.0) for atoms in (slab(), molecule("H2"), molecule("H2O"))],
        stage="relaxed",
        method="A",
    )
    store.score("A")
    assert rows(store, "SELECT energy, flagged FROM adsorption_energies") == [(-5.0, False), (-90.0, True)]
    assert rows(store, "SELECT energy FROM best_sites") == [(-5.0,)]


def test_a_relaxed_structure_supersedes_the_generated_one(paired):
    paired.generate()
    paired.score("emt")
    assert rows(paired, "SELECT DISTINCT stage, superseded FROM adsorption_energies WHERE alloy = 'Cu' ORDER BY 1") == [
        ("generated", True),
        ("relaxed", False),
    ]


def test_a_reference_that_hits_its_step_limit_is_stored_but_not_used(generated, monkeypatch):
    monkeypatch.setattr("storehouse.jobs.reference_energies.REFERENCE_RULE", Rule(0.02, 1))
    assert "flagged as unrelaxed" in str(generated.score("emt"))
    assert rows(generated, "SELECT DISTINCT converged, rule FROM relaxations") == [
        (False, "forces under 0.02 eV/Å within 1 steps")
    ]
    assert scalar(generated, "SELECT count(*) FROM adsorption_energies") == 0


@pytest.mark.parametrize(
    ("request_", "missing"),
    [
        ({"alloys": "Pt", "facets": "100"}, "faces, skins or coverages"),
        ({"alloys": "Pt3Ni", "skin": "Pt"}, "faces, skins or coverages"),
        ({"alloys": "Pt", "size": (3, 3)}, "faces, skins or coverages"),
        ({"slab": fcc111("Pt", (2, 2, 3), a=4.2, vacuum=10)}, "strained by +6%"),
        ({"alloys": "Pt3Ca"}, "not trained on Ca"),
        ({"alloys": "Pt", "adsorbates": "CO"}, "not trained on CO"),
    ],
)
def test_sites_gives_no_number_outside_its_training(store, request_, missing):
    store.enumerate(**request_)
    report = store.score()
    assert not report.added.total()
    assert missing in str(report)
    assert "chgnet, mace:" in str(report)


def test_sites_scores_an_ingested_start_like_an_enumerated_one(store):
    store.enumerate(alloys="Pt", adsorbates="O")
    store.ingest_structures(slab("O", "hcp"), stage="initial")
    store.score()
    assert scalar(store, "SELECT count(DISTINCT energy) FROM adsorption_energies WHERE site LIKE '%HCP'") == 1
    assert scalar(store, "SELECT count(*) FROM adsorption_energies") == 5


def test_sites_scores_a_plain_slab_cut_from_the_users_bulk(store):
    store.enumerate(bulk=bulk("Pt", a=3.95))
    assert store.score().added.total() == 8


def test_starts_without_a_structure_point_to_generate(store):
    store.enumerate(alloys="Pt")
    assert "8 starts have no generated structure" in str(store.score("emt"))


def test_an_unknown_name_lists_the_models(store):
    with pytest.raises(InputError, match="Use sites, lj"):
        store.score("site")
