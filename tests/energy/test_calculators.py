import sys
from pathlib import Path

import pytest

from storehouse.energy.loading import load_energy_model
from storehouse.errors import InputError
from tests.helpers import batch_of, slab

HEADER = "import os, numpy\nfrom ase.calculators.emt import EMT\n"


@pytest.fixture
def load(monkeypatch):
    """Loads `make` from a module in the current folder, afresh, as a new process would."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(source):
        Path("mine.py").write_text(HEADER + source)
        try:
            return load_energy_model("ase:mine:make")
        finally:
            sys.modules.pop("mine", None)

    return load


def calculator_that(statement):
    return (
        "class make(EMT):\n"
        "    def calculate(self, *arguments):\n"
        f"        {statement}\n"
        "        super().calculate(*arguments)\n"
    )


def test_a_module_in_the_current_folder_is_found_and_the_path_restored(load):
    before, batch = list(sys.path), batch_of(slab("O"))
    model = load("make = lambda: EMT()")
    assert model.evaluate(batch).energies == load_energy_model("emt").evaluate(batch).energies
    assert sys.path == before


def test_the_identity_follows_the_source_and_not_the_folder(load, monkeypatch):
    first = load("make = lambda: EMT()").identity.key
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert load("make = lambda: EMT()").identity.key == first
    assert load("make = lambda: EMT() or None").identity.key != first


def test_the_identity_follows_the_parameters_and_the_files_that_they_name(load, monkeypatch):
    def key(path, content):
        Path(path).write_text(content)
        monkeypatch.setenv("WEIGHTS", path)
        odd = "grid=numpy.eye(2), tags={'b', 'a'}, helper=object(), limit=numpy.inf, note='x' * 5000"
        return load(f"make = lambda: EMT(weights=os.environ['WEIGHTS'], {odd})").identity.key

    assert key("a.pt", "old") == key("b.pt", "old") != key("a.pt", "new")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "has no attribute 'make'"),
        ("make = lambda: 3", "returned int, not an ASE calculator"),
        ("make = lambda checkpoint: EMT()", "checkpoint"),
        ("def make(:", "SyntaxError"),
        ("import absent_library", "needs the module absent_library.*pip install"),
    ],
)
def test_a_broken_factory_is_explained(load, source, message):
    with pytest.raises(InputError, match=message):
        load(source)


def test_a_name_without_a_factory_shows_the_form():
    with pytest.raises(InputError, match="ase:module:factory"):
        load_energy_model("ase:mine")


def test_a_failed_calculation_is_a_bad_input_but_lack_of_memory_is_not(load):
    with pytest.raises(InputError, match="OPt12: RuntimeError: no convergence"):
        load(calculator_that("raise RuntimeError('no convergence')")).evaluate(batch_of(slab("O")))
    with pytest.raises(MemoryError):
        load(calculator_that("raise MemoryError")).evaluate(batch_of(slab("O")))


def test_chatter_goes_to_stderr_even_from_compiled_code(load, capfd):
    model = load("print('importing')\n" + calculator_that("print('python'); os.write(1, b'fortran')"))
    model.evaluate(batch_of(slab("O")))
    print("result")
    output = capfd.readouterr()
    assert output.out == "result\n"
    assert all(word in output.err for word in ("importing", "python", "fortran"))
