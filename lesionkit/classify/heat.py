"""Heat maps: which parts of a photo speak for the label that it got."""

from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from lesionkit.classify.classifier import Classifier, Verdict
from lesionkit.classify.framing import GREY
from lesionkit.geometry import resize
from lesionkit.regions import Pixels, Size

Heat = NDArray[np.float32]  # a coarse grid over the whole photo, from 0 to 1

OCCLUSION_CELLS, PATCH_CELLS = 8, 2  # along a side
MAGENTA, MAX_TINT = (255, 43, 214), 0.55


def grad_cam(verdict: Verdict) -> Heat:
    return _scaled(verdict.outputs.evidence[verdict.chances.argmax()])


def occlusion(classifier: Classifier, seen: Pixels, verdict: Verdict) -> Heat:
    """How far the label's log odds fall when a grey patch hides each part. Its chance would stay at 1 throughout."""
    best, edges = int(verdict.chances.argmax()), np.linspace(0, len(seen), OCCLUSION_CELLS + 1).round().astype(int)

    def log_odds(logits: NDArray[np.float32]) -> float:
        return float(logits[best] - logsumexp(np.delete(logits, best)))

    falls, counts = np.zeros((2, OCCLUSION_CELLS, OCCLUSION_CELLS), np.float32)
    for row, column in product(range(OCCLUSION_CELLS - PATCH_CELLS + 1), repeat=2):
        hidden, cells = seen.copy(), np.s_[row : row + PATCH_CELLS, column : column + PATCH_CELLS]
        hidden[edges[row] : edges[row + PATCH_CELLS], edges[column] : edges[column + PATCH_CELLS]] = GREY
        falls[cells] += log_odds(verdict.outputs.logits) - log_odds(classifier.network(hidden).logits)
        counts[cells] += 1
    return _scaled(falls / counts)


def painted(pixels: Pixels, heat: Heat, side_px: int) -> Pixels:
    """Magenta, which leaves do not have, where the heat is; and the rest dimmed."""
    shown = resize(pixels, Size.of(pixels).times(side_px / max(Size.of(pixels))))
    smooth = cv2.resize(heat, Size.of(shown), interpolation=cv2.INTER_CUBIC).clip(0, 1)[..., None].astype(np.float32)
    lit, tint = shown * (0.55 + 0.45 * smooth), MAX_TINT * smooth**2
    return np.asarray(lit * (1 - tint) + np.array(MAGENTA) * tint, np.uint8)


def _scaled(values: NDArray[np.float32]) -> Heat:
    return np.asarray(values.clip(0) / max(1e-9, values.max()), np.float32)
