"""`lesionkit segment`."""

from pathlib import Path

from lesionkit.data.finding import PathLike, Photos
from lesionkit.data.labels.masks import values_of, write_mask
from lesionkit.data.output import photo_path
from lesionkit.models.batch import Job, RegionsResult, run_batch
from lesionkit.models.model import ModelLike, load_model
from lesionkit.regions import Regions


def segment_photos(photos: Photos, out: PathLike | None = None, *, model: ModelLike = None) -> RegionsResult:
    """Find each leaf's and lesion's mask. With `out`, write them there; without, they are in the result's `regions`."""
    loaded = load_model(model)
    return run_batch(
        Job("segment", loaded.class_names, lambda regions: regions, write_more=_write_mask), loaded, photos, out
    )


def _write_mask(folder: Path, photo_name: str, regions: Regions) -> None:
    write_mask(photo_path(folder / "masks", photo_name, ".png"), values_of(regions))
