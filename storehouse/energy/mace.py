"""MACE through mace-torch: a foundation model by name, or a model file."""

from pathlib import Path

import torch
from ase.data import chemical_symbols
from mace.calculators.foundations_models import download_mace_mp_checkpoint, mace_mp_urls
from mace.data import AtomicData, config_from_atoms
from mace.tools import AtomicNumberTable, torch_geometric
from mace.tools.torch_tools import default_dtype

from storehouse.energy.interface import EnergyModel, Prediction
from storehouse.energy.outside import bare_atoms, cause, file_hash, split_option
from storehouse.errors import InputError
from storehouse.geometry.structures import Batch, Structure


class MaceModel(EnergyModel):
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

    def _predict(self, batch: Batch) -> Prediction:
        with default_dtype("float64"), torch.enable_grad():
            graphs = torch_geometric.Batch.from_data_list([self._graph(structure) for structure in batch])
            output = self._network(graphs.to(self.device).to_dict())
        return Prediction(output["energy"].detach().cpu().numpy(), output["forces"].detach().cpu().numpy())

    def _graph(self, structure: Structure) -> AtomicData:
        config = config_from_atoms(bare_atoms(structure), head_name=self._head)
        return AtomicData.from_config(config, z_table=self._numbers, cutoff=self._cutoff, heads=self._heads)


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
