"""`lesionkit segment`."""

from pathlib import Path

from lesionkit.data.finding import PathLike, Photos, find_photos
from lesionkit.data.labels.masks import values_of, write_mask
from lesionkit.data.output import photo_path
from lesionkit.models.batch import Job, RegionsResult, run_batch
from lesionkit.models.devices import AUTO, device_for, set_up
from lesionkit.models.model import ModelLike
from lesionkit.regions import Regions
from lesionkit.tiles import View


def segment_photos(
    photos: Photos,
    out: PathLike | None = None,
    *,
    model: ModelLike = None,
    zoom: float = 1,
    tile_px: int | None = None,
    device: str = AUTO,
    ray: str | None = None,
) -> RegionsResult:
    """Find each leaf's and lesion's mask. With `out`, write them there; without, they are in the result's `regions`."""
    found = find_photos(photos)
    loaded = set_up(model, found.photos, device_for(device, ray), View(zoom, tile_px))
    return run_batch(
        Job("segment", loaded.class_names, lambda regions: regions, write_more=_write_mask), loaded, found, out, ray
    )


def _write_mask(folder: Path, photo_name: str, regions: Regions) -> None:
    write_mask(photo_path(folder / "masks", photo_name, ".png"), values_of(regions))
