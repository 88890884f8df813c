"""UMA through fairchem-core: a pretrained model by name, or a checkpoint file, with one of its tasks."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import numpy as np
import torch
from ase.data import chemical_symbols
from fairchem.core.calculate import pretrained_mlip
from fairchem.core.datasets.atomic_data import AtomicData, atomicdata_list_to_batch
from fairchem.core.units.mlip_unit import load_predict_unit
from huggingface_hub.errors import HfHubHTTPError

from storehouse.energy.interface import EnergyModel, Prediction
from storehouse.energy.outside import boxed_atoms, cause, file_hash, split_option
from storehouse.errors import InputError
from storehouse.geometry.structures import Batch, Structure

DEFAULT_TASK = "oc20"
_VACUUM = 12.0  # Å, twice UMA's cutoff


class UmaModel(EnergyModel):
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

    def _predict(self, batch: Batch) -> Prediction:
        if not ((batch.sizes == 1) & ~batch.pbc.any(axis=1)).any():
            return self._run(list(batch))
        # fairchem looks a lone atom up in a table, and only when it comes alone.
        try:
            energies, forces = zip(*(self._run([structure]) for structure in batch), strict=True)
        except ValueError as error:
            raise InputError(f"the uma model has no energy for a lone atom ({cause(error)})") from error
        return Prediction(np.concatenate(energies), np.concatenate(forces))

    def _run(self, structures: list[Structure]) -> Prediction:
        with _on(self.device), torch.enable_grad():
            output = self._unit.predict(atomicdata_list_to_batch(list(map(self._graph, structures))))
        return Prediction(output["energy"].detach().cpu().numpy(), output["forces"].detach().cpu().numpy())

    def _graph(self, structure: Structure) -> AtomicData:
        # fairchem needs three cell vectors, and some checkpoints take every axis as periodic.
        atoms = boxed_atoms(structure, _VACUUM)
        atoms.pbc = structure.pbc
        atoms.info = {"charge": 0, "spin": int(self._task == "omol")}  # its defaults, without its warnings
        return AtomicData.from_ase(atoms, task_name=self._task, r_data_keys=["charge", "spin"])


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
