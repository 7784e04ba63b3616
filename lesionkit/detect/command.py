"""`lesionkit detect`."""

from dataclasses import replace

from lesionkit.data.finding import PathLike, Photos
from lesionkit.errors import InputError
from lesionkit.models.batch import Job, RegionsResult, run_batch
from lesionkit.models.model import ModelLike, load_model
from lesionkit.regions import Regions


def detect_lesions(
    photos: Photos, out: PathLike | None = None, *, model: ModelLike = None, min_score: float | None = None
) -> RegionsResult:
    """Find each lesion's box and score. With `out`, write them there; without, they are in the result's `regions`.

    `min_score` takes the place of an instance model's own threshold, so it can also let weaker lesions in.
    """
    if min_score is not None and not 0 <= min_score <= 1:
        raise InputError("--min-score must be from 0 to 1.")
    loaded = load_model(model)
    if min_score is not None and loaded.card.output != "pixels":
        loaded = loaded.with_card(lesion_threshold=min_score)
    class_names = loaded.roles.non_leaf

    def boxes(regions: Regions) -> Regions:
        return Regions(regions.size, class_names, tuple(replace(r, mask=None) for r in regions.of(class_names)))

    return run_batch(Job("detect", class_names, boxes, min_score or 0), loaded, photos, out)
