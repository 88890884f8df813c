"""What the PyTorch back ends share."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from storehouse.hashing import content_key

# Larger passes only cost memory on a CPU, while a GPU needs them to be busy.
ATOMS_PER_PASS = {"cpu": 128, "cuda": 1024}


def atoms_per_pass(device: str) -> int:
    return ATOMS_PER_PASS[torch.device(device).type]


def weights_hash(network: torch.nn.Module) -> str:
    """The same for the same weights, whatever file, device or precision they came in."""
    tensors = sorted(network.state_dict().items())
    return content_key(
        [name for name, _ in tensors], *(tensor.cpu().double().numpy().tobytes() for _, tensor in tensors)
    )


@contextmanager
def default_dtype(dtype: torch.dtype) -> Iterator[None]:
    """MACE reads and sets this global, on which storehouse's own networks also depend."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)
