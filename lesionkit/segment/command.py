"""`lesionkit segment`."""

from pathlib import Path

import numpy as np
from PIL import Image

from lesionkit.data.finding import PathLike, Photos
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
    """0 is background, 1 is leaf, and the other classes follow."""
    values = np.zeros(regions.size[::-1], np.uint8)
    for value, name in enumerate(regions.class_names, 1):
        for region in regions.of([name]):
            np.copyto(values[region.box.slices], value, where=region.pixels)
    Image.fromarray(values).save(photo_path(folder / "masks", photo_name, ".png"), compress_level=1)
