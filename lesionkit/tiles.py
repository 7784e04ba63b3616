"""How closely a model looks, and the tiles that a large picture is cut into for it."""

import math
from dataclasses import dataclass

import numpy as np

from lesionkit.errors import InputError
from lesionkit.regions import Box, Size

STRIDE_PX = 32  # of every network. Tiles that start on it see what the whole picture would
TILE_PX, MIN_TILE_PX, MAX_WHOLE_PX = 1024, 256, 2_500_000
OVERLAP_PX = 128


@dataclass(frozen=True)
class View:
    zoom: float = 1  # times the model's working scale
    tile_px: int | None = None  # None tiles only what is large, and 0 nothing

    def __post_init__(self) -> None:
        if not 1 <= self.zoom < math.inf:
            raise InputError("--zoom must be a number from 1 up.")
        if self.tile_px and self.tile_px < MIN_TILE_PX:
            raise InputError(f"--tile-px must be {MIN_TILE_PX} or more, or 0 for no tiles.")

    def zoom_at(self, full_scale: float) -> float:
        """The zoom for a photo that the model would see at this scale. It never goes past the photo's own pixels."""
        return max(1, min(self.zoom, 1 / full_scale))

    def tiles(self, size: Size) -> list[Box]:
        """They overlap, and are all of one size."""
        if self.tile_px == 0 or (not self.tile_px and size.area_px <= MAX_WHOLE_PX):
            return [Box(0, 0, *size)]
        (lefts, width), (tops, height) = (_steps(side, self.tile_px or TILE_PX) for side in size)
        return [Box(left, top, width, height) for top in tops for left in lefts]


def _steps(side_px: int, tile_px: int) -> tuple[list[int], int]:
    """The starts and the length of as few and as short tiles as cover a side."""
    tile_px -= tile_px % STRIDE_PX
    if side_px <= tile_px:
        return [0], side_px
    count = math.ceil((side_px - OVERLAP_PX) / (tile_px - OVERLAP_PX))
    length_px = STRIDE_PX * math.ceil((OVERLAP_PX + (side_px - OVERLAP_PX) / count) / STRIDE_PX)
    starts = np.linspace(0, side_px - length_px, count) // STRIDE_PX * STRIDE_PX
    return [*map(int, starts[:-1]), side_px - length_px], length_px
