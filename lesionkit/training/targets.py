"""The masks that the network should give for a training photo."""

from dataclasses import replace

import cv2
import numpy as np

from lesionkit.data.cases import Case, MaskedCase, RatedCase
from lesionkit.errors import InputError, UnreadablePhotoError
from lesionkit.models.card import Card
from lesionkit.models.model import Model
from lesionkit.regions import Region, Regions, union
from lesionkit.roles import LEAF, name_key
from lesionkit.training.examples import Example

COLOUR_WEIGHT = 200  # makes the step from green to yellow worth about two logits


def example_for(case: Case, card: Card, guide: Model | None) -> Example:
    """`guide` is the model being adapted. It supplies what the case lacks, so that it does not unlearn that."""
    try:
        if isinstance(case, MaskedCase):
            regions = _from_masks(case, card, guide)
        elif guide:
            regions = _from_rating(case, guide)
        else:
            raise InputError("Ratings can only adapt a model that already sees lesions. Add --from default.")
        return Example.of(case.photo, regions, card.design)
    except UnreadablePhotoError as error:
        raise InputError(f"{case.photo.name} cannot be read: {error}.") from error


def _from_masks(case: MaskedCase, card: Card, guide: Model | None) -> Regions:
    regions = case.regions(with_others=True)
    spelling = {name_key(name): name for name in card.class_names}
    names = [spelling[name_key(name)] for name in regions.class_names]
    items = [replace(region, class_name=spelling[name_key(region.class_name)]) for region in regions.items]
    lacking = [LEAF] if LEAF not in names else [] if case.roles.non_leaf else card.roles.non_leaf
    if guide and (borrowed := [name for name in lacking if name in guide.class_names and name in card.class_names]):
        names += borrowed
        items += guide.predict(case.photo).regions.of(borrowed)
    return Regions(regions.size, tuple(names), tuple(items))


def _from_rating(case: RatedCase, guide: Model) -> Regions:
    """The model's own most lesion-like pixels on the leaf, as many as the rating says."""
    lesion_names = guide.roles.require_lesion()
    seen = guide.look(case.photo)
    found = guide.interpret(case.photo, seen).decoded
    leaves = found.of([LEAF])
    if not leaves:
        raise InputError(
            f"No leaf is found in {case.photo.name}, so its rating cannot be used. Take it out of the table."
        )
    on_leaf = union(leaves, found.frame)
    by_class = np.stack([seen.evidence[name][on_leaf] for name in lesion_names])
    count = round(case.severity_pct / 100 * by_class.shape[1])
    # Where the model sees nothing at all, as with faint symptoms, the least green pixels come first.
    red, green, _ = (cv2.GaussianBlur(seen.pixels, (3, 3), 0)[on_leaf].astype(np.float32) + 8).T
    likeness = by_class.max(axis=0) + COLOUR_WEIGHT * (red - green) / (red + green)
    chosen = np.argsort(-likeness)[:count]
    classes_on_leaf = np.full(by_class.shape[1], -1)
    classes_on_leaf[chosen] = by_class[:, chosen].argmax(axis=0)
    classes = np.full(on_leaf.shape, -1)
    classes[on_leaf] = classes_on_leaf
    lesions = filter(None, (Region.from_mask(name, classes == index) for index, name in enumerate(lesion_names)))
    return Regions(found.size, (LEAF, *lesion_names), (*leaves, *lesions))
