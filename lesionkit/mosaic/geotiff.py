"""A GeoTIFF of any size, read and written in windows."""

import math
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio import warp
from rasterio.windows import Window

from lesionkit.errors import InputError
from lesionkit.regions import Box, Mask, Pixels

CACHE_BYTES = 200_000_000  # GDAL would take a twentieth of the computer's memory
BLOCK_PX = 256
NO_DATA = 255  # in the mask that we write
COLOURS = ("red", "green", "blue")
SAMPLES_PER_SIDE = 12

# rasterio hides this for its own scratch rasters, in a way that fails between threads.
warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)


class Mosaic:
    """Any thread may read."""

    def __init__(self, dataset: Any, path: Path) -> None:
        self._dataset, self._path, self._reading = dataset, path, threading.Lock()
        self.crs, self.transform, self.frame = dataset.crs, dataset.transform, Box(0, 0, dataset.width, dataset.height)
        if not self.crs or self.transform.is_identity or not (self.crs.is_projected or self.crs.is_geographic):
            raise InputError(f"{path} has no place on the map. Give a GeoTIFF, or use `lesionkit severity` for photos.")
        self._bands, self._spare_bits = self._colour_bands(), 0
        kind = dataset.dtypes[self._bands[0] - 1]
        if kind not in ("uint8", "uint16"):
            raise InputError(f"{path} holds {kind} measurements, not colours. Export it with 8 or 16 bits a band.")
        if kind == "uint16":
            self._spare_bits = self._bits_in_use() - 8
        self.pixel_m2 = self._pixel_m2()
        self.mm_per_px = 1000 * math.sqrt(self.pixel_m2)

    def read(self, box: Box) -> tuple[Pixels, Mask]:
        """The pixels, white where there is no data; and where there is."""
        bands, valid = self._read(box)
        if self._spare_bits:
            bands = (bands >> self._spare_bits).clip(0, 255)
        pixels = np.ascontiguousarray(bands.transpose(1, 2, 0), np.uint8)
        if not valid.all():
            pixels[~valid] = 255
        return pixels, valid

    @contextmanager
    def mask_file(self, path: Path) -> Iterator[Any]:
        """On the same grid. Blocks that are never written hold no data."""
        layout = {
            "tiled": True,
            "blockxsize": BLOCK_PX,
            "blockysize": BLOCK_PX,
            "sparse_ok": True,
            "bigtiff": "if_safer",
        }
        grid = *self.frame.size, 1, self.crs, self.transform
        with rasterio.open(path, "w", "GTiff", *grid, "uint8", NO_DATA, compress="deflate", zlevel=1, **layout) as file:
            yield lambda box, values: file.write(values, 1, Window(*box))

    def _read(self, box: Box) -> tuple[NDArray[Any], Mask]:
        try:
            with self._reading:
                valid = self._dataset.read_masks(self._bands, window=Window(*box)).any(axis=0)
                if self._alpha:  # GDAL passes over it in a file that also has a nodata value, or more bands
                    valid &= self._dataset.read(self._alpha, window=Window(*box)) > 0
                return self._dataset.read(self._bands, window=Window(*box)), valid
        except rasterio.RasterioIOError as error:
            raise InputError(f"{self._path} is damaged or cut short near row {box.y:,}. Copy it again.") from error

    def _colour_bands(self) -> list[int]:
        dataset = self._dataset
        stated = [colour.name for colour in dataset.colorinterp]
        self._alpha = stated.index("alpha") + 1 if "alpha" in stated else None
        for names in ([(text or "").strip().lower() for text in dataset.descriptions], stated):
            if set(COLOURS) <= set(names):
                return [names.index(colour) + 1 for colour in COLOURS]
        if dataset.count - bool(self._alpha) == 3 and not any(dataset.descriptions):
            return [1, 2, 3]
        raise InputError(f"{self._path} does not name a red, a green and a blue band. Export it as RGB.")

    def _bits_in_use(self) -> int:
        """By samples from all over it, since every window must be scaled alike."""
        corners = product(
            *(np.linspace(0, side, SAMPLES_PER_SIDE, endpoint=False, dtype=int) for side in self.frame.size)
        )
        samples = (self._read(Box(int(x), int(y), BLOCK_PX, BLOCK_PX).overlap(self.frame)) for x, y in corners)
        values = np.concatenate([bands.max(0)[valid][::7] for bands, valid in samples])
        values = values[values < 2**16 - 1]  # an undeclared border, like a hot pixel, must not darken the rest
        highest = np.percentile(values, 99.5) if values.size else 0
        return next(bits for bits in (8, 10, 12, 14, 16) if highest < 2**bits) if highest else 16

    def _pixel_m2(self) -> float:
        """On the ground, at the middle. The map's units may be degrees or feet, or stretched as in Web Mercator."""
        x, y = self.frame.size.times(0.5)
        corners = rasterio.transform.xy(self.transform, (y, y, y + 100), (x, x + 100, x))
        longitudes, latitudes = warp.transform(self.crs, "EPSG:4326", *corners)
        equal_area = f"+proj=laea +lon_0={longitudes[0]} +lat_0={latitudes[0]} +datum=WGS84"
        metres = np.array(warp.transform("EPSG:4326", equal_area, longitudes, latitudes))
        return float(abs(np.linalg.det(metres[:, 1:] - metres[:, :1]))) / 100**2


@contextmanager
def opened(path: Path) -> Iterator[Mosaic]:
    if not path.is_file():
        raise InputError(f"There is no file {path}. Give one GeoTIFF.")
    with rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES, PROJ_NETWORK="OFF"):
        try:
            dataset = rasterio.open(path.absolute(), driver="GTiff")  # other formats can name web addresses
        except rasterio.RasterioIOError as error:
            raise InputError(f"{path} is not a GeoTIFF, or is damaged. Export the mosaic as a GeoTIFF.") from error
        with dataset:
            yield Mosaic(dataset, path)
