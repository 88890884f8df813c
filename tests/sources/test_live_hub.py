import gzip
import json
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path

import pytest
from ase.build import molecule

from storehouse import InputError, Store
from storehouse.sources import hub_quota
from storehouse.sources.hub import equation_of
from tests.helpers import rows, scalar, slab, table_sizes
from tests.sources.hub_server import KEY, serving, trajdata

MAMUN = "MamunHighT2019"
REACTANTS = {
    "H": {"H2gas": 0.5},
    "OH": {"H2Ogas": 1, "H2gas": -0.5},
    "HO": {"H2Ogas": 1, "H2gas": -0.5},
    "Rh": {"Rhgas": 1},
}


@pytest.fixture
def hub(monkeypatch):
    with serving() as hub:
        monkeypatch.setenv("STOREHOUSE_HUB_URL", f"{hub.url}/graphql")
        monkeypatch.setenv("STOREHOUSE_BULK_URL", hub.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("CATHUB_API_KEY", KEY)
        monkeypatch.setattr(hub_quota, "PAUSE", 0)
        yield hub


def publish(hub, metal="Pt", adsorbate="H", energy=-0.3, site=None, count=1, publication=MAMUN, place=None, **fields):
    """With `place`, the reaction has structures."""
    reactants = {name: count * n for name, n in (REACTANTS[adsorbate] | {"star": 1}).items()}
    number, links = 7 * len(hub.tables["reactions"]) + 3, []
    if place:
        systems = {name: (molecule(name[:-3], vacuum=6), -1.0) for name in reactants if name.endswith("gas")}
        systems["star"] = slab(metal=metal), -50.0
        total = energy + sum(reactants[name] * value for name, (_, value) in systems.items())
        systems[f"{adsorbate}star"] = slab(adsorbate, place, metal, height=1.6 if place == "ontop" else 1.1), total
        links = [
            {"name": name, "aseId": f"{atoms.symbols}{value}", "energyCorrection": None}
            | {"systems": {"energy": value, "Trajdata": trajdata(atoms)}}
            for name, (atoms, value) in systems.items()
        ]
    row = {"id": number, "pubId": publication, "chemicalComposition": f"{metal}12", "surfaceComposition": metal}
    row |= {"facet": "111", "dftCode": "Quantum ESPRESSO 5.1", "dftFunctional": "BEEF-vdW", "reactionEnergy": energy}
    row |= {"reactants": json.dumps(reactants), "products": json.dumps({f"{adsorbate}star": count})}
    row |= {"sites": json.dumps({adsorbate: site} if site else {}), "reactionSystems": links}
    hub.tables["reactions"].append(row | fields)
    return number


def copy_in_bulk(hub, publication=MAMUN):
    """As CatBench does: only reactions with structures, in another order, without sites or ids."""
    entries = {}
    for row in reversed([row for row in hub.tables["reactions"] if row["reactionSystems"]]):
        reactants, products = json.loads(row["reactants"]), json.loads(row["products"])
        net = {name: -count for name, count in reactants.items()} | products
        terms = {
            link["name"]: {"stoi": net[link["name"]], "energy_ref": system["energy"], "atoms_json": system["Trajdata"]}
            for link in row["reactionSystems"]
            if (system := link["systems"])
        }
        label = f"{row['chemicalComposition']}_{equation_of(reactants, products)}_{len(entries)}"
        entries[label] = {"raw": terms, "ref_ads_eng": row["reactionEnergy"]}
    hub.files[f"/{publication}.json.gz"] = gzip.compress(json.dumps(entries).encode())


@pytest.fixture
def many(hub):
    """450 reactions, of which one is in the bulk copy."""
    numbers = [publish(hub, place="fcc"), *(publish(hub, energy=index / 100) for index in range(449))]
    copy_in_bulk(hub)
    return numbers


def stored_ids(store):
    return [number for (number,) in rows(store, "SELECT hub_id FROM published_reactions ORDER BY 1")]


def test_the_hub_adds_sites_facets_and_ids_to_the_bulk_copy(store, hub):
    fcc = publish(hub, energy=-0.3001, site="hollow|A_A_A|FCC", place="fcc", facet="101")
    hcp = publish(hub, energy=-0.3004, site=["hollow|A_A_A|HCP"], place="hcp")
    gold = publish(hub, "Au", energy=-0.3001, site="top|A", place="ontop")
    doubled = publish(hub, energy=-0.3004, count=2)
    bare = publish(hub, "Ag", "HO", 0.7, "top|A")
    publish(hub, publication="Other")
    copy_in_bulk(hub)
    assert not store.ingest_catalysis_hub().failed
    listed = "SELECT hub_id, hub_facet, facet, published_site, s.site FROM published_reactions"
    assert rows(
        store, f"{listed} LEFT JOIN (SELECT structure_id, site FROM structures) s USING (structure_id) ORDER BY 1"
    ) == [
        (fcc, "101", "111", "hollow|A_A_A|FCC", "hollow|A_A_A|FCC"),
        (hcp, "111", "111", "hollow|A_A_A|HCP", "hollow|A_A_A|HCP"),
        (gold, "111", "111", "top|A", "top|A"),
        (doubled, "111", "111", None, None),
        (bare, "111", "111", "top|A", None),
    ]
    assert sorted(rows(store, "SELECT alloy, adsorbate, energy FROM published_energies")) == [
        ("Ag", "OH", 0.7),
        ("Au", "H", -0.3001),
        ("Pt", "H", -0.3004),
        ("Pt", "H", -0.3001),
    ]
    assert scalar(store, "SELECT count(DISTINCT model) FROM published_reactions") == 1

    sizes = table_sizes(store.location)
    store.ingest_catalysis_hub()
    Store("second.db", progress=False).ingest_catalysis_hub()
    assert (table_sizes(store.location), len(hub.requests)) == (sizes, 1)


@pytest.mark.parametrize(
    "quirk", [{}, {"never_ends": True}, {"overlap": 60}, {"page": 70, "never_ends": True}], ids=str
)
def test_every_reaction_comes_exactly_once(store, hub, many, quirk):
    vars(hub).update(quirk)
    assert not store.ingest_catalysis_hub().failed
    assert stored_ids(store) == many
    assert len(hub.requests) == (7 if "page" in quirk else 3)


def test_pages_that_never_end_and_miss_rows_are_not_called_complete(store, hub, many):
    hub.never_ends, hub.hidden = True, set(many[5:8])
    assert "left out 3 of the reactions" in str(store.ingest_catalysis_hub())
    assert len(hub.requests) == 4
    hub.hidden = set()
    assert not store.ingest_catalysis_hub().failed
    assert stored_ids(store) == many


def test_filters_choose_by_parsed_species_and_elements(store, hub):
    wanted = [publish(hub, place="fcc"), publish(hub, "Ni", "HO"), publish(hub, "Ni", "OH", 0.1, place="ontop")]
    publish(hub, adsorbate="Rh")
    publish(hub, "Au", place="fcc")
    publish(hub, chemicalComposition="Pt9Ti3")
    publish(hub, products='{"Hgas": 1}')
    copy_in_bulk(hub)
    assert not store.ingest_catalysis_hub(elements="pt,Ni", adsorbates=["H", "OH*"]).failed
    assert stored_ids(store) == wanted
    assert sorted(rows(store, "SELECT DISTINCT alloy FROM raw.slabs")) == [("Ni",), ("Pt",)]


@pytest.fixture
def uncopied(hub):
    hub.tables["publications"].append(
        {"id": 1, "pubId": "Mine2024", "title": "A title", "authors": '["A", "B"]', "year": 2024, "doi": "--"}
    )
    own = {"publication": "Mine2024", "site": "mine"}
    return [
        publish(hub, place="fcc", **own),
        publish(hub, "Au", energy=0.2, **own),
        publish(hub, adsorbate="OH", energy=0.9, place="ontop", **own),
        publish(hub, "Cu", reactionEnergy=float("nan"), **own),
    ]


def test_a_publication_without_a_bulk_copy_comes_from_the_hub_over_several_runs(store, hub, uncopied):
    assert "--max-requests" in str(store.ingest_catalysis_hub(publication="Mine2024", max_requests=3))
    described = "SELECT hub_id, energy, structure_id IS NOT NULL, recomputes FROM published_reactions ORDER BY 1"
    assert [row[2] for row in rows(store, described)] == [True, False, False, False]

    assert not store.ingest_catalysis_hub(publication="Mine2024").failed
    expected = [(-0.3, True, True), (0.2, False, False), (0.9, True, True), (None, False, False)]
    assert rows(store, described) == [(number, *rest) for number, rest in zip(uncopied, expected, strict=True)]
    assert hub.kinds_asked() == {"reactions": 1, "publications": 1, "structures": 4}
    assert rows(store, "SELECT DISTINCT citation, doi FROM published_reactions") == [("A; B. A title. 2024.", None)]
    starts = list(store.structures(where="origin = 'rebuilt'"))
    assert [atoms.constraints[0].index.tolist() for atoms in starts] == [list(range(8))] * 2

    sizes = table_sizes(store.location)
    store.ingest_catalysis_hub(publication="Mine2024")
    assert (table_sizes(store.location), len(hub.requests)) == (sizes, 6)


@pytest.mark.parametrize(("requests", "later"), [(2, None), (None, None), (2, 0)])
def test_a_bulk_copy_that_appears_later_doubles_nothing(store, hub, uncopied, requests, later):
    store.ingest_catalysis_hub(publication="Mine2024", max_requests=requests)
    copy_in_bulk(hub, "Mine2024")
    store.ingest_catalysis_hub(publication="Mine2024", max_requests=later)
    assert stored_ids(store) == uncopied
    assert scalar(store, "SELECT count(structure_id) FROM published_reactions") == 2


def test_an_unknown_publication_is_named(store, hub):
    assert "Absent is not complete: the hub has no reaction" in str(store.ingest_catalysis_hub(publication="Absent"))


def test_the_cost_is_stated_before_it_is_spent(cli, hub, many):
    said = cli("ingest", "catalysis-hub", "--max-requests", 1, status=1).stderr
    assert "Listing 250 more reactions takes 2 requests" in said
    assert len(hub.requests) == 1


def test_the_daily_limit_holds_across_commands_and_the_next_day_carries_on(store, hub, many, monkeypatch):
    monkeypatch.setattr(hub_quota, "DAILY_REQUESTS", 2)
    for _ in range(2):
        assert "run it again after" in str(store.ingest_catalysis_hub())
        assert (len(hub.requests), stored_ids(store)) == (2, many[:400])
    ledger = hub_quota.Quota().path
    ledger.write_text(json.dumps([moment - hub_quota.DAY for moment in json.loads(ledger.read_text())]))
    assert not store.ingest_catalysis_hub().failed
    assert (len(hub.requests), stored_ids(store)) == (3, many)


def test_processes_share_one_count_and_one_pace(tmp_path):
    script = (
        "import sys, pathlib; from storehouse.sources import hub_quota as q\n"
        "q.DAILY_REQUESTS, q.PAUSE = 30, 0.01; quota = q.Quota(path=pathlib.Path('count.json'))\n"
        "try:\n    while True: quota.wait_for_turn()\nexcept q.OutOfRequests: print(quota.made)"
    )
    children = [subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) for _ in range(3)]
    assert sum(int(child.communicate()[0]) for child in children) == 30
    assert min(later - earlier for earlier, later in pairwise(json.loads(Path("count.json").read_text()))) > 0.0099


