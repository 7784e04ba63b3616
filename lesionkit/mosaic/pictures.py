"""Pictures to check a mosaic by: the whole of it with its plots, and a few windows from close up."""

import heapq
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from lesionkit.geometry import resize
from lesionkit.mosaic.geojson import Plot
from lesionkit.mosaic.windows import Sight
from lesionkit.regions import Box, Pixels, Region, Regions, Size
from lesionkit.report.pictures import MAX_OVERLAY_PX, Picture, Thumbnail
from lesionkit.roles import LEAF

CLOSE_UP_COUNT = 8
PLOT_COLOUR = "#ffea00"


class Album:
    def __init__(self, full: Size, lesion_classes: tuple[str, ...]) -> None:
        self._full, self._class_names = full, (LEAF, *lesion_classes)
        self._size = full.times(min(1, MAX_OVERLAY_PX / max(full)))
        self._canvas: Pixels = np.full((*self._size.swapped(), 3), 255, np.uint8)
        self._close_ups: list[tuple[int, Box, Thumbnail]] = []

    def add(self, core: Box, sight: Sight) -> None:
        place = core.rescaled(self._full, self._size)
        self._canvas[place.slices] = resize(sight.pixels, place.size)
        lesions = [own for own in sight.lesions if own.box.overlap(core).size.area_px]
        count = len(lesions)
        if len(self._close_ups) < CLOSE_UP_COUNT or count > self._close_ups[0][0]:
            leaves = [] if sight.leaf is None else [Region(LEAF, Box(0, 0, *core.size), sight.leaf)]
            items = (*leaves, *(_within(core, own) for own in lesions))
            picture = Picture(sight.pixels, Regions(core.size, self._class_names, items)).thumbnail()
            push = heapq.heappush if len(self._close_ups) < CLOSE_UP_COUNT else heapq.heappushpop
            push(self._close_ups, (count, core, picture))

    def close_ups(self) -> list[tuple[int, Box, Thumbnail]]:
        """The windows with the most lesions, each with their number."""
        first, *others = sorted(self._close_ups, reverse=True)
        return [first, *(own for own in others if own[0])]

    def whole(self, plots: Sequence[Plot]) -> Thumbnail:
        picture = Picture(self._canvas, Regions(self._size, ())).thumbnail(MAX_OVERLAY_PX)
        factor = picture.size.width / self._full.width
        rings = shapely.get_rings(shapely.get_parts([plot.outline for plot in plots])) if plots else ()
        points = ((shapely.get_coordinates(ring) * factor).round(1).ravel().tolist() for ring in rings)
        return replace(picture, paths={PLOT_COLOUR: "".join(f"M{' '.join(map(str, own))}Z" for own in points)})


def _within(core: Box, region: Region) -> Region:
    box = region.box.overlap(core)
    mask = None if region.mask is None else region.mask[box.within(region.box).slices].copy()
    return replace(region, box=box.within(core), mask=mask)
