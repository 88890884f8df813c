"""Muon: momentum, orthogonalised, for weight matrices.

PyTorch's own works in bfloat16, one matrix at a time, which on a CPU costs more than the network.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_MOMENTUM = 0.95


def _orthogonalise(matrices: Tensor) -> Tensor:
    """Push the singular values of each matrix in a stack towards one."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalise(matrices.mT).mT
    a, b, c = _NEWTON_SCHULZ
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = matrices @ matrices.mT
        matrices = torch.baddbmm(matrices, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), matrices, beta=a)
    return matrices


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for matrix in group["params"]:
                momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix))
                momentum.lerp_(matrix.grad, 1 - _MOMENTUM)
                by_shape[matrix.shape].append((matrix, matrix.grad.lerp(momentum, _MOMENTUM)))
            for shape, members in by_shape.items():
                updates = _orthogonalise(torch.stack([direction for _, direction in members]))
                # This scale gives the step the size of AdamW's, so that both share a learning rate.
                rate = group["lr"] * 0.2 * max(shape) ** 0.5
                for (matrix, _), update in zip(members, updates, strict=True):
                    matrix.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=rate)
