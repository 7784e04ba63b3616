"""A data set's files on disk: which photo a label file belongs to, and which split it is in."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path, PurePath

from natsort import natsorted

from lesionkit.data.finding import SUFFIXES, PhotoLocator, files_under, folded, safe_name
from lesionkit.data.output import is_ours
from lesionkit.data.photos import Photo
from lesionkit.errors import InputError

MAX_FILE_BYTES = 1_000_000_000
# Folders that say what kind of file they hold, and nothing of which photo it is.
LABEL_FOLDERS = re.compile(
    r"(binary|colou?r|png)?(masks?|labels?|annotations?|ann|anns|annot|gt|groundtruth|segmentations?|seg)(dir|class)?"
    r"(png)?|xmls?|jsons?"
)
PHOTO_FOLDERS = re.compile(r"(jpeg|png|original|raw)?(images?|imgs?|photos?|pictures?)(dir)?")
SPLIT = re.compile(r"(?<![a-z])(train|val|test)(ing|id|idation)?(?![a-z])")
NOT_PHOTO_FOLDERS = re.compile(r"segmentation(class|object).*|overlays")


def is_kind(pattern: re.Pattern[str], folder_name: str) -> bool:
    return bool(
        pattern.fullmatch(re.sub(r"[\s_-]|(?<=[\s_-])(train|val|test)(ing|id|idation)?$", "", folder_name.lower()))
    )


def split_of(name: str) -> str | None:
    found = SPLIT.search(name.lower())
    return found[1] if found else None


def bytes_of(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES // 10**9} GB. Export it in parts.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


class Folder:
    """`given` is a label file or a folder of them. From `labels/` or `labels/train`, the set starts above that."""

    def __init__(self, given: Path, photo_folder: Path | None = None) -> None:
        self.given, self.photo_folder = given.absolute(), photo_folder and photo_folder.absolute()
        self.start = self.given if given.is_dir() else self.given.parent
        inner = self.start.parent if split_of(self.start.name) else self.start
        is_part = is_kind(LABEL_FOLDERS, self.start.name) or is_kind(LABEL_FOLDERS, inner.name)
        is_whole = any(_says_kind(path.name) and path.is_dir() for path in self.start.iterdir())
        above = self.start.parent if is_kind(LABEL_FOLDERS, self.start.name) else inner.parent
        self.root = above if is_part and not is_whole else self.start
        self.photo_root = self.photo_folder or self.root
        self._found: dict[tuple[Path, tuple[str, ...]], Path | None] = {}

    @cached_property
    def files(self) -> list[Path]:
        return list(files_under(self.given)) if self.given.is_dir() else [self.given]

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return [path for path in self.files if path.suffix.lower() in suffixes]

    def name_of(self, label_file: Path) -> str:
        return safe_name(label_file.relative_to(self.root).as_posix())

    def split_of(self, label_file: Path) -> str | None:
        return split_of(label_file.parent.relative_to(self.root).as_posix())

    def nearest(self, start: Path, patterns: tuple[str, ...]) -> Path | None:
        """A file that goes with a folder's labels, such as a list of classes: in that folder, or in one above."""
        folders = [folder for folder in (start, *start.parents) if folder.is_relative_to(self.root)]
        for folder in [*folders, *([self.root.parent] if split_of(self.root.name) else [])]:
            if (folder, patterns) not in self._found:
                files = [path for path in sorted(folder.iterdir()) if not path.name.startswith(".")]
                fitting = (path for own in patterns for path in files if fnmatch(path.name.lower(), own))
                self._found[folder, patterns] = next(filter(Path.is_file, fitting), None)
            if path := self._found[folder, patterns]:
                return path
        return None

    def photo_at(self, path: Path) -> Photo:
        return Photo(safe_name(path.relative_to(self.photo_root).as_posix()), path)

    def pair(self, stems: Sequence[Path], not_photos: Collection[Path] = (), suffix: str = "") -> list[Photo | None]:
        """For each label file without its suffix, the photo of that name in the folder that mirrors its own."""
        by_place, by_stem = defaultdict(list), defaultdict(list)
        for path in self.pictures:
            if path not in not_photos:
                for stem in (path.with_suffix(""), path):
                    by_place[_place(stem, self.photo_root)].append(path)
                    by_stem[folded(stem.name)].append(path)
        matches = [by_place[_place(stem, self.root)] for stem in stems]
        by_own_stem = {path.with_suffix(""): path for path in self.with_suffix(suffix)} if suffix else {}
        if not any(matches):  # if some folders did mirror, a name alone could take another plot's photo
            matches = [by_stem[folded(stem.name)] for stem in stems]
        for stem, paths in zip(stems, matches, strict=True):
            if len(paths) > 1 and suffix:  # the name inside the file may tell a.jpg from a.heic
                content = bytes_of(by_own_stem[stem])
                paths[:] = [path for path in paths if path.name.encode(errors="replace") in content] or paths
            if len(paths) > 1:
                raise InputError(f"The labels '{stem}' could be for {paths[0]} or {paths[1]}. Keep one of those.")
        return [self.photo_at(paths[0]) if paths else None for paths in matches]

    def named(self, name: str) -> Photo | None:
        """The photo that a label file names, for one that has no photo of its own name."""
        path = self._locator.locate(safe_name(name), whole=False) if safe_name(name) else None
        return self.photo_at(path) if path and path.suffix.lower() in SUFFIXES else None

    def missing(self, stem: Path, name: str = "") -> Photo:
        """It is unreadable, and says so when it is used."""
        own = stem.with_name(PurePath(safe_name(name)).name or stem.name)
        return Photo(self.name_of(own), self.photo_root / ".missing" / own.name)

    def unlisted(self, listed: Iterable[Photo], not_photos: Collection[Path] = ()) -> list[Photo]:
        """The other photos in the folders that hold these, and in folders beside those, such as a healthy plot's."""
        paths = {photo.source.absolute() for photo in listed if isinstance(photo.source, Path)}
        own = {path.parent for path in paths if path.parent.is_relative_to(self.photo_root) and path.parent.is_dir()}
        parents = {folder.parent for folder in own - {self.photo_root} if _may_be_plot(folder)}
        folders = natsorted(own | {folder for parent in parents for folder in parent.iterdir() if _may_be_plot(folder)})
        beside = (path for folder in folders for path in natsorted(folder.iterdir()) if not path.name.startswith("."))
        others = (path for path in beside if path.suffix.lower() in SUFFIXES and path not in paths)
        return [self.photo_at(path) for path in others if path not in not_photos]

    @cached_property
    def pictures(self) -> list[Path]:
        found = (path for path in files_under(self.photo_root) if path.suffix.lower() in SUFFIXES)
        return [path for path in found if not is_kind(NOT_PHOTO_FOLDERS, path.parent.name)]

    @cached_property
    def _locator(self) -> PhotoLocator:
        return PhotoLocator(self.given, self.photo_root)


def plain_folders(folders: Iterable[str]) -> list[str]:
    """Without those that only say `images` or `labels`."""
    kept = (split_of(name) if _says_kind(name) else name for name in folders)
    return [name for name in kept if name]


def _may_be_plot(path: Path) -> bool:
    is_special = path.name.startswith((".", "__")) or _says_kind(path.name) or split_of(path.name)
    return not is_special and path.is_dir() and not is_ours(path)


def _says_kind(folder_name: str) -> bool:
    return is_kind(LABEL_FOLDERS, folder_name) or is_kind(PHOTO_FOLDERS, folder_name)


def _place(stem: Path, root: Path) -> str:
    return folded("/".join([*plain_folders(stem.parent.relative_to(root).parts), stem.name]))
