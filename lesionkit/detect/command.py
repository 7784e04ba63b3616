"""`lesionkit detect`."""

from dataclasses import replace

from lesionkit.data.finding import PathLike, Photos, find_photos
from lesionkit.errors import InputError
from lesionkit.models.batch import Job, RegionsResult, run_batch
from lesionkit.models.devices import AUTO, device_for, set_up
from lesionkit.models.model import ModelLike
from lesionkit.regions import Regions
from lesionkit.tiles import View


def detect_lesions(
    photos: Photos,
    out: PathLike | None = None,
    *,
    model: ModelLike = None,
    min_score: float | None = None,
    zoom: float = 1,
    tile_px: int | None = None,
    device: str = AUTO,
    ray: str | None = None,
) -> RegionsResult:
    """Find each lesion's box and score. With `out`, write them there; without, they are in the result's `regions`.

    `min_score` takes the place of an instance model's own threshold, so it can also let weaker lesions in.
    """
    if min_score is not None and not 0 <= min_score <= 1:
        raise InputError("--min-score must be from 0 to 1.")
    found = find_photos(photos)
    loaded = set_up(model, found.photos, device_for(device, ray), View(zoom, tile_px))
    if min_score is not None and loaded.card.output != "pixels":
        loaded = loaded.with_card(lesion_threshold=min_score)
    class_names = loaded.roles.non_leaf

    def boxes(regions: Regions) -> Regions:
        return Regions(regions.size, class_names, tuple(replace(r, mask=None) for r in regions.of(class_names)))

    return run_batch(Job("detect", class_names, boxes, min_score or 0), loaded, found, out, ray)
