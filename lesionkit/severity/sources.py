"""Where a severity run's regions come from: a model, or people's masks."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lesionkit.data.cases import MaskedCase, read_cases
from lesionkit.data.finding import Found, PathLike, Photos, find_photos
from lesionkit.data.photos import Photo
from lesionkit.errors import InputError
from lesionkit.models.model import ModelLike, Prediction, load_model
from lesionkit.roles import LEAF
from lesionkit.segment.doubt import Doubt
from lesionkit.segment.extraction import MIN_LESION_PX
from lesionkit.segment.passes import MIN_DECODED_PX
from lesionkit.severity.flags import Flag
from lesionkit.severity.measure import place

log = logging.getLogger(__name__)

MIN_SHARE_ON_LEAF = 0.75


@dataclass(frozen=True)
class Source:
    found: Found
    see: Callable[[Photo], Prediction]
    lesion_classes: tuple[str, ...]
    method: dict[str, str]  # for people
    facts: dict[str, object]  # for run.json


def from_model(photos: Photos, model: ModelLike, lesion_classes: Sequence[str]) -> Source:
    found, loaded = find_photos(photos), load_model(model).with_lesion_classes(lesion_classes)
    card = loaded.card
    name = "lesionkit's general model" if loaded.name == "default" else f"the model '{loaded.name}'"
    method = {
        "Outlines": f"Drawn by {name}. A model can be wrong on a crop or disease that it has not seen, so look at "
        "the pictures before you act on the numbers.",
        "Count": "Lesions that touch count as one."
        + ("" if card.counts_validated else " This model was adapted to ratings, which do not validate its counts."),
        "Smallest lesion": f"{card.min_lesion_pct:g}% of the area of the photo's largest leaf, and {MIN_LESION_PX} "
        "pixels at least. Smaller specks add to neither count nor area.",
    }
    if card.output != "pixels":
        borrowed = "the leaves" + (", and the diseased pixels inside each box" if card.output == "boxes" else "")
        method["Outlines"] += f" lesionkit's general model drew {borrowed}."
        method["Count"] = f"One for each lesion that scores {card.lesion_threshold:g} or more, even where they touch."
        del method["Smallest lesion"]
    return Source(found, loaded.predict, loaded.roles.require_lesion(), method, loaded.facts)


def from_labels(
    labels: PathLike, photo_folder: PathLike | None, leaf_classes: Sequence[str], lesion_classes: Sequence[str]
) -> Source:
    read = read_cases(labels, photo_folder, leaf_classes, lesion_classes)
    cases = {case.photo: case for case in read if isinstance(case, MaskedCase)}
    if not cases:
        raise InputError(f"{labels} holds ratings, not masks. To compare a model with them, use `lesionkit evaluate`.")
    roles = next(iter(cases.values())).roles

    def see(photo: Photo) -> Prediction:
        regions = cases[photo].regions()
        lesions, leaves = regions.of(roles.require_lesion()), regions.of([LEAF])
        on_leaf_px = sum(lesion.region.area_px for lesion in place(lesions, leaves) if lesion.leaf)
        lost = leaves and on_leaf_px < MIN_SHARE_ON_LEAF * sum(lesion.area_px for lesion in lesions)
        doubt = Doubt((Flag.LESIONS_OFF_LEAF,) if lost else ())
        return Prediction(photo.read(MIN_DECODED_PX), regions, regions.size, doubt)

    no_leaves = "The labels have no leaf class, so lesions are measured but severity is not. --leaf-class names one."
    if not roles.leaf:
        log.warning(no_leaves)
    method = {
        "Outlines": "Taken from the label file, with no model." + ("" if roles.leaf else f" {no_leaves}"),
        "Count": "One for each labelled lesion.",
        "Smallest lesion": "1 pixel.",
    }
    return Source(Found(list(cases)), see, roles.require_lesion(), method, {"model": None, "min_lesion_px": 1})
