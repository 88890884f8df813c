"""ASE calculators as energy models: EMT, and whatever a user's factory returns."""

import importlib
import inspect
import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
from ase.calculators import emt
from ase.io.jsonio import default as ase_json

from storehouse.energy.interface import EnergyModel, Prediction
from storehouse.energy.outside import bare_atoms, cause, chatter_to_stderr, file_hash
from storehouse.errors import InputError, is_device_fault, is_out_of_memory
from storehouse.geometry.structures import Batch, Structure
from storehouse.hashing import content_key


class CalculatorModel(EnergyModel):
    def __init__(self, calculator: Any, settings: dict[str, Any], kind: str, elements: Iterable[str] | None) -> None:
        super().__init__(settings, kind, elements, "cpu")
        self._calculator = calculator

    def _predict(self, batch: Batch) -> Prediction:
        with chatter_to_stderr():
            energies, forces = zip(*map(self._calculate, batch), strict=True)
        return Prediction(np.array(energies), np.concatenate(forces))

    def _calculate(self, structure: Structure) -> tuple[float, np.ndarray]:
        atoms = bare_atoms(structure)
        try:
            # Neighbour lists and wave functions left by the last structure must not bear on this one.
            if hasattr(self._calculator, "reset"):
                self._calculator.reset()
            atoms.calc = self._calculator
            # Forces first: a calculator that is asked for the energy alone may run twice.
            forces = np.array(atoms.get_forces(), dtype=float).reshape(len(atoms), 3)
            return float(atoms.get_potential_energy()), forces
        except Exception as error:
            if is_out_of_memory(error) or is_device_fault(error):  # no fault of the input
                raise
            raise InputError(f"the calculator failed on {structure.formula}: {cause(error)}") from error


def load_emt() -> EnergyModel:
    settings = {"backend": "emt", "parameters": content_key(emt.parameters)}
    return CalculatorModel(emt.EMT(), settings, "total", emt.parameters)


def load_factory(target: str, kind: str) -> EnergyModel:
    """`target` is `module:factory`, and `factory()` gives the calculator."""
    module_name, _, factory_name = target.partition(":")
    if not module_name or not factory_name:
        raise InputError(f"ase:{target} is not of the form ase:module:factory, such as ase:ase.calculators.emt:EMT.")
    try:
        with _current_folder_importable():
            module = importlib.import_module(module_name)
            factory: Any = reduce(getattr, factory_name.split("."), module)
            calculator = factory()
    except ModuleNotFoundError as error:
        raise InputError(
            f"ase:{target} needs the module {error.name}. Install its package with `pip install`, "
            "or run this command in the folder that holds it."
        ) from error
    except Exception as error:
        raise InputError(f"ase:{target} gave no calculator: {cause(error)}") from error
    if not (hasattr(calculator, "get_potential_energy") and hasattr(calculator, "get_forces")):
        raise InputError(f"ase:{target} returned {type(calculator).__name__}, not an ASE calculator.")
    settings = {
        "backend": "ase",
        "module": module_name,
        "factory": factory_name,
        "source": _source_hash(factory) or _source_hash(module),
        "calculator": _class_name(calculator),
        "calculator_source": _source_hash(type(calculator)),
        "parameters": _by_content(getattr(calculator, "parameters", None)),
    }
    return CalculatorModel(calculator, settings, kind, None)


@contextmanager
def _current_folder_importable() -> Iterator[None]:
    folder = str(Path.cwd())
    sys.path.insert(0, folder)
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(folder)


def _source_hash(code: Any) -> str | None:
    try:
        return file_hash(Path(inspect.getfile(code)))
    except (TypeError, OSError):
        return None


def _by_content(value: Any) -> Any:
    """`value` as JSON values that are the same in every process, with a hash in place of a file's path."""
    if isinstance(value, dict):
        return {str(key): _by_content(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_by_content(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(_by_content, value), key=json.dumps)
    if isinstance(value, np.ndarray | np.generic):
        return _by_content(value.tolist())
    if isinstance(value, str | Path):
        try:
            return file_hash(Path(value)) if Path(value).is_file() else str(value)
        except OSError:
            return str(value)
    if isinstance(value, float) and not np.isfinite(value):
        return str(value)
    if value is None or isinstance(value, int | float):
        return value
    try:
        return _by_content(ase_json(value))
    except TypeError:
        return _class_name(value)


def _class_name(value: Any) -> str:
    return f"{type(value).__module__}.{type(value).__qualname__}"
