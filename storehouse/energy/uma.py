"""UMA through fairchem-core: a pretrained model by name, or a checkpoint file, with one of its tasks."""

from contextlib import AbstractContextManager, nullcontext
from itertools import accumulate
from pathlib import Path

import numpy as np
import torch
from ase.data import chemical_symbols
from fairchem.core.calculate import pretrained_mlip
from fairchem.core.datasets.atomic_data import AtomicData
from fairchem.core.units.mlip_unit import load_predict_unit
from huggingface_hub.errors import HfHubHTTPError
from torch import Tensor

from storehouse.energy.interface import EnergyModel
from storehouse.energy.network import NetworkModel, Potential
from storehouse.energy.outside import cause, file_hash, split_option
from storehouse.errors import InputError
from storehouse.geometry.resident import Resident
from storehouse.geometry.structures import Batch, Structure

DEFAULT_TASK = "oc20"
_VACUUM = 14.0  # Å, over twice UMA's cutoff


class UmaModel(NetworkModel):
    def __init__(self, checkpoint: pretrained_mlip.ResolvedCheckpoint, task: str, device: str, kind: str) -> None:
        try:
            with _on(device):
                # The other inference settings specialise the network to one composition.
                self._unit = load_predict_unit(
                    checkpoint.path, "batch", device=torch.device(device).type, atom_refs=checkpoint.atom_refs
                )
        except Exception as error:
            raise InputError(f"{checkpoint.path} is not a UMA checkpoint ({cause(error)}).") from error
        if task not in self._unit.dataset_to_tasks:
            raise InputError(
                f"This UMA model has no task {task}. Choose one, as uma:NAME_OR_PATH@TASK: "
                f"{', '.join(sorted(self._unit.dataset_to_tasks))}."
            )
        self._task = task
        embedded = getattr(self._unit.model.module.backbone, "max_num_elements", None)
        settings = {"backend": "uma", "checkpoint": file_hash(Path(checkpoint.path)), "task": task}
        super().__init__(settings, kind, chemical_symbols[1:embedded] if embedded else None, device)

    def prepare(self, batch: Batch) -> Potential:
        axes = np.array([_axes(structure) for structure in batch])
        frames, inverses = (torch.tensor(each, device=self.device) for each in (axes, np.linalg.inv(axes)))

        def run(part: Resident) -> tuple[Tensor, Tensor]:
            with _on(self.device):
                output = self._unit.predict(self._graph(part, *_boxed(part, frames[part.rows], inverses[part.rows])))
            return output["energy"].detach(), output["forces"].detach()

        def answer(part: Resident) -> tuple[Tensor, Tensor]:
            if not ((part.counts == 1) & ~part.pbc.any(1)).any():
                return run(part)
            # fairchem looks a lone atom up in a table, and only when it comes alone.
            try:
                energies, forces = zip(*(run(part.take(row)) for row in np.arange(len(part))[:, None]), strict=True)
            except ValueError as error:
                raise InputError(f"the uma model has no energy for a lone atom ({cause(error)})") from error
            return torch.cat(energies), torch.cat(forces)

        return answer

    def _graph(self, part: Resident, positions: Tensor, cells: Tensor) -> AtomicData:
        """Without edges: the network finds them on the device."""
        graph = AtomicData(
            pos=positions.float(),
            atomic_numbers=part.numbers,
            cell=cells,
            pbc=part.pbc,
            natoms=part.counts,
            edge_index=part.numbers.new_empty(2, 0),
            cell_offsets=positions.new_empty(0, 3).float(),
            nedges=torch.zeros_like(part.counts),
            charge=torch.zeros_like(part.counts),
            spin=torch.full_like(part.counts, int(self._task == "omol")),  # fairchem's default
            fixed=torch.zeros_like(part.numbers),
            tags=torch.zeros_like(part.numbers),
            batch=part.owners,
            sid=[""] * len(part),
            dataset=[self._task] * len(part),
        )
        # Without these, AllScAIP takes the whole part for one structure.
        sizes = part.sizes.tolist()
        graph.assign_batch_stats({"pos": [0, *accumulate(sizes)]}, {}, {}, sizes)
        return graph


def _axes(structure: Structure) -> np.ndarray:
    """The periodic cell vectors, and unit vectors across them in place of the others."""
    axes = structure.cell * structure.pbc[:, None]
    axes[~structure.pbc] = np.linalg.svd(axes)[2][structure.pbc.sum() :]
    return axes


def _boxed(part: Resident, axes: Tensor, inverses: Tensor) -> tuple[Tensor, Tensor]:
    """Wrapped positions and whole cells, with vacuum along open axes: some checkpoints take every axis as periodic."""
    along, owners = (part.positions[:, :, None] * inverses[part.owners]).sum(1), part.owners[:, None].expand(-1, 3)
    lowest, highest = (
        along.new_zeros(len(part), 3).scatter_reduce(0, owners, along, end, include_self=False)
        for end in ("amin", "amax")
    )
    along = torch.where(part.pbc[part.owners], along % 1, along - lowest[part.owners] + 1)
    cells = axes * torch.where(part.pbc, 1, highest - lowest + _VACUUM)[:, :, None]
    return (along[:, :, None] * axes[part.owners]).sum(1), cells


def load_uma(argument: str, device: str, kind: str) -> EnergyModel:
    name, task = split_option(argument)
    return UmaModel(_checkpoint(name), task or DEFAULT_TASK, device, kind)


def _checkpoint(name: str) -> pretrained_mlip.ResolvedCheckpoint:
    try:
        return pretrained_mlip.resolve_checkpoint(str(Path(name).expanduser()))
    except pretrained_mlip.UnknownCheckpointError:
        names = ", ".join(pretrained_mlip.available_models)
        raise InputError(f"{name} is neither a file nor a fairchem model: {names}.") from None
    except Exception as error:
        refused = isinstance(error, HfHubHTTPError) and error.response.status_code in (401, 403)
        problem = "are gated" if refused else "cannot be downloaded"
        raise InputError(
            f"The weights of uma:{name} {problem} ({cause(error)}). "
            "Ask for access on the model's page, such as https://huggingface.co/facebook/UMA, and run "
            "`hf auth login`. Without a network, copy the checkpoint here and use uma:PATH."
        ) from error


def _on(device: str) -> AbstractContextManager[None]:
    """fairchem takes only `cuda`, meaning the current GPU."""
    return torch.cuda.device(device) if device.startswith("cuda:") else nullcontext()
