"""Running a pixel network on tiles, and blending its answers so that no seam shows."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from lesionkit.parallel import each_part
from lesionkit.regions import Box, Pixels, Size
from lesionkit.tiles import OVERLAP_PX, View

# Pixels, with sides that are multiples of 32, to logits (classes, height / 2, width / 2) and an unfamiliarity.
Network = Callable[[Pixels], tuple[NDArray[np.float32], float]]


def blended(network: Network, view: View, pixels: Pixels) -> tuple[NDArray[np.float32], float]:
    size = Size.of(pixels)
    tiles = view.tiles(size)
    if not tiles[1:]:
        return network(pixels)
    half, weight = size.times(0.5), np.outer(*(_ramp(side // 2) for side in tiles[0].size.swapped()))
    total, weights, unfamiliarities = None, np.zeros(half[::-1], np.float32), []
    answers = each_part(lambda tile: network(np.ascontiguousarray(pixels[tile.slices])), tiles)
    for tile, (logits, unfamiliarity) in zip(tiles, answers, strict=True):
        total = np.zeros((len(logits), *weights.shape), np.float32) if total is None else total
        place = Box(*(side // 2 for side in tile)).slices
        total[:, *place] += logits * weight
        weights[place] += weight
        unfamiliarities.append(unfamiliarity)
    assert total is not None
    total /= weights
    return total, float(np.median(unfamiliarities))


def _ramp(length: int) -> NDArray[np.float32]:
    """Next to nothing at a tile's edge, where the network lacks context."""
    from_edge = np.minimum(np.arange(length), np.arange(length)[::-1]) + 0.5
    return np.square(np.minimum(1, from_edge / (OVERLAP_PX / 2))).astype(np.float32)
