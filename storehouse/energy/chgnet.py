"""CHGNet, with the weights that its package ships."""

import io
import warnings
from contextlib import redirect_stdout

import numpy as np
import torch
from ase.data import chemical_symbols
from chgnet.graph import CrystalGraph
from chgnet.model import CHGNet
from pymatgen.core import Structure as Crystal

from storehouse.energy.interface import EnergyModel, Prediction
from storehouse.energy.outside import boxed_atoms
from storehouse.geometry.structures import Batch, Structure
from storehouse.hashing import content_key

# It has embeddings up to plutonium, but its training set holds none of these.
_UNTRAINED = {"Po", "At", "Rn", "Fr", "Ra"}


class CHGNetModel(EnergyModel):
    def __init__(self, device: str) -> None:
        with redirect_stdout(io.StringIO()):
            network = CHGNet.load(use_device="cpu", verbose=False)
        weights = (tensor.numpy().tobytes() for tensor in network.state_dict().values())
        settings = {"backend": "chgnet", "checkpoint": content_key(*weights)}
        super().__init__(settings, "total", set(chemical_symbols[1:95]) - _UNTRAINED, device)
        network.graph_converter.set_isolated_atom_response("ignore")
        self._network = network.to(device).eval().requires_grad_(False)

    def _predict(self, batch: Batch) -> Prediction:
        with torch.enable_grad(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Converting a tensor with requires_grad")  # CHGNet's own slip
            output = self._network([self._graph(structure) for structure in batch], task="ef")
        per_atom = output["e"].detach().cpu().numpy().astype(np.float64)
        return Prediction(per_atom * batch.sizes, torch.cat(output["f"]).detach().cpu().numpy())

    def _graph(self, structure: Structure) -> CrystalGraph:
        converter = self._network.graph_converter
        atoms = boxed_atoms(structure, converter.atom_graph_cutoff)
        crystal = Crystal(atoms.cell.array, atoms.numbers, atoms.positions, coords_are_cartesian=True)
        return converter(crystal).to(self.device)
