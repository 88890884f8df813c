import ase.io
import numpy as np
import pytest
from ase.build import bulk, molecule

from storehouse import InputError, Store
from storehouse.surfaces.molecules import BUILT_IN
from tests.helpers import disguised, rows, scalar, slab, table_sizes


def test_the_hubs_defaults_and_nothing_added_the_second_time(store):
    store.enumerate(elements="Pt,ni", adsorbates="O")
    assert rows(store, "SELECT alloy, count(DISTINCT site), count(*) FROM structures GROUP BY 1 ORDER BY 1") == [
        ("Ni", 4, 4),
        ("Ni3Pt", 9, 9),
        ("NiPt", 10, 10),
        ("Pt", 4, 4),
        ("Pt3Ni", 9, 9),
    ]
    for atoms in store.structures():
        heights = atoms.positions[:12, 2]
        assert atoms.constraints[0].index.tolist() == list(range(8))
        assert (heights.min(), atoms.cell[2, 2] - heights.max()) == pytest.approx((10, 10))
    sizes = table_sizes(store.location)
    store.enumerate(alloys=["NiPt3", "PtNi"], facets=["(1,1,1)"], adsorbates=["O"])
    assert table_sizes(store.location) == sizes


def test_an_ingest_reads_the_same_slab_site_and_adsorbate_off_the_starts(store):
    store.enumerate(alloys="Pt3Ni", facets="111,100", adsorbates=BUILT_IN)
    other = Store("other.db", progress=False)
    other.ingest_structures(store.structures(), stage="relaxed")
    described = "SELECT slab_id, adsorbate, site_kind, site_elements, flagged FROM structures"
    assert rows(other, described) == rows(store, described)


def test_a_skin_keeps_the_alloy_and_replaces_the_top_layer(store):
    store.enumerate(alloys="Pt,Pt3Ni", skin="Pt", adsorbates="O")
    assert rows(
        store,
        "SELECT DISTINCT alloy, slab_formula, termination, site_elements FROM structures "
        "WHERE site_kind = 'hollow' ORDER BY 1",
    ) == [
        ("Pt", "Pt12", "Pt", "Pt_Pt_Pt"),
        ("Pt3Ni", "Ni2Pt10", "Pt skin", "Pt_Pt_Pt"),
    ]


def test_size_layers_and_vacuum(store):
    store.enumerate(alloys="Pd", adsorbates="H", size=(3, 2), layers=5, fixed_layers=2, vacuum=14)
    atoms = next(store.structures())
    assert (len(atoms), len(atoms.constraints[0].index)) == (31, 12)
    assert atoms.cell[2, 2] - np.ptp(atoms.positions[:30, 2]) == pytest.approx(14)


def test_lattices_come_from_the_store_when_it_has_them(store):
    store.ingest_structures(bulk("Pd", a=3.8), disguised(slab(), 0)[0], stage="relaxed", method="DFT")
    store.enumerate(alloys="Pd,Pt", adsorbates="H")
    assert rows(store, "SELECT alloy, round(lattice_a, 4) FROM slabs ORDER BY 1") == [
        ("Pd", 3.8),
        ("Pt", 4.0),
    ]


def test_the_users_own_bulk_and_slab(store):
    ase.io.write("iron.cif", bulk("Fe"))
    store.enumerate(bulk="iron.cif", facets="110,100", adsorbates="N")
    assert rows(store, "SELECT facet, count(*) FROM structures GROUP BY 1 ORDER BY 1")[1] == (
        "110",
        4,
    )  # top, two bridges and a hollow

    own = slab(metal="Au", size=(3, 3, 3))
    own.set_initial_magnetic_moments(np.ones(27))
    own = disguised(own, 3)[0]
    store.enumerate(slab=own, adsorbates="CO")
    starts = list(store.structures(where="adsorbate = 'CO'"))
    assert len(starts) == 4
    for atoms in starts:
        assert atoms.positions[:27].tobytes() == own.positions.tobytes()
        assert atoms.get_initial_magnetic_moments().tolist() == [1] * 27 + [0, 0]
        carbon, oxygen = (atoms.get_distances(index, range(27), mic=True).min() for index in (27, 28))
        assert carbon == pytest.approx(0.76 + 1.36)
        assert oxygen > carbon + 0.5


@pytest.mark.parametrize(
    ("name", "suffix", "binding"),
    [("CO", "", "C"), ("CO", "@O", "O"), ("CO2", "@C", "C"), ("CH3OH", "@1", "O")],
)
def test_the_users_own_molecule_is_placed_unchanged(store, name, suffix, binding):
    own = molecule(name)
    ase.io.write("own.xyz", own)
    store.enumerate(alloys="Pt", adsorbates=[f"own.xyz{suffix}"], size=(3, 3))
    starts = list(store.structures())
    assert len(starts) == 4
    for atoms in starts:
        assert atoms[27].symbol == binding
        assert np.sort(atoms[27:].get_all_distances(), None) == pytest.approx(
            np.sort(own.get_all_distances(), None), abs=1e-6
        )
        assert atoms.get_all_distances(mic=True)[27:, :27].min() > 1.4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Say what to enumerate"),
        ({"elements": "Pt,Xx"}, "not a chemical element"),
        ({"alloys": "Pt", "adsorbates": "OHH"}, "no adsorbate 'OHH'"),
        ({"alloys": "Pt3Ni", "size": (3, 3)}, "multiples of 2"),
        ({"alloys": "Pt", "layers": 2, "fixed_layers": 3}, "no more fixed layers"),
        ({"alloys": "Pt", "size": (20, 20), "layers": 30}, "the limit is"),
        ({"slab": slab("O")}, "not a clean slab"),
        ({"bulk": slab()}, "not a bulk"),
        ({"slab": slab(), "skin": "Au"}, "used as it is"),
    ],
)
def test_bad_requests_store_nothing(store, options, message):
    with pytest.raises(InputError, match=message):
        store.enumerate(**options)
    assert scalar(store, "SELECT count(*) FROM jobs") == 0


def test_what_cannot_be_built_is_named_and_the_rest_is(store):
    report = store.enumerate(alloys="Cu,Po", adsorbates=["H", molecule("C6H6")])
    assert "no lattice is known for Po" in str(report)
    assert "would touch its own images" in str(report)
    assert report.added["starts"] == 4


def test_names_may_come_in_any_collection(store):
    store.enumerate(elements=np.array(["Pt", "Ni"]), adsorbates={"O": 1}.keys(), size=np.array([2, 2]))
    assert scalar(store, "SELECT count(DISTINCT alloy) FROM structures") == 5