def test_the_usual_pace_and_count_are_within_the_hubs(monkeypatch):
    now, sent, quota = [1e9], [], hub_quota.Quota()
    monkeypatch.setattr(time, "time", lambda: now[0])
    monkeypatch.setattr(time, "sleep", lambda seconds: now.append(now.pop() + seconds))
    with pytest.raises(hub_quota.OutOfRequests):
        for _ in range(500):
            quota.wait_for_turn()
            sent.append(now[0])
    assert len(sent) == 450
    assert min(later - earlier for earlier, later in zip(sent, sent[10:], strict=False)) > 60


def test_a_count_that_cannot_be_read_allows_no_request(store, hub, many):
    ledger = hub_quota.Quota().path
    ledger.parent.mkdir()
    ledger.write_text("[17")
    assert "cannot be read" in str(store.ingest_catalysis_hub())
    assert not hub.requests


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        ([403], "suspended"),
        ([429], "too often"),
        ([502, "hang up"], "did not answer"),
        (["resolver"], "the database is away, for [key]"),
        (["field"], "Cannot query field sites"),
        (["page"], "did not answer with JSON"),
    ],
)
def test_a_fault_stops_the_requests_and_loses_nothing(store, hub, many, faults, message):
    hub.faults = [None, *faults]
    assert message in str(store.ingest_catalysis_hub())
    assert (len(hub.requests), stored_ids(store)) == (1 + len(faults), many[:200])
    hub.faults = [503]
    assert not store.ingest_catalysis_hub().failed
    assert stored_ids(store) == many
    assert hub_quota.Quota().left() == hub_quota.DAILY_REQUESTS - len(hub.requests)


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_the_key_never_crosses_a_redirect(store, hub, many, status):
    with serving() as elsewhere:
        hub.faults = [(status, f"{elsewhere.url}/graphql")]
        assert "never sent across a redirect" in str(store.ingest_catalysis_hub())
        assert not elsewhere.requests + elsewhere.fetches


@pytest.mark.parametrize("key", [KEY, f"wrong-{KEY}", f"{KEY}\n{KEY}"])
def test_the_key_is_never_stored_or_shown(cli, hub, many, tmp_path, monkeypatch, key):
    monkeypatch.setenv("CATHUB_API_KEY", key)
    hub.faults = [None, "resolver"]
    assert KEY not in cli("ingest", "catalysis-hub", status=1).output
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]
    assert not [headers for _, headers in hub.fetches if "X-API-Key" in headers]


def test_the_key_goes_only_to_a_plain_https_address(store, hub, monkeypatch):
    monkeypatch.setenv("STOREHOUSE_HUB_URL", hub.url.replace("//", "//name:word@"))
    with pytest.raises(InputError, match="plain https"):
        store.ingest_catalysis_hub()


def test_without_a_key_or_with_no_requests_the_hub_is_not_asked(store, hub, many, monkeypatch):
    store.ingest_catalysis_hub(max_requests=0)
    monkeypatch.delenv("CATHUB_API_KEY")
    assert not store.ingest_catalysis_hub().failed
    with pytest.raises(InputError, match="set CATHUB_API_KEY"):
        store.ingest_catalysis_hub(publication="Mine2024")
    assert not hub.requests
