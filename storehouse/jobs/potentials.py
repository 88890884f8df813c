"""Load the potential that was named, and check that it suits a cluster."""

from functools import partial

import numpy as np

from storehouse.devices import pick_device
from storehouse.energy.interface import EnergyModel
from storehouse.energy.loading import load_energy_model
from storehouse.errors import InputError
from storehouse.geometry.clusters import System
from storehouse.geometry.structures import Batch
from storehouse.jobs.catalogue import NamedModel
from storehouse.jobs.remote_potential import RemotePotential
from storehouse.jobs.workers import Workers
from storehouse.store.database import Database
from storehouse.store.models import find_model


def load_potential(name: str, device: str, workers: Workers | None, kind: str = "total") -> EnergyModel:
    if workers:
        return RemotePotential(workers, partial(load_potential, name, device, None, kind))
    if name in ("lj", "gupta", "emt") and device == "auto":
        device = "cpu"  # without the seconds that PyTorch takes to load
    return load_energy_model(name, pick_device(device), kind)


def named(database: Database, name: str, potential: EnergyModel) -> NamedModel:
    with database.reading() as connection:
        known = find_model(connection, name)
    # The same words can come to mean other weights, such as a file that was retrained.
    is_taken = known and known.key != potential.identity.key
    return NamedModel(f"{name}#{potential.identity.key[:8]}" if is_taken else name, potential.identity)


def cluster_potential(
    system: System, name: str | None, device: str, workers: Workers | None
) -> tuple[str, EnergyModel]:
    if name is None and not system.is_reduced:
        raise InputError(f"Name an energy model for {system.name}, such as --model gupta or --model chgnet.")
    name = name or "lj"
    if name == "lj" and not system.is_reduced:
        raise InputError(f"lj has reduced units and no elements. Use it with LJ{len(system)}, not {system.name}.")
    if system.is_reduced and name != "lj" and not name.startswith("ase:"):
        raise InputError(
            f"{system.name} has reduced units and no elements, so it takes lj or an ase: model, not {name}."
        )
    potential = load_potential(name, device, workers)
    potential.refuse_unsuitable(Batch.of([system.at(np.zeros((len(system), 3)))]))
    return name, potential
