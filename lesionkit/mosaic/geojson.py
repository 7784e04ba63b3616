"""Plots in, and features out, as GeoJSON. In between, shapes are in the mosaic's pixels."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import shapely
from rasterio import CRS, warp
from rasterio.errors import CRSError
from rasterio.transform import rowcol

from lesionkit.data.labels.coco import decode_json
from lesionkit.errors import InputError
from lesionkit.mosaic.geotiff import Mosaic
from lesionkit.trial.layout import OTHER_NAMES

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
NAME_KEYS = ("plot", *OTHER_NAMES["plot"], "name", "id", "fid")


@dataclass(frozen=True)
class Plot:
    name: str
    outline: Any
    properties: dict[str, Any]


class _Feature(msgspec.Struct):
    geometry: dict[str, Any] | None
    properties: dict[str, Any] | None = None
    id: str | int | None = None


class _Collection(msgspec.Struct):
    features: list[_Feature]
    crs: dict[str, Any] | None = None


def read_plots(path: Path, mosaic: Mosaic) -> list[Plot]:
    try:
        content = decode_json(path, _Collection)
    except ValueError as error:
        raise InputError(f"{path} is not a GeoJSON FeatureCollection: {error}. Export the plots as GeoJSON.") from error
    if not content.features:
        raise InputError(f"{path} holds no plots.")
    names = _names(content.features, path)
    for name, times in Counter(names).most_common(1):
        if times > 1:
            raise InputError(f"{times} plots in {path} are called '{name}'. Give each its own, in a property `plot`.")
    shapes = [_polygon(own, f"The plot '{name}' in {path}") for own, name in zip(content.features, names, strict=True)]
    crs = _crs(content, shapes, mosaic, path)

    def in_pixels(points: Any) -> Any:
        return np.transpose(rowcol(mosaic.transform, *warp.transform(crs, mosaic.crs, *points.T), op=np.positive)[::-1])

    elsewhere = InputError(f"No plot of {path} lies on the mosaic. Check the coordinate system that it was saved in.")
    try:
        outlines = shapely.make_valid(shapely.transform(shapes, in_pixels), method="structure", keep_collapsed=False)
    except Exception as error:  # rasterio does not export the class of PROJ's errors
        raise elsewhere from error
    if not shapely.intersects(outlines, shapely.box(*mosaic.frame)).any():
        raise elsewhere
    return list(map(Plot, names, outlines, (feature.properties or {} for feature in content.features)))


def _names(features: list[_Feature], path: Path) -> list[str]:
    """By the likeliest property that any of them has, or else by id or number."""
    known = [
        {re.sub(r"[\W_]", "", key.lower()): value for key, value in (own.properties or {}).items()} for own in features
    ]
    columns = {f"the property `{key}`": [own.get(key.replace("_", "")) for own in known] for key in NAME_KEYS}
    columns |= {"their ids": [own.id for own in features], "their order": [*range(1, len(features) + 1)]}
    texts = {source: list(map(_text, column)) for source, column in columns.items()}
    source, names = next((source, names) for source, names in texts.items() if any(names))
    if not all(names):
        raise InputError(f"The plots in {path} are named by {source}, but number {names.index('') + 1} has no name.")
    if "plot" not in source:
        log.warning("%s has no property `plot`, so its plots are named by %s. Check that.", path, source)
    return names


def _text(name: object) -> str:
    return "" if name is None else str(int(name) if isinstance(name, float) and name.is_integer() else name).strip()


def _polygon(feature: _Feature, place: str) -> Any:
    shape = shapely.from_geojson(msgspec.json.encode(feature.geometry), on_invalid="ignore")
    if shape is None or shape.geom_type not in ("Polygon", "MultiPolygon") or not shape.convex_hull.area:
        raise InputError(f"{place} is not a closed polygon. Draw it as one, or take it out.")
    return shape


def _crs(content: _Collection, shapes: list[Any], mosaic: Mosaic, path: Path) -> Any:
    """GeoJSON is in longitude and latitude, unless it says otherwise or its numbers cannot be."""
    if not content.crs:
        return "EPSG:4326" if (np.abs(shapely.total_bounds(shapes)) <= (180, 90) * 2).all() else mosaic.crs
    try:
        name = content.crs["properties"]["name"]
        return CRS.from_wkt(name) if "[" in name else CRS.from_authority(*_authority(name))
    except (CRSError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"The coordinate system of {path} is not understood. Export it in WGS 84.") from error


def _authority(name: str) -> tuple[str, str]:
    """GDAL would fetch a name that is a web address."""
    authority, *_, code = name.upper().removeprefix("URN:OGC:DEF:CRS:").split(":")
    if authority not in ("EPSG", "OGC", "ESRI") or not code.isalnum():
        raise ValueError(name)
    return authority, code


@contextmanager
def feature_file(path: Path, mosaic: Mosaic) -> Iterator[Callable[[Any, Mapping[str, Any]], None]]:
    """Gives a function that adds a shape with its properties, in the mosaic's coordinates."""
    code = mosaic.crs.to_epsg(confidence_threshold=100)
    name = {None: mosaic.crs.to_wkt(), 4326: "urn:ogc:def:crs:OGC:1.3:CRS84"}.get(code, f"urn:ogc:def:crs:EPSG::{code}")
    head = {"type": "FeatureCollection", "lesionkit_format": FORMAT_VERSION}
    head |= {"crs": {"type": "name", "properties": {"name": name}}, "features": []}
    with path.open("wb") as file:
        start = file.write(msgspec.json.encode(head).removesuffix(b"]}"))

        def add(shape: Any, properties: Mapping[str, Any]) -> None:
            placed = shapely.affinity.affine_transform(shape, mosaic.transform.to_shapely())
            feature = {"type": "Feature", "properties": properties, "geometry": msgspec.Raw(shapely.to_geojson(placed))}
            file.write(b"," * (file.tell() > start) + b"\n" + msgspec.json.encode(feature))

        yield add
        file.write(b"\n]}\n")
