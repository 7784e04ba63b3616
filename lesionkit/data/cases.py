"""Photos with their truth, which is either masks or a rated severity. Training and evaluation both start here."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from lesionkit.data import tables
from lesionkit.data.coco import LabelledPhoto, read_coco
from lesionkit.data.finding import PathLike, PhotoLocator
from lesionkit.data.photos import Photo
from lesionkit.data.whole_leaves import lesions_lie_beside, whole_leaves
from lesionkit.errors import InputError, UnreadablePhotoError
from lesionkit.regions import Regions
from lesionkit.roles import LEAF, Roles

log = logging.getLogger(__name__)

NOT_RATED = {"", "na", "n/a", "nan", "#n/a", "null", "-", "."}


@dataclass(frozen=True)
class MaskedCase:
    photo: Photo
    roles: Roles  # in the file's names
    labels: LabelledPhoto
    lesions_beside_leaves: bool
    only_boxes: bool = False  # some label in the file lacks a mask, so `regions` may refuse

    def boxes(self, with_others: bool = False) -> Regions:
        """The lesions' boxes, whether or not they have masks."""
        names, regions = self.roles.non_leaf if with_others else self.roles.lesion or (), self.labels.regions()
        return Regions(regions.size, names, tuple(replace(region, mask=None) for region in regions.of(names)))

    def regions(self, with_others: bool = False) -> Regions:
        """The masks, with every leaf class called `leaf` and every leaf whole."""
        roles = self.roles
        names = roles.non_leaf if with_others else roles.lesion or ()
        regions = self.labels.regions(needing_masks=(*roles.leaf, *names))
        leaves = whole_leaves(regions, roles, self.lesions_beside_leaves)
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
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f"Save {path} as XLSX or CSV.")
    file = read_coco(path, folder)
    roles = Roles.assign(file.class_names, leaf_classes, lesion_classes)
    only_boxes = not file.boxed_classes.isdisjoint((*roles.leaf, *(roles.lesion or roles.non_leaf)))
    beside = bool(roles.leaf and roles.lesion and not only_boxes) and lesions_lie_beside(
        _readable(file.photos, roles), roles
    )
    if beside:
        log.warning(
            "In %s the lesions lie beside the leaf, not on it, so each leaf is taken to include those it touches.", path
        )
    return [MaskedCase(entry.photo, roles, entry, beside, only_boxes) for entry in file.photos]


def _readable(entries: list[LabelledPhoto], roles: Roles) -> Iterator[Regions]:
    for entry in entries:
        with suppress(UnreadablePhotoError):
            yield entry.regions(needing_masks=(*roles.leaf, *(roles.lesion or ())))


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
