"""The page in a real browser."""

import io

import ase.io
import numpy as np
import pytest
from PIL import Image

from tests.helpers import rows
from tests.report.names import FILE_NAME, HOSTILE

pytest.importorskip("playwright", reason="needs playwright to drive Chromium")
from benchmarks.browser import CHROMIUM, Visit, chromium

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")


@pytest.fixture(scope="module")
def opened(full):
    with chromium() as browser:
        yield Visit(browser, full.report.path)


@pytest.fixture
def visit(opened):
    yield opened
    assert (opened.errors, opened.requests) == ([], [])


def listing(visit, title):
    return visit.page.locator(".listing", has=visit.page.get_by_role("heading", name=title, exact=True))


def column(table, heading):
    place = table.locator("th").all_text_contents().index(heading) + 1
    return table.locator(f"tbody tr:not([hidden]) td:nth-child({place})").all_text_contents()


def numbers(table, heading):
    return [float(text.replace("\N{MINUS SIGN}", "-")) for text in column(table, heading)]


def test_every_figure_is_shown(visit, full):
    widths = visit.page.locator("figure img").evaluate_all("images => images.map(image => image.naturalWidth)")
    assert len(widths) == len(full.report.figures)
    assert min(widths) > 300


def test_candidates_sort_by_number_and_filter_by_element(visit, full):
    table = listing(visit, "Candidates for oxygen reduction")
    ranked = rows(full.store, "SELECT limiting_potential, uncertainty, d_oh, extrapolated FROM orr_candidates")
    potentials, spreads, shifts, extrapolated = zip(*ranked, strict=True)
    assert numbers(table, "Limiting potential (V)") == pytest.approx(potentials, abs=0.005)
    assert numbers(table, "±") == pytest.approx(spreads, abs=0.005)
    assert tuple("extrapolated" in flags for flags in column(table, "Flags")) == extrapolated
    assert any(extrapolated)
    assert set(column(table, "Model")) == {"sites"}

    for is_descending in (False, True):
        table.get_by_role("button", name="ΔOH").click()
        assert numbers(table, "ΔOH (eV)") == pytest.approx(sorted(shifts, reverse=is_descending), abs=0.005)
    table.get_by_role("button", name="Rank").click()
    assert numbers(table, "Rank") == list(range(1, 13))

    table.get_by_role("searchbox").fill("Pt Ni")
    assert sorted(column(table, "Alloy")) == ["NiPt", "Ni₃Pt", "Pt₃Ni"]
    table.get_by_role("searchbox").fill("pt3ni")
    assert column(table, "Alloy") == ["Pt₃Ni"]
    table.get_by_role("searchbox").fill("")


def test_a_click_shows_the_scored_structure_and_its_lineage(visit, full):
    page = visit.page
    shown = visit.inspect(listing(visit, "Candidates for oxygen reduction").locator('[data-label="Au₃Pt"]'))
    assert [(shown,)] == rows(full.store, "SELECT structure_id FROM best_sites WHERE alloy='Au3Pt' AND adsorbate='OH'")
    assert page.locator("#lineage span").all_text_contents() == [
        line.lstrip("│├└─ ") for line in full.store.why(shown).lines()
    ]
    red, green, blue = np.asarray(Image.open(io.BytesIO(page.locator("#stage").screenshot())).convert("RGB"), int).T
    assert ((red > 150) & (green > 120) & (blue < 80)).mean() > 0.05  # gold
    assert ((red > 150) & (green < 60)).mean() > 0.001  # oxygen, which a slab upside down would hide

    with page.expect_download() as download:
        page.get_by_role("link", name="Save as XYZ").click()
    saved = ase.io.read(download.value.path(), format="extxyz")
    (stored,) = full.store.structures(where=f"structure_id = {shown}")
    assert list(saved.symbols) == list(stored.symbols)
    assert saved.positions == pytest.approx(stored.positions, abs=1e-3)

    page.get_by_role("button", name="OH, generated").click()
    ((generated, flagged),) = rows(full.store, f"SELECT structure_id, flagged FROM structures WHERE parent_id={shown}")
    page.wait_for_selector(f'#stage[data-structure="{generated}"]')
    assert ("flagged" in page.inner_text("#remark")) == flagged
    page.keyboard.press("Escape")
    assert page.locator("#inspector").is_hidden()


def test_names_stay_text(visit):
    page = visit.page
    assert page.title() == page.inner_text("h1") == HOSTILE
    table = listing(visit, f"Minima under “2{HOSTILE}”")
    assert set(column(table, "Model")) == {f"2{HOSTILE}"}
    visit.inspect(table.locator("tbody tr").first)
    assert FILE_NAME in page.inner_text("#lineage")
    assert f"2{HOSTILE}" in page.inner_text("#lineage")
    assert page.locator("#x, [onerror]").count() == 0
