import ase.io
import pytest

from storehouse.wording import counted
from tests.helpers import slab


def test_a_command_counts_one_in_the_singular(cli):
    ase.io.write("start.traj", slab("O"))
    said = cli("ingest", "structures", "start.traj", "--stage", "initial").stdout
    assert said == "Added: 1 initial structure, 1 slab\n"


@pytest.mark.parametrize(
    ("plural", "singular"),
    [
        ("minima", "minimum"),
        ("adsorption energies by sites", "adsorption energy by sites"),
        ("folders of gases", "folder of gases"),
        ("sites, facets and ids from the hub", "site, facet and id from the hub"),
        ("runs do not say their DFT settings", "run does not say its DFT settings"),
        ("folders were there, and were left as they are", "folder was there, and was left as it is"),
        ("failed earlier and were passed over", "failed earlier and was passed over"),
        ("structures got no start: they are not slabs", "structure got no start: they are not slabs"),
        ("model, sites", "model, sites"),
        ("model is named x", "model is named x"),
        ("desorbed", "desorbed"),
    ],
)
def test_a_phrase_agrees_with_its_count(plural, singular):
    assert (counted(1, plural), counted(1000, plural)) == (f"1 {singular}", f"1,000 {plural}")
