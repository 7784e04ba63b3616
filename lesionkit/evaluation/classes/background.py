"""Whether a classifier goes by the leaf or by what is behind it. The shipped model says which is which."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import binary_fill_holes
from scipy.stats import binomtest

from lesionkit.classify.framing import GREY, cover, with_rim
from lesionkit.data.photos import Photo
from lesionkit.evaluation.classes.scores import Answer
from lesionkit.models.model import Model
from lesionkit.regions import Mask, Pixels, Size
from lesionkit.roles import LEAF

MAX_CHANCE_OF_LUCK = 0.01
MIN_LEAD = 0.25  # over chance, as a share of the way from there to perfect
PROBE_FOLDS = 5


@dataclass(frozen=True)
class Masked:
    """Over the photos in which a leaf was found."""

    photo_count: int
    whole_accuracy: float
    leaf_only_accuracy: float
    background_only_accuracy: float
    background_probe_accuracy: float | None  # of a new last layer that learns from these backgrounds, cross-validated
    chance_accuracy: float  # of always naming the commonest class

    @classmethod
    def of(
        cls,
        whole: Sequence[Answer],
        leaf: Sequence[Answer],
        background: Sequence[Answer],
        features: NDArray[np.float32],
    ) -> "Masked":
        """`features` are those of the backgrounds."""
        labels = [answer.true_label for answer in whole]
        first, second, third = (fmean(answer.is_right for answer in own) for own in (whole, leaf, background))
        chance = max(Counter(labels).values()) / len(labels)
        return cls(len(labels), first, second, third, _probe_accuracy(features, labels), chance)

    def cautions(self) -> list[str]:
        advice = "Check the heat maps, and photograph every class in the same places, light and way."
        chance = f"where guessing gets {self.chance_accuracy:.0%}"
        if self._beats_chance(self.background_only_accuracy):
            return [
                f"The background alone predicts the class: with the leaf masked out, the model is still right in "
                f"{self.background_only_accuracy:.0%} of photos, {chance}. It may fail elsewhere. {advice}"
            ]
        if self._beats_chance(self.background_probe_accuracy or 0):
            return [
                f"The background alone predicts the class in these photos: it can be learned from them to "
                f"{self.background_probe_accuracy:.0%}, {chance}. So they may flatter a model. {advice}"
            ]
        return []

    def _beats_chance(self, accuracy: float) -> bool:
        chance, count = self.chance_accuracy, self.photo_count
        luck = binomtest(round(accuracy * count), count, chance, alternative="greater").pvalue
        return bool(luck < MAX_CHANCE_OF_LUCK) and accuracy - chance >= MIN_LEAD * (1 - chance)


def leaf_mask(leaf_model: Model, photo: Photo, square: Size) -> Mask:
    """With its holes filled, since a lesion that was taken for a hole would give the class away."""
    regions = leaf_model.predict(photo).decoded
    return np.asarray(binary_fill_holes(cover(regions.of([LEAF]), regions.frame, square)))


def parted(seen: Pixels, leaf: Mask) -> tuple[Pixels, Pixels]:
    """The leaf alone, and the background alone, which lacks the leaf's rim too."""
    grey = np.array(GREY, np.uint8)
    return np.where(leaf[..., None], seen, grey), np.where(with_rim(leaf)[..., None], grey, seen)


def _probe_accuracy(features: NDArray[np.float32], labels: list[str]) -> float | None:
    """A model may give one answer to all masked photos, and still have the means to tell backgrounds apart."""
    if sum(count >= PROBE_FOLDS for count in Counter(labels).values()) < 2:
        return None
    from sklearn.linear_model import RidgeClassifier
    from sklearn.model_selection import StratifiedKFold, cross_val_predict
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    probe = make_pipeline(StandardScaler(), RidgeClassifier(alpha=features.shape[1] / 10))
    with warnings.catch_warnings(action="ignore"):  # of a class with fewer photos than there are folds
        found = cross_val_predict(probe, features, labels, cv=StratifiedKFold(PROBE_FOLDS))
    return float(np.mean(found == labels))
