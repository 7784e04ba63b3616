"""What a pixel model is trained to lower."""

import torch
from torch.nn import functional


def pixel_loss(logits: torch.Tensor, cover: torch.Tensor, known: torch.Tensor, rival_count: int = 0) -> torch.Tensor:
    """`known` says which classes each crop's photo has labels for. The last `rival_count` exclude one another."""
    logits = logits.float()
    loss = mask_loss(logits, cover, known)
    if rival_count > 1:
        loss = loss + rivalry_loss(*(part[:, -rival_count:] for part in (logits, cover, known)))
    return loss


def mask_loss(logits: torch.Tensor, cover: torch.Tensor, known: torch.Tensor) -> torch.Tensor:
    """Cross-entropy plus Dice for each crop and class."""
    entropy = functional.binary_cross_entropy_with_logits(logits, cover, reduction="none").mean((2, 3))
    guess = logits.sigmoid()
    smoothing = 0.002 * cover[0, 0].numel()
    # Written with the difference, Dice is least where a partly covered pixel is guessed as partly covered.
    dice = (guess - cover).abs().sum((2, 3)) / ((guess + cover).sum((2, 3)) + smoothing)
    return ((2 * entropy + dice) * known).sum() / known.sum()


def rivalry_loss(logits: torch.Tensor, cover: torch.Tensor, known: torch.Tensor) -> torch.Tensor:
    """Cross-entropy of which class a diseased pixel is. A small lesion weighs as much in its crop as a large one."""
    log_chances = logits.masked_fill(~known[..., None, None], -1e4).log_softmax(1)
    return (-(cover * log_chances).sum((2, 3)) / (cover.sum((2, 3)) + 20)).sum(1).mean()
