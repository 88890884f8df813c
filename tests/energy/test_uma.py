import shutil
from pathlib import Path
from unittest.mock import Mock

import pytest
from ase import Atoms
from ase.build import molecule

from storehouse.energy.loading import load_energy_model
from storehouse.errors import InputError
from tests.energy.backends import NEEDS_UMA, uma_calculator, write_tiny_allscaip, write_tiny_uma
from tests.helpers import batch_of, slab

pytestmark = NEEDS_UMA
DOWNLOAD = "fairchem.core.calculate.pretrained_mlip.hf_hub_download"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_tiny_uma(tmp_path_factory.mktemp("uma") / "tiny.pt")


@pytest.fixture
def pretrained(path, monkeypatch):
    """The tiny model, served under a real name with a table of lone atoms."""
    Path("tables.yaml").write_text("refs: {}\noc20_elem_refs: [0.0, -1.25]")
    monkeypatch.setattr(DOWNLOAD, lambda filename, **_: path if filename.endswith(".pt") else "tables.yaml")
    return load_energy_model("uma:uma-s-1p1")


def key(name):
    return load_energy_model(f"uma:{name}").identity.key


def test_the_identity_follows_the_weights_and_the_task_and_not_the_name(path, pretrained):
    shutil.copy(path, "copy.pt")
    assert key(path) == key("copy.pt@oc20") == pretrained.identity.key
    assert len({key(path), key(f"{path}@omat"), key(write_tiny_uma("copy.pt", seed=1))}) == 3


def test_allscaip_keeps_the_structures_of_a_pass_apart():
    model = load_energy_model(f"uma:{write_tiny_allscaip('other.pt')}@omol")
    for images in ([molecule("H2O"), molecule("CH4")], [slab("O"), slab("O", "hcp")]):
        alone = [model.evaluate(batch_of(atoms)).energies[0] for atoms in images]
        assert model.evaluate(batch_of(*images)).energies == pytest.approx(alone, abs=1e-3)


@pytest.mark.parametrize("task", ["omat", "omol"])
def test_the_task_reaches_the_network(path, task):
    water = molecule("H2O")
    chosen, default = (
        load_energy_model(f"uma:{name}").evaluate(batch_of(water)).energies[0] for name in (f"{path}@{task}", path)
    )
    assert chosen == pytest.approx(uma_calculator(path, task).get_potential_energy(water), abs=1e-4)
    assert abs(chosen - default) > 0.01


def test_a_lone_atom_takes_its_energy_from_the_table_or_is_refused(path, pretrained):
    batch = batch_of(molecule("H2O"), Atoms("H"))
    assert pretrained.evaluate(batch).energies[1] == -1.25
    with pytest.raises(InputError, match="lone atom"):
        load_energy_model(f"uma:{path}").evaluate(batch)


def test_gated_or_unreachable_weights_give_the_way_to_them(monkeypatch):
    from huggingface_hub.errors import GatedRepoError, LocalEntryNotFoundError

    gated = GatedRepoError("restricted", response=Mock(status_code=401, headers={}))
    monkeypatch.setattr(DOWNLOAD, Mock(side_effect=[gated, LocalEntryNotFoundError("offline")]))
    with pytest.raises(InputError, match=r"are gated.*hf auth login"):
        key("uma-s-1p1")
    with pytest.raises(InputError, match=r"cannot be downloaded.*uma:PATH"):
        key("uma-s-1p1")


def test_a_wrong_name_task_or_file_is_explained(path):
    with pytest.raises(InputError, match=r"neither a file nor.*uma-s-1p1"):
        key("uma-xl")
    with pytest.raises(InputError, match=r"no task oc99.*oc20, omat, omol"):
        key(f"{path}@oc99")
    Path("notes.txt").write_text("not weights")
    with pytest.raises(InputError, match=r"notes\.txt is not a UMA checkpoint"):
        key("notes.txt")
