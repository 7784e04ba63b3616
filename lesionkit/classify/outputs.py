"""What goes into a classifier's network, and what comes out."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lesionkit.regions import Pixels

UNSURE = "unsure"


class Outputs(NamedTuple):
    logits: NDArray[np.float32]  # (classes,)
    features: NDArray[np.float32]  # (channels,), what the last layer reads
    evidence: NDArray[np.float32]  # (classes, rows, columns): Grad-CAM, before its negative part is cut off
    unfamiliarity: NDArray[np.float32]  # (), the cosine distance to the nearest training photo's features


ClassNetwork = Callable[[Pixels], Outputs]  # takes a square of the design's `side_px`
