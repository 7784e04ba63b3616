"""Turning ratings into masks: each leaf's most lesion-like pixels, as many as its rating says."""

import logging
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lesionkit.data.cases import Case, RatedCase
from lesionkit.errors import InputError, needing_photo
from lesionkit.models.model import Model
from lesionkit.parallel import each
from lesionkit.regions import Region, Regions
from lesionkit.roles import LEAF
from lesionkit.training.pixels.calibration import MAX_PHOTOS, LeafView
from lesionkit.wording import counted, some_of

log = logging.getLogger(__name__)

# In steps of evidence for each unit of redness. At 200, the step from green to yellow is worth about two logits.
COLOUR_WEIGHTS = (0, 200, 600, 2000, 10_000)
MIN_GAIN = 0.15  # the share by which more colour must cut the error, since it costs the model's feel for lesions
SAMPLE_PX = 4000


def usable(cases: Sequence[Case], guide: Model) -> list[bool]:
    """A rating is a share of the leaf, so it teaches nothing where no leaf is found."""

    def is_usable(case: Case) -> bool:
        return not isinstance(case, RatedCase) or bool(_view(guide, case).on_leaf.any())

    kept = list(each(is_usable, cases, "Finding leaves"))
    names = [case.photo.name for case, is_kept in zip(cases, kept, strict=True) if not is_kept]
    if not any(kept):
        raise InputError(f"No leaf is found in {some_of(names)}, so no rating can be used. Outline some leaves.")
    if names:
        log.warning("Left out %s with a rating but no leaf found: %s.", counted(len(names), "photo"), some_of(names))
    return kept


def best_colour_weight(guide: Model, cases: Sequence[RatedCase]) -> float:
    """How much colour must count beside the model's evidence, for one cut-off to give all the ratings.

    Faint symptoms need a lot. Where the model already sees the disease, it only drags outlines on to yellow tissue.
    """
    chosen = cases[:: len(cases) // MAX_PHOTOS + 1]

    def sample(case: RatedCase) -> NDArray[np.float32]:
        view = _view(guide, case)
        picked = np.linspace(0, len(view.redness) - 1, SAMPLE_PX).astype(int)
        return np.stack([view.evidence.max(axis=0)[picked], view.redness[picked]])

    evidence, redness = np.stack(list(each(sample, chosen, "Weighing colour")), axis=1)
    rated_pct = np.array([case.severity_pct for case in chosen])
    best, least_error = 0, np.inf
    for weight in COLOUR_WEIGHTS:
        likeness = evidence + weight * redness
        cut_offs = np.quantile(likeness, 1 - (rated_pct.mean() / 100 * np.linspace(0.7, 1.3, 13)).clip(0, 1))
        error = min(np.abs(100 * (likeness > cut_off).mean(axis=1) - rated_pct).mean() for cut_off in cut_offs)
        if error < (1 - MIN_GAIN) * least_error:
            best, least_error = weight, error
    return best


def masks_from_rating(case: RatedCase, guide: Model, colour_weight: float) -> Regions:
    view, names = _view(guide, case), guide.roles.require_lesion()
    # The least weight still settles ties, where the model sees nothing at all.
    likeness = view.evidence.max(axis=0) + max(1, colour_weight) * view.redness
    chosen = np.argsort(-likeness)[: round(case.severity_pct / 100 * len(likeness))]
    classes_on_leaf = np.full(len(likeness), -1)
    classes_on_leaf[chosen] = view.evidence[:, chosen].argmax(axis=0)
    classes = np.full(view.on_leaf.shape, -1)
    classes[view.on_leaf] = classes_on_leaf
    lesions = filter(None, (Region.from_mask(name, classes == index) for index, name in enumerate(names)))
    return Regions(view.found.size, (LEAF, *names), (*view.found.of([LEAF]), *lesions))


def _view(guide: Model, case: RatedCase) -> LeafView:
    with needing_photo(case.photo.name):
        return LeafView.of(guide, case.photo)
