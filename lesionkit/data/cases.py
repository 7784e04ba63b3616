"""Photos with their truth, which is either masks or a rated severity. Training and evaluation both start here."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from lesionkit.data import tables
from lesionkit.data.coco import LabelledPhoto, read_coco
from lesionkit.data.finding import PathLike, PhotoLocator
from lesionkit.data.photos import Photo
from lesionkit.errors import InputError
from lesionkit.geometry import connected_regions
from lesionkit.regions import Box, Region, Regions, union
from lesionkit.roles import LEAF, Roles

log = logging.getLogger(__name__)

NOT_RATED = {"", "na", "n/a", "nan", "#n/a", "null", "-", "."}


@dataclass(frozen=True)
class MaskedCase:
    photo: Photo
    roles: Roles  # in the file's names
    labels: LabelledPhoto

    def regions(self, with_others: bool = False) -> Regions:
        """The masks, with every leaf class called `leaf` and every leaf whole."""
        roles = self.roles
        names = roles.non_leaf if with_others else roles.lesion or ()
        regions = self.labels.masks((*roles.leaf, *names))
        leaves = [replace(leaf, class_name=LEAF) for leaf in regions.of(roles.leaf)]
        leaves = _whole(leaves, regions.of(roles.lesion or ()))
        return Regions(regions.size, (LEAF, *names) if roles.leaf else names, (*leaves, *regions.of(names)))


@dataclass(frozen=True)
class RatedCase:
    photo: Photo
    severity_pct: float


Case = MaskedCase | RatedCase


def read_cases(
    data: PathLike,
    photo_folder: PathLike | None = None,
    leaf_classes: Sequence[str] = (),
    lesion_classes: Sequence[str] = (),
) -> list[Case]:
    """Read a label file or a ratings table."""
    path, folder = Path(data), Path(photo_folder) if photo_folder else None
    if path.suffix.lower() in tables.SUFFIXES:
        return list(_read_ratings(path, folder))
    file = read_coco(path, folder)
    roles = Roles.assign(file.class_names, leaf_classes, lesion_classes)
    return [MaskedCase(entry.photo, roles, entry) for entry in file.photos]


def _read_ratings(path: Path, photo_folder: Path | None) -> list[RatedCase]:
    names, ratings = [], []
    for line, row in tables.read_table(path, ("photo", "severity_pct")).items():
        text = row["severity_pct"]
        if text.casefold() in NOT_RATED or not row["photo"]:
            log.warning("Line %d of %s lacks a photo or a rating, and is left out.", line, path)
            continue
        try:
            rating = float(text.removesuffix("%").replace(",", ".").replace("_", "?"))
        except ValueError:
            rating = -1
        if not 0 <= rating <= 100:
            raise InputError(f"Line {line} of {path} gives severity_pct as '{text}'. Give a number from 0 to 100.")
        names.append(row["photo"].removeprefix("'"))
        ratings.append(rating)
    if not ratings:
        raise InputError(f"{path} has no rated photos.")
    return list(map(RatedCase, PhotoLocator(path, photo_folder).locate_all(names), ratings))


def _whole(leaves: list[Region], lesions: list[Region]) -> list[Region]:
    """Some tools give each pixel one class, so that 'leaf' is only the healthy part. Put the lesions back in.

    Labels are taken to be of that kind when the lesions in a photo lie beside its leaves and hardly at all on them.
    """
    touching = [lesion for lesion in lesions if any(_grown(lesion).overlap_px(leaf) for leaf in leaves)]
    on_leaf_px = sum(lesion.overlap_px(leaf) for lesion in touching for leaf in leaves)
    if not touching or on_leaf_px > 0.05 * sum(lesion.area_px for lesion in touching):
        return leaves
    box = Box.around(region.box for region in [*leaves, *lesions])
    parts = connected_regions(LEAF, union([*leaves, *lesions], box))
    joined = [replace(part, box=Box(box.x + part.box.x, box.y + part.box.y, *part.box.size)) for part in parts]
    return [part for part in joined if any(part.overlap_px(leaf) for leaf in leaves)]


def _grown(region: Region) -> Region:
    mask = cv2.dilate(np.pad(region.pixels, 1).view(np.uint8), np.ones((3, 3), np.uint8))
    return Region(region.class_name, region.box.grown(1), mask.view(bool))
