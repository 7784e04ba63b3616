"""Muon (Jordan et al., 2024), which gets much further than AdamW in the few steps that a CPU allows.

PyTorch's own takes no convolutions, and both it and timm's work in bf16, which most processors only emulate.
"""

import math

import torch
from torch import Tensor

MOMENTUM = 0.9
UPDATE_RMS = 0.4  # about AdamW's, so that one learning rate serves both
MIN_CHANNELS = 16
NEWTON_SCHULZ_STEPS, NEWTON_SCHULZ_TERMS = 5, (3.4445, -4.775, 2.0315)


class Muon(torch.optim.AdamW):
    """Matrices and full convolutions move along their orthogonalised momentum. AdamW takes the rest."""

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weights in group["params"]:
                if weights.grad is None or weights.ndim < 2 or min(weights.shape[:2]) < MIN_CHANNELS:
                    continue
                state = self.state[weights]
                if not state:
                    state.update(momentum=torch.zeros_like(weights), step=torch.zeros(()))  # AdamW loads none without
                ahead = weights.grad.lerp(state["momentum"].lerp_(weights.grad, 1 - MOMENTUM), MOMENTUM).flatten(1)
                weights.mul_(1 - group["lr"] * group["weight_decay"])
                length = group["lr"] * UPDATE_RMS * math.sqrt(max(ahead.shape))
                weights.sub_(orthogonalised(ahead).reshape(weights.shape), alpha=length)
                weights.grad = None  # so that AdamW passes over it
        super().step()


def orthogonalised(matrix: Tensor) -> Tensor:
    """The same singular vectors, with every singular value brought near 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ_TERMS
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix
