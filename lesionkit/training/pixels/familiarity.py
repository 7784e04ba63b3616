"""Teaching a network what its training photos look like, so that it can tell when a photo is unlike them."""

from collections.abc import Sequence

import numpy as np
import torch

from lesionkit.models.card import Card
from lesionkit.regions import Size
from lesionkit.segment.passes import network_input, overview_scale, widened
from lesionkit.segment.unet import UNet
from lesionkit.training.data.examples import Example

MAX_PHOTOS = 900
MIN_PHOTOS = 12


@torch.no_grad()
def learn_familiarity(network: UNet, examples: Sequence[Example], card: Card, inherited: float | None) -> float | None:
    """Give the Mahalanobis distance, in deep features, beyond which a photo is unfamiliar.

    An adapted model keeps what its base found familiar, and widens that to take in the new photos.
    """
    chosen = np.random.default_rng(0).permutation(len(examples))[:MAX_PHOTOS]
    photos = (examples[index].pixels() for index in chosen)
    overviews = (widened(network_input(pixels, overview_scale(Size.of(pixels), card.design))) for pixels in photos)
    features = torch.cat([network.encode(torch.tensor(pixels[None]))[0].mean((2, 3)) for pixels in overviews])
    if inherited is None:
        if len(features) < MIN_PHOTOS:
            return None
        fitted, features = features[len(features) // 3 :], features[: len(features) // 3]
        covariance = torch.cov(fitted.T)
        shrinkage = (len(covariance) / len(fitted)) ** 2 / 4 * covariance.diagonal().mean() + 1e-8
        network.familiar_centre.copy_(fitted.mean(0))
        network.familiar_whitening.copy_(
            torch.linalg.cholesky((covariance + shrinkage * torch.eye(len(covariance))).inverse())
        )
    distances = ((features - network.familiar_centre) @ network.familiar_whitening).square().mean(1).sqrt()
    return round(max(inherited or 0, 1.1 * float(distances.quantile(0.98))), 3)
