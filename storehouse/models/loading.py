"""Between stored models and networks on a device."""

from dataclasses import asdict
from typing import Any

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch

from storehouse.devices import pick_device
from storehouse.errors import InputError
from storehouse.models.bridge import Bridge
from storehouse.models.settings import Architecture
from storehouse.records import Model

_SEEN = "seen_starts"  # beside the weights: the fingerprint of every start that the model trained on


def new_bridge(architecture: Architecture, seed: int) -> Bridge:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return Bridge(architecture)


def load_bridge(model: Model, device: str = "cpu") -> Bridge:
    try:
        bridge = new_bridge(Architecture(**model.settings["architecture"]), seed=0)
        tensors = safetensors.torch.load(model.weights or b"")
        del tensors[_SEEN]
        bridge.load_state_dict(tensors)
    except (TypeError, KeyError, RuntimeError) as error:
        raise InputError(f"This storehouse cannot build the bridge {model.key[:12]}: {error}") from error
    return bridge.to(pick_device(device))


def seen_starts(model: Model) -> set[int]:
    return set(safetensors.numpy.load(model.weights or b"")[_SEEN].tolist())


def bridge_as_model(bridge: Bridge, elements: set[str], seen: set[int], training: dict[str, Any]) -> Model:
    tensors = {name: value.cpu().numpy() for name, value in bridge.state_dict().items()}
    weights = safetensors.numpy.save(tensors | {_SEEN: np.array(sorted(seen), dtype=np.int64)})
    settings = {"architecture": asdict(bridge.architecture), "elements": sorted(elements)}
    return Model("bridge", settings, weights, training)
