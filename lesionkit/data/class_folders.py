"""Photos that are labelled by the folder they are in."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from lesionkit.data.finding import SUFFIXES, PathLike, files_under, find_photos, folded, safe_name
from lesionkit.data.labels.folder import SPLIT, split_of
from lesionkit.data.photos import Photo
from lesionkit.errors import InputError
from lesionkit.wording import counted, some_of

log = logging.getLogger(__name__)

SPLIT_FOLDER = re.compile(rf"{SPLIT.pattern}[\s_-]*(set|data|dataset|images?|photos)?")
LAYOUT = "A classifier takes a folder with one folder of photos for each class, such as healthy/ and rust/."


@dataclass(frozen=True)
class ClassCase:
    photo: Photo
    label: str
    split: str | None = None


def class_key(name: str) -> str:
    """`Bean rust` and `bean_rust` are one class."""
    return re.sub(r"[\s_-]+", " ", folded(name))


def read_class_folders(data: PathLike, known: Sequence[str] = ()) -> list[ClassCase]:
    """A class is the outermost folder that tells photos apart and is not a split. `known` classes keep their spelling.

    A folder of nothing but photos is itself a class.
    """
    root = Path(os.path.abspath(data))
    if not root.is_dir():
        raise InputError(f"{data} {'is not a folder' if root.exists() else 'does not exist'}. {LAYOUT}")
    found = find_photos(root)
    if found.skipped:
        log.info("Passed over %s: %s.", counted(len(found.skipped), "other file"), some_of(found.skipped))
    spelling = {class_key(name): name for name in known}
    splits, folders = zip(*(_parted(photo.name) for photo in found.photos), strict=True)
    if len(set(splits) - {None}) < 2:
        splits = (None,) * len(splits)
    folders = _from_the_class_on(safe_name(root.name), folders, spelling)
    if loose := [photo.name for photo, own in zip(found.photos, folders, strict=True) if not own]:
        log.warning(
            "%s in no class folder, and left out: %s.", counted(len(loose), "photo is", "photos are"), some_of(loose)
        )
    if not known:
        _warn_of_inner_classes(root, folders)
    return [
        ClassCase(photo, spelling.setdefault(class_key(own[0]), own[0].strip()), split)
        for photo, own, split in zip(found.photos, folders, splits, strict=True)
        if own
    ]


@contextmanager
def hinting_at_classes(data: PathLike, remedy: str) -> Iterator[None]:
    """For reading labels. Where that fails on what may be class folders, the refusal says how to use those."""
    try:
        yield
    except InputError as error:
        files = list(files_under(Path(data))) if Path(data).is_dir() else []
        are_photos = sum(path.suffix.lower() in SUFFIXES for path in files) > 0.9 * len(files)
        if are_photos and len({path.parent for path in files}) > 1:
            raise InputError(f"{error} If each folder is a class, {remedy}.") from error
        raise


def _parted(photo_name: str) -> tuple[str | None, tuple[str, ...]]:
    """The photo's split, and its other folders."""
    folders = photo_name.split("/")[:-1]
    splits = [name for name in folders if SPLIT_FOLDER.fullmatch(folded(name))]
    return split_of(splits[-1]) if splits else None, tuple(name for name in folders if name not in splits)


def _from_the_class_on(
    root_name: str, folders: Sequence[tuple[str, ...]], known: dict[str, str]
) -> tuple[tuple[str, ...], ...]:
    """Without the folders that wrap them all, as an unpacked archive has."""
    holds_known = any(class_key(name) in known for own in folders for name in own)
    if not any(folders) or (class_key(root_name) in known and not holds_known):
        return ((root_name,),) * len(folders)
    while len(outer := {class_key(own[0]) for own in folders if own}) == 1 and not outer & known.keys():
        if not any(own[1:] for own in folders):
            break
        folders = [own[1:] for own in folders]
    if holds_known:  # such as site/class/, where the classes are those of a model
        starts = (next((n for n, name in enumerate(own) if class_key(name) in known), 0) for own in folders)
        folders = [own[start:] for own, start in zip(folders, starts, strict=True)]
    return tuple(folders)


def _warn_of_inner_classes(root: Path, folders: Sequence[tuple[str, ...]]) -> None:
    pairs = {(class_key(own[0]), class_key(own[1])) for own in folders if own[1:]}
    recurring = sorted(name for name, count in Counter(inner for _, inner in pairs).items() if count > 1)
    if recurring:
        log.warning(
            "The outer folders of %s are taken as the classes, though %s recurs inside them. "
            "If the inner folders are the classes, give each outer folder as DATA.",
            root.name,
            some_of(recurring),
        )
