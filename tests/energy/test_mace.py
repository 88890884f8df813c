import io
import shutil
from email.message import Message
from pathlib import Path
from urllib.error import URLError
from urllib.response import addinfourl

import pytest

from storehouse.energy.loading import load_energy_model
from storehouse.errors import InputError
from tests.energy.backends import NEEDS_MACE, write_tiny_mace
from tests.helpers import batch_of, slab

pytestmark = NEEDS_MACE


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_tiny_mace(tmp_path_factory.mktemp("mace") / "tiny.model")


def key(name):
    return load_energy_model(f"mace:{name}").identity.key


def test_the_identity_follows_the_weights_and_not_the_path(path):
    shutil.copy(path, "copy@home.model")
    assert key(path) == key("copy@home.model") != key(write_tiny_mace("copy@home.model", seed=1))


def test_a_foundation_model_is_the_same_model_as_its_file(path, monkeypatch):
    def serve(url, **options):
        return addinfourl(io.BytesIO(path.read_bytes()), Message(), url)

    monkeypatch.setattr("urllib.request.urlopen", serve)
    assert key("small") == key(path)


def test_unreachable_weights_give_the_command_that_fetches_them(monkeypatch):
    def refuse(url, **options):
        raise URLError("no network")

    monkeypatch.setattr("urllib.request.urlopen", refuse)
    with pytest.raises(InputError, match=r"no network.*curl -L -o large\.model https://.*mace:large\.model"):
        key("large")


def test_a_wrong_name_or_file_is_explained():
    with pytest.raises(InputError, match=r"neither a file nor.*medium-mpa-0"):
        key("meduim")
    Path("notes.txt").write_text("not weights")
    with pytest.raises(InputError, match=r"notes\.txt is not a MACE model"):
        key("notes.txt")


def test_a_model_with_several_heads_uses_the_one_that_is_named():
    from mace.calculators import MACECalculator

    path, atoms = write_tiny_mace("two.model", heads=("pbe", "rpbe")), slab("O")
    for name in (path, f"{path}@rbpe"):
        with pytest.raises(InputError, match="@HEAD: pbe, rpbe"):
            key(name)
    assert key(f"{path}@pbe") != key(f"{path}@rpbe")
    (energy,) = load_energy_model(f"mace:{path}@rpbe").evaluate(batch_of(atoms)).energies
    calculator = MACECalculator(model_paths=path, head="rpbe", default_dtype="float64")
    assert energy == pytest.approx(calculator.get_potential_energy(atoms), abs=1e-8)


def test_the_default_precision_of_torch_is_left_alone(path):
    import torch

    load_energy_model(f"mace:{path}").evaluate(batch_of(slab("O")))
    assert torch.get_default_dtype() == torch.float32
