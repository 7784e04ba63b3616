"""`lesionkit mosaic`."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from lesionkit.data.finding import PathLike
from lesionkit.data.output import output_folder
from lesionkit.errors import InputError
from lesionkit.models.devices import AUTO, set_up
from lesionkit.models.model import ModelLike
from lesionkit.report.run_record import write_run_record
from lesionkit.severity.flags import ADVICE
from lesionkit.tiles import View

if TYPE_CHECKING:
    from lesionkit.mosaic.sweep import MosaicResult

log = logging.getLogger(__name__)

PX_PER_PHOTO = 300_000  # that take about as long


def measure_mosaic(
    mosaic: PathLike,
    out: PathLike | None = None,
    *,
    plots: PathLike | None = None,
    model: ModelLike = None,
    lesion_classes: Sequence[str] = (),
    device: str = AUTO,
) -> "MosaicResult":
    """Measure a GeoTIFF, and each polygon of `plots`. With `out`, also write the lesions, the mask and a report."""
    if not find_spec("rasterio"):
        raise InputError('Mosaics need the geo extra. In the lesionkit folder, run: pip install ".[geo]"')
    from lesionkit.mosaic import geojson, geotiff, sweep, windows

    inputs = [Path(path) for path in (mosaic, plots) if path]
    with geotiff.opened(Path(mosaic)) as source:
        outlines = geojson.read_plots(Path(plots), source) if plots else []
        photo_count = source.frame.size.area_px // PX_PER_PHOTO
        loaded = set_up(model, sweep.samples(source), device, View(), photo_count).with_lesion_classes(lesion_classes)
        viewer, learned_mm = windows.Viewer(loaded, source), loaded.card.mm_per_px
        flags = [flag] if (flag := windows.resolution_flag(loaded.card, source.mm_per_px)) else []
        cautions = [ADVICE[flag] for flag in flags]
        if flags and learned_mm:
            coarsest_mm = windows.MAX_COARSER * learned_mm
            cautions.append(f"It has {source.mm_per_px:.3g} mm to a pixel; the model knows up to {coarsest_mm:.3g}.")
        if not viewer.knows_leaves:
            cautions.append(
                "The model has no leaf class, so there is no severity. Train unet with the canopy as `leaf`."
            )
        if not viewer.knows_areas:
            cautions.append("The model finds only boxes, so there are counts but no areas.")
        if cautions:
            log.warning(" ".join(cautions))
        with output_folder(Path(out), "mosaic", inputs) if out else nullcontext() as folder:
            result = sweep.sweep(source, viewer, outlines, flags, cautions, folder)
            if folder:
                facts = {"mm_per_px": source.mm_per_px, "scale": viewer.scale, "whole": result.whole}
                classes = dict(enumerate(("background", "leaf", *viewer.lesion_classes)))
                write_run_record(folder, "mosaic", **loaded.facts, **facts, cautions=cautions, mask_values=classes)
    log.info(result.summary)
    if out:
        log.info("Open %s", Path(out, "report.html"))
    return result
