import html
import re
import sys
from dataclasses import replace
from importlib.metadata import distribution
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import pytest

from storehouse import InputError, Store, StoreError
from storehouse.models.files import shipped, write_model
from storehouse.report import clusters
from storehouse.store.families import read_families
from tests.helpers import rows, slab
from tests.postgres import PASSWORD, Server, programs
from tests.report.names import HOSTILE


def words(path):
    return [text.text for text in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


def prose(report):
    return html.unescape(report.path.read_text())


def test_by_default_it_has_all_that_the_store_holds(full):
    kinds = {path.name.split("-")[0] for path in full.report.figures}
    assert kinds >= {"volcano", "scaling", "pairs", "hydrogen"}
    assert kinds >= {"progress", "connectivity", "map", "gallery", "ranks"}
    assert kinds >= {"learning", "dmae", "parity"}
    assert sorted(full.report.figures) == sorted((full.folder / "figures").iterdir())
    licence = next(file for file in distribution("chemiscope").files if file.name == "LICENSE")
    assert licence.read_text() in prose(full.report)


def test_names_stay_text_in_figures(full):
    (parity,) = (path for path in full.report.figures if path.name.startswith("parity-sites"))
    assert {f"{HOSTILE} (eV)", "MAE 0.250 eV", "bias \N{MINUS SIGN}0.250 eV"} <= set(words(parity))


def test_a_model_file_is_reported_whatever_its_record_holds(full, tmp_path):
    curve = {"roc": [[0, 0], [0.25, 0.75], [1, 1]], "roc_auc": 0.75, "samples": 8, "flagged": 0.5, "recall": 0.75}
    records = {
        "$\\x{$\x01" + "long" * 30: {
            "pairs": {"training": 8},
            "validation": {"noise_free": curve, "all_levels": curve},
        },
        "broken": {"history": 3},
    }
    for name, record in records.items():
        write_model(replace(shipped("classifier"), settings={"of": name}, training=record), Path(f"{name}.safetensors"))
    with matplotlib.rc_context({"text.usetex": True}):
        names = [f"{name}.safetensors" for name in records]
        report = full.store.report(models=names, only="models", figures="alone", formats="svg,PNG,pdf")
        assert matplotlib.rcParams["text.usetex"]
    svg, png, pdf = report.figures
    assert "without noise, AUC 0.75" in words(svg)
    assert any("$\\x{$\N{REPLACEMENT CHARACTER}long" in text for text in words(svg))
    assert (png.read_bytes()[:4], pdf.read_bytes()[:4]) == (b"\x89PNG", b"%PDF")
    assert "training record is incomplete" in prose(report)


def test_one_model_and_system_can_be_chosen(cli, full, monkeypatch):
    monkeypatch.setattr(clusters, "MOST_ROWS", 3)
    said = cli(
        "report", "--db", full.store.location, "--system", "Au13", "--model", "emt", "--projection", "pca"
    ).stdout
    page = html.unescape(Path(said.rpartition("Report: ")[2].strip()).read_text())
    assert re.findall("<h[23]>(.+)</h[23]>", page)[:2] == ["Au₁₃ clusters", "Minima under “emt”"]
    assert "under “gupta”" not in page
    assert (page.count("<tr tabindex"), "Only the first 3" in page) == (3, True)


def test_a_potential_without_platinum_gets_energies_but_no_volcano(store):
    store.screen(alloys=["Cu"], adsorbates=["O"], model="emt")
    store.enumerate(alloys=["Cu"], adsorbates=["OH"])
    store.score("sites")
    page = prose(store.report(only="screens"))
    under_emt, under_sites = page.split("<section")[1:]
    for part, model in ((under_emt, "emt"), (under_sites, "sites")):
        ((energy,),) = rows(store, f"SELECT energy FROM best_sites WHERE model = '{model}' AND adsorbate = 'O'")
        assert f'data-value="{round(energy, 6)}"' in part
        assert set(re.findall(r"<td>(emt|sites)</td>", part)) == {model}
    assert "There is no volcano" in under_sites


def test_nothing_is_overwritten_without_force(full, tmp_path):
    options = {"only": "models", "models": "shipped", "figures": "figures", "formats": "svg"}
    (figure, *_) = full.store.report(**options).figures
    for path in (tmp_path / "report.html", figure):
        path.write_text("mine")
    with pytest.raises(InputError, match=r"report\.html already exists"):
        full.store.report(**options)
    with pytest.raises(InputError, match=r"\.svg already exists"):
        full.store.report("other.html", **options)
    assert (figure.read_text(), Path("report.html").read_text(), Path("other.html").exists()) == ("mine", "mine", False)
    full.store.report(**options, force=True)
    assert words(figure)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": "volcano.png"}, "ends in .html"),
        ({"formats": "pdf"}, "--figures"),
        ({"figures": "f", "formats": "gif"}, "no figure format 'gif'"),
        ({"figures": __file__}, "is a file"),
        ({"only": "plots"}, "no topic 'plots'"),
        ({"models": "nobody"}, "no model named 'nobody'.*gupta"),
        ({"models": "gupta", "only": "screens"}, "no screens to report under gupta"),
        ({"systems": "Au14"}, "Au14. It has: Au13"),
        ({"systems": "Au13", "only": "models"}, "leaves out"),
        ({"projection": "umap"}, re.escape("pip install '.[umap]'")),
    ],
)
def test_bad_options_are_named(full, monkeypatch, options, message):
    monkeypatch.setitem(sys.modules, "umap", None)
    with pytest.raises(InputError, match=message):
        full.store.report(**options)
    assert not list(Path().glob("*.html"))


@pytest.mark.skipif(not programs(), reason="needs PostgreSQL's initdb and pg_ctl")
def test_postgresql_gives_the_same_table_and_no_password(full):
    options = {"systems": "Au13", "models": "emt", "projection": "pca"}
    with Server() as server:
        remote = Store(server.new_database(), progress=False)
        remote.merge(full.store)
        page = prose(remote.report(**options))
    (table,) = re.findall("<tbody>.*</tbody>", page, re.DOTALL)
    assert table in prose(full.report)
    assert PASSWORD not in page


def test_a_store_without_results_has_no_report(store):
    with pytest.raises(StoreError, match="no store"):
        store.report()
    store.ingest_structures(slab("O"), stage="initial")
    with pytest.raises(InputError, match="Add some with"):
        store.report()


def test_lineages_in_bulk_are_those_of_why(full):
    flagged = dict(rows(full.store, "SELECT structure_id, flagged FROM structures"))
    with full.store._database().reading() as connection:
        families = read_families(connection, list(flagged)[::11])
    for structure_id, family in families.items():
        assert family.lineage == full.store.why(structure_id)
        assert family.flagged == {row.id for row in family.members if flagged[row.id]}
    assert any(family.flagged for family in families.values())


def test_the_demo_ends_with_a_new_report_and_leaves_nothing_else(cli, tmp_path):
    (tmp_path / "demo-report.html").write_text("mine")
    said = cli("demo").stdout
    assert (
        said.index("hollow|A_A_A|FCC") < said.index("limiting_potential") < said.index("under emt, relaxed, from gupta")
    )
    assert said.endswith(f"Report: {tmp_path / 'demo-report-2.html'}\n")
    assert {path.name for path in tmp_path.iterdir()} - {"cache"} == {"demo-report.html", "demo-report-2.html"}
    assert "From “gupta” to “emt”" in (tmp_path / "demo-report-2.html").read_text()
    assert (tmp_path / "demo-report.html").read_text() == "mine"
