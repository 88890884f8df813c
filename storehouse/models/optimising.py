"""How the networks descend: Muon for weight matrices, AdamW for the rest."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_MOMENTUM = 0.95
_WARM_UP = 0.03  # share of a run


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
    """Orthogonalised momentum. PyTorch's own works in bfloat16, which on a CPU costs more than the network."""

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


def optimisers_for(
    network: nn.Module, matrices: list[nn.Parameter], rate: float, decay: float
) -> list[torch.optim.Optimizer]:
    others = [p for p in network.parameters() if all(p is not matrix for matrix in matrices)]
    adam = torch.optim.AdamW(others, lr=rate, weight_decay=decay, fused=True)
    return [adam, Muon(matrices, rate, decay)] if matrices else [adam]


def one_cycle(progress: float) -> float:
    """The share of the top learning rate: a short ramp up, then a line down to zero."""
    return min(progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP))


def add_gradients(network: nn.Module, loss: Tensor) -> Tensor:
    """All or, if memory runs out, none, which `backward` does not promise. Returns the loss without its graph."""
    parameters = list(network.parameters())
    for parameter, gradient in zip(parameters, torch.autograd.grad(loss, parameters), strict=True):
        parameter.grad = gradient.contiguous() if parameter.grad is None else parameter.grad.add_(gradient)
    return loss.detach()


def descend(network: nn.Module, optimisers: list[torch.optim.Optimizer], rate: float) -> None:
    """Along the gradients that were added since the last time."""
    nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
    for optimiser in optimisers:
        optimiser.param_groups[0]["lr"] = rate
        optimiser.step()
    network.zero_grad()
