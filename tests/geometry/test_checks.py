import ase.io
import pytest

from storehouse.geometry.checks import check_structures
from storehouse.geometry.layout import find_layout
from tests.helpers import batch_of, disguised, laid_out, slab


def failed(start, end):
    starts, layout = laid_out(start)
    ends = batch_of(end)
    return {verdict.check for verdict in check_structures(ends, find_layout(ends, layout.adsorbate), starts)[0]}


@pytest.mark.parametrize(
    ("adsorbate", "atoms", "move", "expected"),
    [
        ("CO", [12, 13], (0, 0, -0.2), set()),
        ("CO", [13], (0, 0, 1.85), {"dissociated"}),
        ("OH", [12, 13], (0, 0, 3.5), {"desorbed"}),
        ("O", [11], (0, 0, 3.2), {"reconstructed"}),
        ("O", [8], (2.33, 0, 0), {"collision", "reconstructed"}),
        ("H", [12], (0, 0, -2.65), {"intercalated"}),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_each_anomaly_gets_its_verdict_in_any_frame(adsorbate, atoms, move, expected, seed):
    start = slab(adsorbate)
    end = start.copy()
    end.positions[atoms] += move
    assert failed(disguised(start, seed)[0], disguised(end, seed)[0]) == expected


def test_an_intact_nitrogen_molecule_has_not_collided():
    atoms = slab("CO", "ontop", height=2.0)
    atoms.numbers[12:] = 7
    atoms.positions[13, 2] = atoms.positions[12, 2] + 1.10
    assert failed(atoms, atoms) == set()


def test_under_one_percent_of_dft_structures_are_flagged(reference):
    for part in ("adsorbates", "slabs"):
        starts, layout = laid_out(*ase.io.read(reference / "mamun" / f"{part}_initial.extxyz", ":"))
        ends = batch_of(*ase.io.read(reference / "mamun" / f"{part}_relaxed.extxyz", ":"))
        verdicts = check_structures(ends, find_layout(ends, layout.adsorbate), starts)
        assert sum(map(bool, verdicts)) < 0.01 * len(ends)
