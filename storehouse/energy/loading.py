"""From a name on the command line to an energy model. A name can run code, so never pass a stored one."""

from importlib.util import find_spec

from storehouse.energy.interface import KINDS, EnergyModel
from storehouse.energy.outside import chatter_to_stderr
from storehouse.errors import InputError
from storehouse.vocabulary import PLAIN_POTENTIALS

NAMES = "lj, gupta, emt, chgnet, mace:NAME_OR_PATH[@HEAD], uma:NAME_OR_PATH[@TASK] or ase:module:factory"

_LIBRARIES = {"chgnet": "chgnet", "mace": "mace", "uma": "fairchem"}  # by extra
_RIVALS = {"mace": "uma", "uma": "mace"}  # they need different versions of e3nn


def load_energy_model(name: str, device: str = "cpu", kind: str = "total") -> EnergyModel:
    """`kind="adsorption"` declares that the model gives adsorption energies, not total ones."""
    backend, _, argument = name.partition(":")
    is_fixed = name in PLAIN_POTENTIALS
    if not is_fixed and not (backend in ("mace", "uma", "ase") and argument):
        raise InputError(f"{name!r} is not an energy model. Use {NAMES}.")
    if kind not in KINDS:
        raise InputError(f"{kind!r} is not a kind of energy. Use {' or '.join(KINDS)}.")
    if is_fixed and kind != "total":
        raise InputError(f"{name} gives total energies, not {kind} energies.")
    if backend in _LIBRARIES:
        _require_extra(backend)
    with chatter_to_stderr():
        return _load(backend, argument, device, kind)


def _load(backend: str, argument: str, device: str, kind: str) -> EnergyModel:
    if backend in ("lj", "gupta"):
        from storehouse.energy.kernels import Gupta, LennardJones

        return LennardJones() if backend == "lj" else Gupta()
    if backend == "chgnet":
        from storehouse.energy.chgnet import CHGNetModel

        return CHGNetModel(device)
    if backend == "mace":
        from storehouse.energy.mace import load_mace

        return load_mace(argument, device, kind)
    if backend == "uma":
        from storehouse.energy.uma import load_uma

        return load_uma(argument, device, kind)
    from storehouse.energy.calculators import load_emt, load_factory

    return load_emt() if backend == "emt" else load_factory(argument, kind)


def _require_extra(extra: str) -> None:
    if find_spec(_LIBRARIES[extra]):
        return
    message = f"{extra} is not installed. In a clone of storehouse, run: pip install '.[{extra}]'"
    if extra in _RIVALS:
        message += f" (in an environment without the {_RIVALS[extra]} extra; both can use one store)"
    raise InputError(message)
