"""Finding photos on disk, and naming them."""

import logging
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count, dropwhile
from pathlib import Path, PurePosixPath

import numpy as np
from natsort import natsorted

from lesionkit.data.output import is_ours
from lesionkit.data.photos import Photo
from lesionkit.errors import InputError
from lesionkit.regions import Pixels

log = logging.getLogger(__name__)

SUFFIXES = {".jpg", ".jpeg", ".jfif", ".mpo", ".png", ".webp", ".tif", ".tiff", ".bmp", ".avif", ".heic", ".heif"}

PathLike = str | os.PathLike[str]
Photos = PathLike | Pixels | Sequence[PathLike | Pixels] | Mapping[str, Pixels]


@dataclass
class Found:
    photos: list[Photo] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # files that are not photos

    @property
    def paths(self) -> list[Path]:
        return [photo.source for photo in self.photos if isinstance(photo.source, Path)]


def find_photos(given: Photos) -> Found:
    """Gather files, folders (searched in depth) and arrays. Each photo comes once, under a name of its own."""
    if isinstance(given, Mapping) and given:
        return Found([Photo(safe_name(name), pixels) for name, pixels in given.items()])
    found = Found()
    on_disk: dict[Path, Photo] = {}
    for number, item in enumerate(
        given if isinstance(given, Iterable) and not isinstance(given, str | np.ndarray) else [given], 1
    ):
        if not isinstance(item, str | os.PathLike):
            found.photos.append(Photo(f"array-{number}", item))
            continue
        root = Path(os.path.abspath(item))
        if not root.exists():
            raise InputError(f"{item} does not exist. Give a photo, or a folder of photos.")
        for path in files_under(root) if root.is_dir() else [root]:
            name = safe_name(path.relative_to(root).as_posix() if path != root else path.name)
            if path == root or path.suffix.lower() in SUFFIXES:
                on_disk.setdefault(path, Photo(name, path))
            else:
                found.skipped.append(name)
    if len({photo.name for photo in on_disk.values()}) < len(on_disk):
        shared = os.path.commonpath(list(on_disk))
        on_disk = {path: Photo(safe_name(path.relative_to(shared).as_posix()), path) for path in on_disk}
    found.photos += on_disk.values()
    if not found.photos:
        raise InputError("No photos were found. lesionkit reads JPEG, PNG, WebP, TIFF, BMP, AVIF and HEIC.")
    return found


def one_or_more(given: PathLike | Sequence[PathLike]) -> Sequence[PathLike]:
    return [given] if isinstance(given, str | os.PathLike) else given


def short_names(paths: Sequence[Path], depth: int) -> list[str]:
    """Enough of each path to tell the files apart, and no more of the user's disk than that."""
    parts = [path.absolute().parts for path in paths]
    depth = next(n for n in count(depth) if len({own[-n:] for own in parts}) == len(set(parts)))
    return ["/".join(own[-depth:]) for own in parts]


def files_under(root: Path) -> Iterator[Path]:
    """Every file but hidden ones and our own results. Linked folders are followed, once."""
    visited = {root.resolve()}

    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot look inside {error.filename}: {error.strerror}.")

    for folder, subfolders, names in os.walk(root, onerror=refuse, followlinks=True):
        candidates, subfolders[:] = natsorted(subfolders), []
        for name in candidates:
            real = Path(folder, name).resolve()
            if not (name.startswith(".") or name == "__MACOSX" or real in visited or is_ours(real)):
                visited.add(real)
                subfolders.append(name)
        yield from (Path(folder, name) for name in natsorted(names) if not name.startswith("."))


def safe_name(name: str) -> str:
    """A name that is valid UTF-8 and cannot lead out of a folder when it is joined to one."""
    text = name.encode(errors="backslashreplace").decode().replace("\\udc", "%").replace("\\", "/")
    text = text.replace("\0", "")
    parts = [part for part in PurePosixPath(text).parts if part.strip("/") not in ("", "..")]
    return "/".join(dropwhile(lambda part: re.match(r"[A-Za-z]:|.*:$", part) and part != parts[-1], parts))


class PhotoLocator:
    """Finds the photos that a label file or table names, beside that file or under a given folder."""

    def __init__(self, listing: Path, photo_folder: Path | None) -> None:
        self._listing = listing
        self._root = photo_folder or listing.absolute().parent

    def locate_all(self, names: list[str], may_all_be_missing: bool = False) -> list[Photo]:
        """A photo that is missing comes back all the same, and is unreadable."""
        safe_names = [safe_name(name) for name in names]
        paths = [self.locate(name, whole=True) for name in safe_names]
        if not any(paths):
            # A tool's upload paths, or a moved set. If some paths were right, this could take another plot's photo.
            paths = [self.locate(name, whole=False) for name in safe_names]
        for name in [name for name, path in zip(safe_names, paths, strict=True) if not path and not name.isascii()][:1]:
            log.warning("'%s' was not found. If its letters look wrong, save %s as UTF-8.", name, self._listing)
        if not any(paths) and not may_all_be_missing:
            raise InputError(f"No photo named in {self._listing} is under {self._root}. Give their folder as --photos.")
        for path, times in Counter(filter(None, paths)).most_common(1):
            if times > 1:
                raise InputError(f"{self._listing} lists {path} {times} times. Keep one entry for each photo.")
        return [Photo(name, path or self._root / name) for name, path in zip(safe_names, paths, strict=True)]

    def locate(self, name: str, whole: bool) -> Path | None:
        """The file whose path ends in the whole of the name or, failing that if allowed, in most of it."""
        if os.path.isfile(self._root / name):
            return self._root / name
        *folders, file_name = folded(name).split("/")
        matches = self._by_file_name.get(file_name, [])
        if not matches and not whole:  # Label Studio puts a hash before each upload's name
            matches = self._by_file_name.get(re.sub(r"^[0-9a-f]{8}-", "", file_name), [])
        for depth in range(1, len(folders) + 1):
            ending = "/" + "/".join(folders[-depth:])
            closer = [path for path in matches if folded(path.parent.as_posix()).endswith(ending)]
            matches = closer if closer or whole else matches
        if len(matches) > 1:
            raise InputError(f"'{name}' in {self._listing} could be {matches[0]} or {matches[1]}. Give its full path.")
        return matches[0] if matches else None

    @cached_property
    def _by_file_name(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for path in files_under(self._root):
            if path.suffix.lower() in SUFFIXES:
                index[folded(path.name)].append(path)
                if Path(path.stem).suffix.lower() not in SUFFIXES:  # not a mask or overlay named after a photo
                    index[folded(path.stem)].append(path)
        return index


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().strip()
