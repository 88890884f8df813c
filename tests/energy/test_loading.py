import re
import subprocess
import sys
import tomllib

import pytest

from storehouse.energy.loading import NAMES, load_energy_model
from storehouse.errors import InputError
from tests.helpers import ROOT


@pytest.mark.parametrize("name", ["", "EMT", "emt:fast", "chgnet:0.2.0", "mace", "uma:", "ase:", "nequip:x"])
def test_an_unknown_name_lists_the_known_forms(name):
    with pytest.raises(InputError, match=re.escape(NAMES)):
        load_energy_model(name)


@pytest.mark.parametrize(
    ("name", "library", "extra"),
    [("chgnet", "chgnet", "chgnet"), ("mace:small", "mace", "mace"), ("uma:uma-s-1p1", "fairchem", "uma")],
)
def test_a_missing_extra_gives_the_command_that_installs_it(monkeypatch, name, library, extra):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(InputError, match=re.escape(f"pip install '.[{extra}]'")):
        load_energy_model(name)
    assert extra in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]


def test_the_kind_of_energy_is_part_of_the_identity():
    total, adsorption = (
        load_energy_model("ase:ase.calculators.emt:EMT", kind=kind) for kind in ("total", "adsorption")
    )
    assert (total.kind, adsorption.kind) == ("total", "adsorption")
    assert total.identity.key != adsorption.identity.key


@pytest.mark.parametrize(("kind", "message"), [("adsorption", "gives total"), ("free", "not a kind")])
def test_a_kind_that_cannot_be_true_is_refused(kind, message):
    with pytest.raises(InputError, match=message):
        load_energy_model("emt", kind=kind)


def test_relaxing_with_emt_does_not_import_torch():
    script = (
        "import sys, storehouse.energy.relax, storehouse.energy.loading as loading;"
        "loading.load_energy_model('emt'); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
