"""Each back end's name beside its library's own ASE calculator. MACE and UMA get tiny random models."""

from importlib.util import find_spec

import numpy as np
import pytest

from storehouse.energy.loading import load_energy_model

TINY_NUMBERS = [1, 6, 8, 29, 78]


def needs(library, extra, target):
    reason = f"needs the {extra} extra: run `make {target}`"
    return pytest.mark.skipif(find_spec(library) is None, reason=reason)


NEEDS_CHGNET = needs("chgnet", "chgnet", "test")
NEEDS_MACE = needs("mace", "mace", "test-mace")
NEEDS_UMA = needs("fairchem", "uma", "test-uma")


def load_on(device, name):
    if name.startswith("uma:") and device == "simulated":  # fairchem takes only cpu and cuda
        model = load_energy_model(name)
        model.device = model._unit.device = device
        return model
    return load_energy_model(name, device)


def emt(folder):
    from ase.calculators.emt import EMT

    return "emt", EMT()


def ase(folder):
    return "ase:ase.calculators.emt:EMT", emt(folder)[1]


def chgnet(folder):
    from chgnet.model import CHGNetCalculator

    return "chgnet", CHGNetCalculator(use_device="cpu")


def mace(folder):
    from mace.calculators import MACECalculator

    path = write_tiny_mace(folder / "tiny.model")
    return f"mace:{path}", MACECalculator(model_paths=path, default_dtype="float64")


def uma(folder):
    path = write_tiny_uma(folder / "tiny.pt")
    return f"uma:{path}", uma_calculator(path, "oc20")


def uma_calculator(path, task):
    from fairchem.core import FAIRChemCalculator

    return FAIRChemCalculator.from_model_checkpoint(str(path), task, "batch", device="cpu")


def write_tiny_mace(path, seed=0, heads=("Default",)):
    import torch
    from mace import modules

    # isort: split
    from e3nn import o3  # e3nn 0.4 imports only after mace has let PyTorch load its constants

    torch.manual_seed(seed)
    block = modules.RealAgnosticResidualInteractionBlock
    network = modules.ScaleShiftMACE(
        r_max=4.0,
        num_bessel=4,
        num_polynomial_cutoff=5,
        max_ell=1,
        interaction_cls=block,
        interaction_cls_first=block,
        num_interactions=2,
        num_elements=len(TINY_NUMBERS),
        hidden_irreps=o3.Irreps("4x0e + 4x1o"),
        MLP_irreps=o3.Irreps("4x0e"),
        atomic_energies=-np.random.default_rng(seed).uniform(1, 5, (len(heads), len(TINY_NUMBERS))),
        avg_num_neighbors=2.0,
        atomic_numbers=TINY_NUMBERS,
        correlation=2,
        gate=torch.nn.functional.silu,
        radial_MLP=[8],
        heads=list(heads),
        atomic_inter_scale=[5.0] * len(heads),
        atomic_inter_shift=[0.0] * len(heads),
    )
    torch.save(network, path)
    return path


def write_tiny_uma(path, seed=0):
    tasks = ["oc20", "omat", "omol"]
    config = {
        "_target_": "fairchem.core.models.base.HydraModel",
        "model_id": "tiny",
        "pass_through_head_outputs": True,
        "backbone": {
            "model": "fairchem.core.models.uma.escn_moe.eSCNMDMoeBackbone",
            "num_experts": 2,
            "use_composition_embedding": True,
            "sphere_channels": 8,
            "hidden_channels": 8,
            "edge_channels": 8,
            "num_distance_basis": 8,
            "num_layers": 1,
            "cutoff": 4.0,
            "ff_type": "spectral",
            "otf_graph": True,
            "always_use_pbc": False,
            "direct_forces": False,
            "dataset_list": tasks,
        },
        "heads": {
            "head": {
                "module": "fairchem.core.models.uma.escn_moe.DatasetSpecificSingleHeadWrapper",
                "head_cls": "fairchem.core.models.uma.escn_md.MLP_EFS_Head",
                "head_kwargs": {"wrap_property": False},
                "dataset_names": tasks,
            }
        },
    }
    return _write_fairchem(path, config, tasks, seed)


def write_tiny_allscaip(path):
    """fairchem's other kind of network, which reads a batch in its own way."""
    module = "fairchem.core.models.allscaip.AllScAIP.AllScAIP"
    backbone = {"model": f"{module}Backbone", "dataset_list": ["omol"], "regress_forces": True, "direct_forces": True}
    backbone |= {"hidden_size": 16, "num_layers": 1, "use_compile": False, "use_padding": False}
    backbone |= {"max_num_elements": 100, "max_atoms": 100, "max_batch_size": 16, "max_radius": 6.0}
    backbone |= {"knn_k": 8, "knn_pad_size": 12, "atten_name": "math", "atten_num_heads": 2}
    backbone |= {"freequency_list": [2, 2, 4], "edge_distance_expansion_size": 16}
    heads = {"omol_energy": {"module": f"{module}EnergyHead"}, "omol_forces": {"module": f"{module}DirectForceHead"}}
    config = {"_target_": "fairchem.core.models.base.HydraModel", "model_id": "tiny", "backbone": backbone}
    return _write_fairchem(path, config | {"heads": heads}, ["omol"], 0)


def _write_fairchem(path, config, tasks, seed):
    import hydra
    import torch
    from fairchem.core.units.mlip_unit.api.inference import MLIPInferenceCheckpoint

    torch.manual_seed(seed)
    network = hydra.utils.instantiate(config)
    averaged = torch.optim.swa_utils.AveragedModel(network)
    outputs = [_uma_output(task, name) for task in tasks for name in ("energy", "forces")]
    torch.save(MLIPInferenceCheckpoint(config, network.state_dict(), averaged.state_dict(), outputs), path)
    return path


def _uma_output(task, name):
    units = "fairchem.core.units.mlip_unit.mlip_unit"
    level, width = ("system", 1) if name == "energy" else ("atom", 3)
    return {
        "_target_": f"{units}.Task",
        "name": f"{task}_{name}",
        "level": level,
        "property": name,
        "datasets": [task],
        "out_spec": {"_target_": f"{units}.OutputSpec", "dim": [width], "dtype": "float32"},
        "normalizer": {
            "_target_": "fairchem.core.modules.normalization.normalizer.Normalizer",
            "mean": 0.0,
            "rmsd": 30.0,
        },
    }
