"""Measuring a training set: the sizes of its photos and lesions, their numbers, and the balance of its classes."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from lesionkit.data.cases import Case, MaskedCase
from lesionkit.parallel import each
from lesionkit.regions import Box, Size
from lesionkit.roles import name_key
from lesionkit.segment.passes import ASSUMED_LEAF_SHARE
from lesionkit.wording import counted


@dataclass(frozen=True)
class SurveyedPhoto:
    size: Size
    leaf_px: float  # the largest leaf's area, or what prediction would assume
    boxes: list[Box]  # of all that is not leaf
    classes: list[str]  # likewise, by `name_key`


@dataclass(frozen=True)
class Survey:
    photos: list[SurveyedPhoto]

    @classmethod
    def of(cls, cases: list[Case]) -> "Survey":
        return cls(list(each(_survey, cases, "Surveying")))

    @property
    def lesion_counts(self) -> list[int]:
        return [len(photo.boxes) for photo in self.photos]

    @property
    def photos_by_class(self) -> Counter[str]:
        return Counter(name for photo in self.photos for name in dict.fromkeys(photo.classes))

    def photo_span_px(self, percentile: float) -> float:
        return float(np.percentile([math.sqrt(photo.size.area_px) for photo in self.photos], percentile))

    def leaf_span_px(self, percentile: float) -> float:
        return float(np.percentile([math.sqrt(photo.leaf_px) for photo in self.photos], percentile))

    def lesion_share(self, percentile: float, of_leaf: bool = False) -> float:
        """The span of a lesion's box, as a share of its photo's span or of its leaf's."""
        shares = [
            math.sqrt(max(1, box.size.area_px) / (photo.leaf_px if of_leaf else photo.size.area_px))
            for photo in self.photos
            for box in photo.boxes
        ]
        return float(np.percentile(shares, percentile))

    def elongation(self, percentile: float) -> float:
        """A box's long side over its short side."""
        ratios = [max(box.size) / max(1, min(box.size)) for photo in self.photos for box in photo.boxes]
        return float(np.percentile(ratios, percentile))

    def describe(self) -> list[str]:
        counts = self.lesion_counts
        spans = f"{self.photo_span_px(10):.0f} to {self.photo_span_px(90):.0f} px across"
        lines = [f"{counted(len(counts), 'photo')}, most of them {spans}."]
        if any(counts):
            classes = ", ".join(f"{name} {count}" for name, count in self.photos_by_class.most_common())
            lines += [
                f"{counted(sum(counts), 'lesion')}: a median of {np.median(counts):g} in a photo, {max(counts)} at "
                f"most, and none in {counted(counts.count(0), 'photo')}.",
                f"Most span {self.lesion_share(10):.1%} to {self.lesion_share(90):.1%} of their photo.",
                f"Photos with each class: {classes}.",
            ]
        return lines


def _survey(case: Case) -> SurveyedPhoto:
    size = case.photo.size
    assumed_px = ASSUMED_LEAF_SHARE * size.area_px
    if not isinstance(case, MaskedCase):
        return SurveyedPhoto(size, assumed_px, [], [])
    regions = case.labels.regions()
    leaf_px = max((leaf.area_px for leaf in regions.of(case.roles.leaf) if leaf.is_outlined), default=assumed_px)
    found = regions.of(case.roles.non_leaf)
    return SurveyedPhoto(size, leaf_px, [r.box for r in found], [name_key(r.class_name) for r in found])
