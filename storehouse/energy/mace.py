"""MACE through mace-torch: a foundation model by name, or a model file."""

from pathlib import Path

import torch
from ase import Atoms
from ase.data import chemical_symbols
from mace.calculators.foundations_models import download_mace_mp_checkpoint, mace_mp_urls
from mace.data import AtomicData, config_from_atoms
from mace.tools import AtomicNumberTable
from mace.tools.torch_tools import default_dtype
from torch import Tensor

from storehouse.energy.interface import EnergyModel
from storehouse.energy.network import NetworkModel, Potential
from storehouse.energy.outside import bare_atoms, cause, file_hash, split_option
from storehouse.errors import InputError
from storehouse.geometry.edges import edges_within
from storehouse.geometry.resident import Resident
from storehouse.geometry.structures import Batch

_MOVING = ("positions", "edge_index", "shifts", "unit_shifts")


class MaceModel(NetworkModel):
    def __init__(self, path: Path, head: str, device: str, kind: str) -> None:
        try:
            network = torch.load(path, map_location="cpu", weights_only=False)
            self._numbers = AtomicNumberTable(network.atomic_numbers.tolist())
            self._cutoff = float(network.r_max)
        except Exception as error:
            raise InputError(f"{path} is not a MACE model file ({cause(error)}).") from error
        self._heads = list(getattr(network, "heads", ["Default"]))
        self._head = _choose_head(head, self._heads)
        settings = {"backend": "mace", "checkpoint": file_hash(path), "head": self._head}
        super().__init__(settings, kind, (chemical_symbols[number] for number in self._numbers.zs), device)
        self._network = network.double().to(device).eval().requires_grad_(False)
        # Its kinds of model read different inputs. Seven atoms show which have a row per atom.
        probe = self._inputs(Atoms([self._numbers.zs[0]] * 7, [(0, 0, 2 * step * self._cutoff) for step in range(7)]))
        self._per_atom = {name for name, values in probe.items() if len(values) == 7}

    def prepare(self, batch: Batch) -> Potential:
        inputs = [self._inputs(bare_atoms(structure)) for structure in batch]
        sent = {
            name: (torch.cat if name in self._per_atom else torch.stack)([each[name] for each in inputs]).to(
                self.device
            )
            for name in inputs[0]
        }
        to_steps = torch.linalg.pinv(torch.tensor(batch.cells * batch.pbc[:, :, None])).to(self.device)

        def answer(part: Resident) -> tuple[Tensor, Tensor]:
            edges = edges_within(part, self._cutoff)
            data = {
                name: values[part.atoms] if name in self._per_atom else values[part.rows].flatten(0, 1)
                for name, values in sent.items()
            }
            steps = (edges.shifts[:, :, None] * to_steps[part.rows[part.owners[edges.centres]]]).sum(1).round()
            moving = part.positions.clone(), torch.stack([edges.centres, edges.others]), edges.shifts, steps
            data |= dict(zip(_MOVING, moving, strict=True))
            data |= {"batch": part.owners, "ptr": torch.nn.functional.pad(part.counts.cumsum(0), (1, 0))}
            with default_dtype("float64"):
                output = self._network(data)
            return output["energy"], output["forces"]

        return answer

    def _inputs(self, atoms: Atoms) -> dict[str, Tensor]:
        """Those that do not change as the atoms move."""
        with default_dtype("float64"):
            config = config_from_atoms(atoms, head_name=self._head)
            graph = AtomicData.from_config(config, z_table=self._numbers, cutoff=self._cutoff, heads=self._heads)
        return {name: torch.atleast_1d(values) for name, values in graph if name not in _MOVING}


def load_mace(argument: str, device: str, kind: str) -> EnergyModel:
    name, head = split_option(argument)
    return MaceModel(_checkpoint(name), head, device, kind)


def _checkpoint(name: str) -> Path:
    if name in mace_mp_urls:
        try:
            return Path(download_mace_mp_checkpoint(name))
        except (OSError, RuntimeError) as error:
            raise InputError(
                f"The weights of mace:{name} cannot be downloaded ({cause(error)}). With a network, "
                f"run `curl -L -o {name}.model {mace_mp_urls[name]}`, then use mace:{name}.model."
            ) from error
    path = Path(name).expanduser()
    if not path.is_file():
        raise InputError(f"{name} is neither a file nor a MACE foundation model: {', '.join(mace_mp_urls)}.")
    return path


def _choose_head(wanted: str, heads: list[str]) -> str:
    """MACE's own calculator answers a mistyped head with another level of theory."""
    if not wanted and len(heads) == 1:
        return heads[0]
    for head in heads:
        if head == wanted or (not wanted and head.lower() == "default"):
            return head
    raise InputError(f"Choose a head of this MACE model, as mace:NAME_OR_PATH@HEAD: {', '.join(heads)}.")
