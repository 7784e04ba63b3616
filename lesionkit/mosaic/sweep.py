"""Going over a whole mosaic, and writing its lesions, its mask and its report."""

import logging
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from lesionkit.data.photos import Photo
from lesionkit.errors import InputError
from lesionkit.models.devices import TRIAL_PHOTOS
from lesionkit.mosaic.geojson import Plot, feature_file
from lesionkit.mosaic.geotiff import Mosaic
from lesionkit.mosaic.pictures import Album
from lesionkit.mosaic.seams import Piece, joined, pieces_of
from lesionkit.mosaic.tally import NO_DATA, Counts, Tally, in_m2
from lesionkit.mosaic.windows import Sight, Viewer, Window
from lesionkit.parallel import each, thread_count
from lesionkit.regions import Box
from lesionkit.report.pages import write_page
from lesionkit.report.pictures import class_colours
from lesionkit.report.tables import Table, write_csv
from lesionkit.severity.flags import ADVICE, Flag
from lesionkit.severity.rows import Row, rounded
from lesionkit.wording import counted

log = logging.getLogger(__name__)

MAX_THREADS = 4  # each takes about 120 MB, and the whole must stay under 1 GB
SAMPLE_PX = 768


@dataclass(frozen=True)
class MosaicResult:
    whole: Row
    plots: list[Row]  # the rows of plots.csv
    mm_per_px: float
    cautions: list[str]

    @property
    def summary(self) -> str:
        severity_pct, found = self.whole["severity_pct"], counted(int(self.whole["lesion_count"] or 0), "lesion")
        where = f"Found {found} on {self.whole['ground_area_m2']:,.2f} m², at {self.mm_per_px:.3g} mm to the pixel."
        return where + (
            " No severity could be measured."
            if severity_pct is None
            else f" They cover {severity_pct:.2f}% of the leaf."
        )


def samples(mosaic: Mosaic) -> list[Photo]:
    """From about the middle, to try a device on."""
    x, y = mosaic.frame.size.times(0.4)
    boxes = (Box(x + SAMPLE_PX * n, y, SAMPLE_PX, SAMPLE_PX).overlap(mosaic.frame) for n in range(TRIAL_PHOTOS))
    return [Photo("sample", mosaic.read(box)[0]) for box in boxes if box.size.area_px]


def sweep(
    mosaic: Mosaic, viewer: Viewer, plots: list[Plot], flags: list[Flag], cautions: list[str], folder: Path | None
) -> MosaicResult:
    tally, album = Tally(plots, viewer, mosaic.pixel_m2, flags), Album(mosaic.frame.size, viewer.lesion_classes)

    def work(window: Window) -> tuple[Sight, Counts, list[Piece]] | None:
        sight = viewer.see(window)
        return (sight, tally.count(window.core, sight), pieces_of(sight.lesions, window)) if sight else None

    with ExitStack() as files:
        write_mask = folder and files.enter_context(mosaic.mask_file(folder / "mask.tif"))
        write_lesion = folder and files.enter_context(feature_file(folder / "lesions.geojson", mosaic))
        windows, waiting, number = viewer.windows(), list[Piece](), 0
        seen = each(work, windows, "Mapping", min(MAX_THREADS, thread_count()), "window")
        for window, outcome in zip(windows, seen, strict=True):
            core = window.core
            if outcome:
                sight, counts, pieces = outcome
                tally.add(counts)
                waiting += pieces
                if write_mask:
                    write_mask(core, sight.values)
                    album.add(core, sight)
            if core.right < mosaic.frame.right:
                continue
            lesions, waiting = joined(waiting, viewer.finds_instances, core.bottom if window != windows[-1] else None)
            for lesion in lesions:
                plot, area_px, number = tally.add_lesion(lesion.shape), lesion.shape.area, number + 1
                row: Row = {"lesion": number, "plot": plot, "class": lesion.class_name, "score": rounded(lesion.score)}
                row["area_px"] = round(area_px) if viewer.knows_areas else None
                row["area_m2"] = in_m2(area_px, mosaic.pixel_m2) if viewer.knows_areas else None
                if write_lesion:
                    write_lesion(lesion.shape, row)
    result = MosaicResult(tally.whole_row(), tally.plot_rows(), mosaic.mm_per_px, cautions)
    if result.whole["status"] == NO_DATA:
        raise InputError(
            "Every pixel of the mosaic is marked as having no data. Check its nodata value and alpha band."
        )
    if Flag.COUNT_CUT_OFF in str(result.whole["flags"]):
        cautions.append(ADVICE[Flag.COUNT_CUT_OFF])
        log.warning(cautions[-1])
    if folder:
        _write_report(folder, mosaic, viewer, plots, result, album)
    return result


def _write_report(
    folder: Path, mosaic: Mosaic, viewer: Viewer, plots: list[Plot], result: MosaicResult, album: Album
) -> None:
    if plots:
        write_csv(folder / "plots.csv", Table(list(result.plots[0]), result.plots))
        with feature_file(folder / "plots.geojson", mosaic) as write:
            for plot, row in zip(plots, result.plots, strict=True):
                theirs = {
                    f"{key} (given)" if key in row and key != "plot" else key: value
                    for key, value in plot.properties.items()
                }
                write(plot.outline, theirs | row)
    raised = {flag for row in (result.whole, *result.plots) for flag in str(row["flags"]).split(";")}
    write_page(
        folder / "report.html",
        "mosaic.html",
        result=result,
        advice={flag.value: text for flag, text in ADVICE.items() if flag in raised},
        whole=album.whole(plots),
        close_ups=album.close_ups(),
        colours=class_colours(viewer.lesion_classes),
    )
