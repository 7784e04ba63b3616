"""Where a severity run's regions come from: a model, or people's masks."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lesionkit.data.cases import MaskedCase, read_cases
from lesionkit.data.finding import Found, PathLike
from lesionkit.data.labels.whole_leaves import Drawing, whole_leaves
from lesionkit.data.photos import Photo
from lesionkit.errors import InputError
from lesionkit.models.card import SHIPPED_FOLDER
from lesionkit.models.devices import set_up
from lesionkit.models.model import ModelLike, Prediction
from lesionkit.regions import Regions
from lesionkit.roles import LEAF
from lesionkit.segment.doubt import Doubt
from lesionkit.segment.extraction import MIN_LESION_PX
from lesionkit.segment.passes import MIN_DECODED_PX
from lesionkit.severity.flags import Flag
from lesionkit.severity.measure import place
from lesionkit.tiles import View

log = logging.getLogger(__name__)

MIN_SHARE_ON_LEAF = 0.75


@dataclass(frozen=True)
class Source:
    found: Found
    see: Callable[[Photo], Prediction]
    lesion_classes: tuple[str, ...]
    method: dict[str, str]  # for people
    facts: dict[str, object]  # for run.json
    basis: Callable[[Photo], object]  # all that a photo's regions depend on, beside the photo
    model_folder: str | None = None


def from_model(found: Found, model: ModelLike, lesion_classes: Sequence[str], device: str, view: View) -> Source:
    loaded = set_up(model, found.photos, device, view).with_lesion_classes(lesion_classes)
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
    if view.zoom > 1:
        method["Outlines"] += f" It looked up to {view.zoom:g} times as closely as it learned to."
        if card.output == "pixels":
            method["Smallest lesion"] += " Looking closer lowers that share by the square of the zoom."
    facts, classes = loaded.facts, loaded.roles.require_lesion()
    folder = "default" if loaded.folder == SHIPPED_FOLDER else str(loaded.folder.resolve()) if loaded.folder else None
    return Source(found, loaded.predict, classes, method, facts, lambda photo: (card, facts), folder)


def from_labels(
    labels: PathLike,
    photo_folder: PathLike | None,
    leaf_classes: Sequence[str],
    lesion_classes: Sequence[str],
    unlabelled: str | None,
) -> Source:
    read = read_cases(labels, photo_folder, leaf_classes, lesion_classes, unlabelled)
    cases = {case.photo: case for case in read if isinstance(case, MaskedCase)}
    if not cases:
        raise InputError(f"{labels} holds ratings, not masks. To compare a model with them, use `lesionkit evaluate`.")
    roles = next(iter(cases.values())).roles
    if all(case.only_boxes for case in cases.values()):
        for case in cases.values():
            case.refuse_boxes((*roles.leaf, *roles.require_lesion()))

    def basis(photo: Photo) -> object:
        case = cases[photo]
        return roles, case.drawing, case.labels.turn, case.labels.stated_size, case.labels.labels

    def see(photo: Photo) -> Prediction:
        pixels = photo.read(MIN_DECODED_PX)
        if cases[photo].only_boxes:
            return Prediction(
                pixels, _without_areas(cases[photo]), photo.size, Doubt((Flag.BOX_LABELS,)), is_by_model=False
            )
        regions = cases[photo].regions()
        lesions, leaves = regions.of(roles.require_lesion()), regions.of([LEAF])
        on_leaf_px = sum(lesion.region.area_px for lesion in place(lesions, leaves) if lesion.leaf)
        is_by_pixel = cases[photo].drawing == Drawing.BY_PIXEL  # where what is off the leaf may be a small dead one
        lost = leaves and on_leaf_px < (1 if is_by_pixel else MIN_SHARE_ON_LEAF) * sum(
            lesion.area_px for lesion in lesions
        )
        doubt = Doubt((Flag.LESIONS_OFF_LEAF,) if lost else ())
        return Prediction(pixels, regions, regions.size, doubt, is_by_model=False)

    no_leaves = "The labels have no leaf class, so lesions are measured but severity is not. --leaf-class names one."
    if not roles.leaf:
        log.warning(no_leaves)
    method = {
        "Outlines": "Taken from the label file, with no model." + ("" if roles.leaf else f" {no_leaves}"),
        "Count": "One for each labelled lesion.",
        "Smallest lesion": "1 pixel.",
    }
    facts: dict[str, object] = {"model": None, "min_lesion_px": 1}
    return Source(Found(list(cases)), see, roles.require_lesion(), method, facts, basis)


def _without_areas(case: MaskedCase) -> Regions:
    """The labels of a photo where some are only boxes. Its lesions can be counted, and no more."""
    regions, names = case.labels.regions(), case.roles.require_lesion()
    lesions = [r if r.is_outlined else replace(r, mask=np.zeros(r.box.size[::-1], bool)) for r in regions.of(names)]
    if not case.roles.leaf or case.labels.boxes_among(case.roles.leaf):
        return Regions(regions.size, names, tuple(lesions), areas_known=False)
    outlined = replace(regions, items=tuple(region for region in regions.items if region.is_outlined))
    leaves = whole_leaves(outlined, case.roles, case.drawing)
    return Regions(regions.size, (LEAF, *names), (*leaves, *lesions), areas_known=False)
