"""What the figures plot, read back from their axes."""

from dataclasses import replace

import numpy as np
import pytest
from ase.cluster import Icosahedron, Octahedron
from scipy.special import eval_legendre

from storehouse.report import descriptors
from storehouse.report.clusters import cluster_sections
from storehouse.report.descriptors import describe, project, radial_basis
from storehouse.report.screens import screen_sections
from storehouse.report.style import BLUE, element_colours
from storehouse.sources.atoms import to_frame
from tests.helpers import rows, scalar


@pytest.fixture(scope="module")
def draw(full):
    database = full.store._database()
    sections = [*screen_sections(full.tables), *cluster_sections(database, full.tables, "pca")]
    return lambda name: next(chart for section in sections for chart in section.charts if chart.name == name).draw()


def test_the_volcano_has_the_legs_of_the_view(full, draw):
    axes = draw("volcano sites").axes[0]
    ranked = rows(full.store, "SELECT d_oh, limiting_potential, limiting_step FROM orr_candidates")
    plotted = {tuple(point) for each in axes.collections for point in each.get_offsets().tolist()}
    assert plotted >= {row[:2] for row in ranked}
    assert {step for *_, step in ranked} >= {"OH* -> H2O", "O2 -> OOH*"}
    for shift, potential, step in ranked:
        gap = np.interp(shift, *axes.lines[0].get_data()) - potential
        assert gap == pytest.approx(0, abs=1e-9) if step in ("OH* -> H2O", "O2 -> OOH*") else gap > 0


def test_the_heat_map_puts_the_majority_element_in_rows(full, draw):
    potentials = dict(rows(full.store, "SELECT alloy, limiting_potential FROM orr_candidates"))
    three_to_one, one_to_one, _ = draw("pairs ORR 111 sites").axes
    assert [label.get_text() for label in three_to_one.get_yticklabels()] == ["Ni", "Pt", "Au"]
    for axes, names in ((three_to_one, ["Pt3Ni", "Pt", "Pt3Au"]), (one_to_one, ["NiPt", "Pt", "AuPt"])):
        assert axes.images[0].get_array()[1].tolist() == [potentials[name] for name in names]


def test_the_search_ends_at_its_budget_and_lowest_energy(full, draw):
    calls, energies = draw("progress Au13 gupta").axes[0].lines[0].get_data()
    assert (calls[-1], energies[-1]) == (
        900,
        pytest.approx(scalar(full.store, "SELECT best_energy FROM evolution_summary")),
    )


def test_rank_changes_join_each_minimum_to_where_it_ended(full, draw):
    axes = draw("ranks Au13 gupta emt").axes[0]
    ranks = {
        (text.get_position()[0] > 0, text.get_position()[1]): int(word)
        for text in axes.texts
        for word in text.get_text().split()
        if word.isdigit()
    }
    lines = [line.get_ydata() for line in axes.lines if len(line.get_ydata()) == 2]
    expected = """
        SELECT old.rank AS before, new.rank AS after FROM minimum_fates AS f
        JOIN ranked_minima AS old ON old.minimum_id = f.minimum_id AND old.model = 'gupta'
        JOIN ranked_minima AS new ON new.minimum_id = f.ended_in AND new.model = 'emt'"""
    assert len(lines) >= 5
    assert {(ranks[False, old], ranks[True, new]) for old, new in lines} >= set(rows(full.store, expected))


def test_metals_that_jmol_paints_alike_get_distinct_colours():
    assert element_colours(frozenset({78, 47, 8, 1})) == {78: "#d0d0e0", 47: BLUE, 8: "#ff0d0d", 1: "#ffffff"}


def cluster(atoms, noise=0.0, seed=0):
    atoms.rattle(noise, seed=seed)
    return to_frame(atoms).structure


def test_descriptors_equal_the_sum_over_triples():
    gold = cluster(Icosahedron("Au", 2), 0.1)
    cutoff, expected = descriptors.CUTOFF * descriptors.typical_bond(gold.positions), []
    for degree in range(6):
        for function in radial_basis(degree):
            assert function[-2] == pytest.approx(0, abs=1e-3)
            total = 0
            for atom, centre in enumerate(gold.positions):
                vectors = np.delete(gold.positions, atom, axis=0) - centre
                r = np.linalg.norm(vectors, axis=1)
                radial = np.interp(r / cutoff, np.linspace(0, 1, len(function)), function, right=0)
                total += radial @ eval_legendre(degree, vectors @ vectors.T / np.outer(r, r)) @ radial
            expected.append((2 * degree + 1) / (4 * np.pi) * total)
    assert len(expected) == 21
    assert describe(gold) == pytest.approx(expected)


def test_descriptors_ignore_pose_and_size_but_not_which_atom_is_where():
    alloy = Icosahedron("Pt", 2)
    alloy.numbers[[1, 2]] = 28
    first = cluster(alloy, 0.05)
    alloy.rotate(40, (1, 2, 3))
    alloy.positions *= -1.3
    assert describe(cluster(alloy[::-1])) == pytest.approx(describe(first))
    assert describe(replace(first, numbers=np.roll(first.numbers, -1))) != pytest.approx(describe(first), rel=0.05)


@pytest.mark.parametrize("projection", ["pca", "umap"])
def test_the_map_separates_icosahedra_from_cuboctahedra(projection):
    if projection == "umap":
        pytest.importorskip("umap", reason="needs the umap extra")
    shapes = [cluster(Icosahedron("Au", 2), 0.02, seed) for seed in range(20)]
    shapes += [cluster(Octahedron("Au", 3, cutoff=1), 0.02, seed) for seed in range(20)]
    points = project(shapes, projection)
    nearest = np.linalg.norm(points[:, None] - points, axis=2).argsort(axis=1)[:, 1]
    assert (nearest < 20).tolist() == [True] * 20 + [False] * 20
