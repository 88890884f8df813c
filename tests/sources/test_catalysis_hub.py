import gzip
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import ase.db
import ase.io
import numpy as np
import pytest
from ase.build import molecule
from ase.calculators.singlepoint import SinglePointCalculator

from storehouse import InputError
from storehouse.sources import download
from tests.helpers import disguised, raw, rows, scalar, slab, table_sizes

ENERGIES = {"star": -100.0, "H2Ogas": -14.0, "H2gas": -7.0, "OHstar": -110.0}
COEFFICIENTS = {"star": -1, "H2Ogas": -1, "H2gas": 0.5, "OHstar": 1}


def systems():
    """OH lies tilted on a top site and pulls its atom up. The clean slab is a disguised copy."""
    relaxed = slab("OH", "ontop", height=2.2)
    relaxed.positions[8, 2] += 0.2
    relaxed.positions[13] = relaxed.positions[12] + [0.9, 0, 0.35]
    gases = {f"{name}gas": molecule(name, vacuum=8, pbc=True) for name in ("H2O", "H2")}
    return {"star": disguised(slab(), 0)[0], "OHstar": relaxed} | gases


def catbench_json(inline=False):
    texts = {}
    for name, atoms in systems().items():
        ase.io.write(buffer := io.StringIO(), atoms, format="json")
        texts[name] = buffer.getvalue()
    terms = {
        name: {"stoi": COEFFICIENTS[name], "energy_ref": ENERGIES[name]}
        | ({"atoms_json": text} if inline else {"ref": name})
        for name, text in texts.items()
    }
    entries = {"Pt12_H2O(g) - 0.5H2(g) + * -> OH*_1": {"raw": terms, "ref_ads_eng": 0.5}}
    return entries if inline else entries | {"_structures": texts}


@pytest.fixture
def cathub_file():
    path, ids = Path("Mine2020.db"), {}
    database = ase.db.connect(path)
    for name, atoms in [*systems().items(), ("unused", molecule("N2"))]:
        atoms.calc = SinglePointCalculator(atoms, energy=ENERGIES.get(name, 0.0))
        ids[name] = database.get(database.write(atoms)).unique_id
    links = ", ".join(f"('{name}', 0.0, '{ids[name]}', {reaction})" for name in ENERGIES for reaction in (1, 2))
    shared = "NULL, 'QE', 'RPBE', 'Mine2020'"
    for statement in (
        "CREATE TABLE publication (pub_id, title, authors, journal, volume, pages, year, doi)",
        """INSERT INTO publication VALUES ('Mine2020', 'A title', '["A","B"]', 'J', 1, '--', 2020, '--')""",
        "CREATE TABLE reaction_system (name, energy_correction, ase_id, id)",
        f"INSERT INTO reaction_system VALUES {links}",
        "CREATE TABLE reaction (id, surface_composition, facet, sites, reactants, products, reaction_energy, "
        "activation_energy, dft_code, dft_functional, pub_id)",
        f"""INSERT INTO reaction VALUES
        (1, 'Pt', '111-top', '{{"OHstar": ["top"]}}',
            '{{"star": 1, "H2gas": -0.5, "H2Ogas": 1}}', '{{"OHstar": 1}}', 0.5, {shared}),
        (2, 'Pt', '111', 'null', '{{"star": 2, "H2gas": -1, "H2Ogas": 2}}', '{{"OHstar": 2}}', 7.0, {shared}),
        (3, 'Pt', '111', '{{}}', '{{"star": 1, "COgas": 1}}', '{{"COstar": 1}}', -1.5, {shared}),
        (4, 'Pt', '111', '{{}}', 'not JSON', '{{}}', 0.0, {shared})""",
    ):
        raw(path, statement)
    return path


def test_every_row_of_a_cathub_file_is_stored_or_counted(store, cathub_file):
    before = cathub_file.read_bytes()
    report = store.ingest_catalysis_hub(cathub_file)
    assert rows(store, "SELECT facet, equation, site, energy, recomputes FROM published_reactions") == [
        ("111-top", "H2O(g) - 0.5H2(g) + * -> OH*", "top", 0.5, True),
        ("111", "2H2O(g) - H2(g) + 2* -> 2OH*", "top|A", 7.0, False),
        ("111", "CO(g) + * -> CO*", None, -1.5, False),
    ]
    assert report.added["relaxed structures"] == 5
    assert "reaction 4: it is malformed" in str(report)
    assert scalar(store, "SELECT DISTINCT citation FROM published_reactions") == "A; B. A title. J, 1, 2020."
    assert scalar(store, "SELECT sum(coefficient * energy) FROM reaction_terms WHERE reaction_id = 1") == 0.5
    assert cathub_file.read_bytes() == before

    sizes = table_sizes(store.location)
    store.ingest_catalysis_hub(cathub_file)
    assert table_sizes(store.location) == sizes


