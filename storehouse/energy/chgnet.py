"""CHGNet, with the weights that its package ships."""

import io
import warnings
from contextlib import redirect_stdout

import torch
from ase.data import chemical_symbols
from chgnet.graph import CrystalGraph
from chgnet.model import CHGNet
from torch import Tensor

from storehouse.energy.network import NetworkModel, Potential
from storehouse.geometry.edges import Edges, edges_within
from storehouse.geometry.resident import Resident, ranges
from storehouse.geometry.structures import Batch
from storehouse.hashing import content_key

# It has embeddings up to plutonium, but its training set holds none of these.
_UNTRAINED = {"Po", "At", "Rn", "Fr", "Ra"}


class CHGNetModel(NetworkModel):
    def __init__(self, device: str) -> None:
        with redirect_stdout(io.StringIO()):
            network = CHGNet.load(use_device="cpu", verbose=False)
        weights = (tensor.numpy().tobytes() for tensor in network.state_dict().values())
        settings = {"backend": "chgnet", "checkpoint": content_key(*weights)}
        super().__init__(settings, "total", set(chemical_symbols[1:95]) - _UNTRAINED, device)
        self._network = network.to(device).eval().requires_grad_(False)

    def prepare(self, batch: Batch) -> Potential:
        return self._answer

    def _answer(self, part: Resident) -> tuple[Tensor, Tensor]:
        """The part goes in as one graph, with all atoms at the origin and each edge's vector as its image."""
        converter, origins = self._network.graph_converter, torch.zeros_like(part.positions, dtype=torch.float32)
        edges = edges_within(part, converter.atom_graph_cutoff)
        bonds = torch.arange(len(edges.centres) // 2, device=part.device)
        graph = CrystalGraph(
            atomic_number=part.numbers,
            atom_frac_coord=origins.requires_grad_(),
            atom_graph=torch.stack([edges.centres, edges.others], 1),
            atom_graph_cutoff=converter.atom_graph_cutoff,
            neighbor_image=edges.vectors.float(),
            directed2undirected=bonds.repeat(2),
            undirected2directed=bonds,
            bond_graph=_angles(edges, converter.bond_graph_cutoff),
            bond_graph_cutoff=converter.bond_graph_cutoff,
            lattice=torch.eye(3, device=part.device),
        )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Converting a tensor with requires_grad")  # CHGNet's own slip
            (energies,) = self._network([graph], task="e", return_site_energies=True)["site_energies"]
        (slopes,) = torch.autograd.grad(energies.sum(), origins)
        return part.sum(energies.detach().double()), -slopes


def _angles(edges: Edges, cutoff: float) -> Tensor:
    """(angles, 5) between any two short edges of an atom: the atom, then each one's bond and edge."""
    short = (edges.vectors.norm(dim=1) < cutoff).nonzero()[:, 0]
    centres, order = edges.centres[short].sort(stable=True)
    firsts, ends = (torch.searchsorted(centres, centres, side=side) for side in ("left", "right"))
    places, partners = ranges(firsts, ends - firsts - 1)
    one, other, bonds = short[order[places]], short[order[partners + (partners >= places)]], len(edges.centres) // 2
    return torch.stack([centres[places], one % bonds, one, other % bonds, other], 1)
