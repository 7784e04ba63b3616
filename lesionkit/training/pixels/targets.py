"""The masks that the network should give for a training photo."""

from collections.abc import Sequence
from dataclasses import replace

from lesionkit.data.cases import Case, MaskedCase, RatedCase
from lesionkit.errors import InputError, needing_photo
from lesionkit.models.card import Card
from lesionkit.models.model import Model
from lesionkit.parallel import each
from lesionkit.regions import Regions
from lesionkit.roles import LEAF, name_key
from lesionkit.training.data.examples import Example
from lesionkit.training.pixels.ratings import best_colour_weight, masks_from_rating


def examples_for(cases: Sequence[Case], card: Card, guide: Model | None) -> list[Example]:
    """`guide` is the model being adapted. It supplies what a case lacks, so that it does not unlearn that."""
    rated = [case for case in cases if isinstance(case, RatedCase)]
    if rated and not guide:
        raise InputError("Ratings can only adapt a model that already sees lesions. Add --from default.")
    colour_weight = best_colour_weight(guide, rated) if rated and guide else 0

    def example_for(case: Case) -> Example:
        with needing_photo(case.photo.name):
            if isinstance(case, MaskedCase):
                return Example.of(case.photo, _from_masks(case, card, guide), card.design)
            assert guide
            return Example.of(case.photo, masks_from_rating(case, guide, colour_weight), card.design)

    return list(each(example_for, cases, "Preparing"))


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