@pytest.mark.parametrize("inline", [False, True])
def test_the_start_is_rebuilt_from_the_clean_slab_and_the_site(store, inline):
    Path("Mine_adsorption.json").write_text(json.dumps(catbench_json(inline)))
    store.ingest_catalysis_hub("Mine_adsorption.json")
    assert rows(store, "SELECT publication, surface, facet, equation, site, energy FROM published_reactions") == [
        ("Mine", "Pt", "111", "H2O(g) - 0.5H2(g) + * -> OH*", "top|A", 0.5)
    ]
    assert scalar(store, "SELECT count(*) FROM slabs") == 1

    (start,) = store.structures(where="origin = 'rebuilt'")
    assert start.positions[:12] == pytest.approx(slab("OH", "ontop", height=2.2).positions[:12], abs=1e-6)
    assert start.positions[12:] - start.positions[8] == pytest.approx(np.array([[0, 0, 2.02], [0, 0, 2.99]]), abs=1e-6)
    lineage = str(store.why(scalar(store, "SELECT structure_id FROM published_reactions")))
    for phrase in ("rebuilt from the clean slab", "CC BY 4.0", "-1 star: structure", "+0.5 H2gas: structure"):
        assert phrase in lineage


def test_a_renamed_copy_adds_nothing(store):
    text = json.dumps(catbench_json())
    for name, content in (("Mine.json", text.encode()), ("Mine (1).json.gz", gzip.compress(text.encode()))):
        Path(name).write_bytes(content)
        store.ingest_catalysis_hub(name)
    assert scalar(store, "SELECT count(*) FROM published_reactions") == 1


@pytest.mark.parametrize("value", ["NaN", "Infinity"])
def test_an_energy_that_is_no_number_skips_its_reaction(store, value):
    Path("Mine.json").write_text(json.dumps(catbench_json()).replace("-110.0", value))
    assert "not a finite number" in str(store.ingest_catalysis_hub("Mine.json"))


def test_broken_entries_and_wrong_files_are_named(store):
    Path("partly.json").write_text(json.dumps(catbench_json() | {"Pt12_broken": {"raw": {"star": {}}}}))
    Path("cut.json").write_text(json.dumps(catbench_json())[:500])
    ase.io.write("plain.json", slab())
    ase.io.write("plain.db", slab())
    report = store.ingest_catalysis_hub("cut.json", "plain.json", "plain.db", "partly.json")
    assert report.added["reactions"] == 1
    for phrase in (
        "cut.json cannot be read",
        "plain.json is not CatBench",
        "plain.db is not a cathub",
        "Pt12_broken: it lacks",
    ):
        assert phrase in str(report)


@pytest.fixture
def server(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            httpd.requests.append(self.path)
            self.send_response(200 if self.path in httpd.files else 404)
            self.end_headers()
            self.wfile.write(httpd.files.get(self.path, b""))

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.requests, httpd.files = (
            [],
            {"/MamunHighT2019.json.gz": gzip.compress(json.dumps(catbench_json()).encode())},
        )
        monkeypatch.setenv("STOREHOUSE_BULK_URL", f"http://127.0.0.1:{httpd.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=httpd.serve_forever, args=(0.01,)).start()
        yield httpd
        httpd.shutdown()


def test_the_bulk_copy_is_downloaded_once(store, server, cli):
    cli("ingest", "catalysis-hub")
    cli("ingest", "catalysis-hub")
    assert server.requests == ["/MamunHighT2019.json.gz"]
    assert rows(store, "SELECT publication, doi, licence FROM published_reactions") == [
        ("MamunHighT2019", "10.1038/s41597-019-0080-z", "CC BY 4.0")
    ]
    assert scalar(store, "SELECT location FROM sources").startswith("http://127.0.0.1")


@pytest.mark.parametrize(
    ("publication", "message"),
    [
        ("Absent", "no bulk copy"),
        ("Cut", "cut short"),
        ("Page", "not gzip"),
        ("Huge", "more than the limit"),
        ("../Other", "not a publication id"),
    ],
)
def test_a_bad_download_never_enters_the_cache(store, server, monkeypatch, tmp_path, publication, message):
    monkeypatch.setattr(download, "LARGEST_UNPACKED", 10**6)
    server.files |= {
        "/Cut.json.gz": server.files["/MamunHighT2019.json.gz"][:-20],
        "/Page.json.gz": b"<html>Please sign in</html>",
        "/Huge.json.gz": gzip.compress(b"{" + b" " * 2 * 10**6),
    }
    with pytest.raises(InputError, match=message):
        store.ingest_catalysis_hub(publication=publication)
    assert not list(tmp_path.glob("cache/**/*.gz"))


def test_the_real_files_load_with_every_reaction(store, reference):
    report = store.ingest_catalysis_hub(*sorted((reference / "cathub").iterdir()))
    assert not report.failed
    assert rows(
        store,
        "SELECT publication, count(*), sum(recomputes::INT) FROM published_reactions GROUP BY 1 ORDER BY 1",
    ) == [
        ("Mamun_subset", 31, 31),
        ("PengRole2020", 196, 196),
        ("TangRevised2018", 55, 54),
    ]
    assert scalar(store, "SELECT count(*) FROM structures WHERE stage = 'relaxed' AND source LIKE '%.db'") == 560 + 66
    moved_site = "FROM structures a JOIN structures b ON a.parent_id = b.structure_id WHERE a.site_kind != b.site_kind"
    assert scalar(store, f"SELECT count(*) {moved_site}") <= 0.02 * report.added["rebuilt starts"]
