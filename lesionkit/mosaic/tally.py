"""Adding up each plot's ground, leaf and lesions, window by window."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio import Affine, features

from lesionkit.mosaic.geojson import Plot
from lesionkit.mosaic.windows import Sight, Viewer
from lesionkit.regions import Box
from lesionkit.severity.flags import Flag
from lesionkit.severity.measure import Amount
from lesionkit.severity.rows import NO_LEAF, OK, Row, rounded

NO_DATA = "no_data"
MIN_COVERED_PCT = 95

Counts = dict[int, NDArray[np.int64]]  # by plot: pixels with data, of leaf and of lesion; and windows that were cut off


class Tally:
    """The last entry is the whole mosaic's. A pixel belongs to a plot by its centre, and a lesion by a point in it."""

    def __init__(self, plots: Sequence[Plot], viewer: Viewer, pixel_m2: float, flags: Sequence[Flag]) -> None:
        self._plots, self._viewer, self._pixel_m2, self._flags = plots, viewer, pixel_m2, flags
        self._index = shapely.STRtree([plot.outline for plot in plots])
        self._counts, self._lesion_counts = np.zeros((len(plots) + 1, 4), np.int64), np.zeros(len(plots) + 1, int)

    def count(self, core: Box, sight: Sight) -> Counts:
        """Any thread may do this part."""

        def within(inside: Any) -> NDArray[np.int64]:
            masks = sight.valid, sight.leaf, sight.diseased
            return np.array(
                [*(0 if own is None else np.count_nonzero(own & inside) for own in masks), sight.is_cut_off]
            )

        counts, corner = {-1: within(True)}, Affine.translation(core.x, core.y)
        for index in self._index.query(shapely.box(core.x, core.y, core.right, core.bottom)).tolist():
            counts[index] = within(
                features.geometry_mask([self._plots[index].outline], sight.valid.shape, corner, invert=True)
            )
        return counts

    def add(self, counts: Counts) -> None:
        for index, own in counts.items():
            self._counts[index] += own

    def add_lesion(self, shape: Any) -> str | None:
        """Gives its plot's name."""
        # Off the pixel grid, so that it is never on the line between two plots that are drawn along it.
        point = shapely.affinity.translate(shapely.point_on_surface(shape), 1e-3, 2e-3)
        homes = sorted(self._index.query(point, "intersects").tolist())
        self._lesion_counts[[*homes, -1]] += 1
        return self._plots[homes[0]].name if homes else None

    def plot_rows(self) -> list[Row]:
        return [{"plot": plot.name} | self._row(index, plot.outline.area) for index, plot in enumerate(self._plots)]

    def whole_row(self) -> Row:
        return self._row(-1, None)

    def _row(self, index: int, outline_px: float | None) -> Row:
        (ground_px, leaf_px, lesion_px, cut_count), viewer = self._counts[index].tolist(), self._viewer
        amount = Amount(
            leaf_px if viewer.knows_leaves and ground_px else None,
            lesion_px if viewer.knows_areas and ground_px else None,
            int(self._lesion_counts[index]) if ground_px else None,
        )
        covered_pct = None if outline_px is None else min(100, 100 * ground_px / max(1e-9, outline_px))
        flags = [*self._flags, *[Flag.COUNT_CUT_OFF] * bool(cut_count)]
        flags += [Flag.PARTLY_COVERED] * (covered_pct is not None and covered_pct < MIN_COVERED_PCT)
        areas_px = {"ground": ground_px, "leaf": amount.leaf_area_px, "lesion": amount.lesion_area_px}
        return {
            "status": NO_DATA if not ground_px else OK if amount.leaf_area_px else NO_LEAF,
            "severity_pct": rounded(amount.severity_pct),
            "lesion_count": amount.lesion_count,
            **{f"{name}_area_m2": in_m2(area_px, self._pixel_m2) for name, area_px in areas_px.items()},
            **{f"{name}_area_px": area_px for name, area_px in areas_px.items()},
            "covered_pct": rounded(covered_pct),
            "flags": ";".join(flags) or None,
        }


def in_m2(area_px: float | None, pixel_m2: float) -> float | None:
    return None if area_px is None else float(f"{area_px * pixel_m2:.6g}")
