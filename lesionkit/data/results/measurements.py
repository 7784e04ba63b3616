"""Each photo's place, outlines and rows, from which the report can be written again without the model."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from lesionkit.data.output import STATE_FOLDER
from lesionkit.data.photos import Photo
from lesionkit.data.results.database import transaction
from lesionkit.data.results.outlines import unpacked_regions
from lesionkit.errors import InputError
from lesionkit.regions import Regions

FILE = Path(STATE_FOLDER, "measurements.sqlite")
FORMAT_VERSION = 1
SCHEMA = """
CREATE TABLE photos (name TEXT PRIMARY KEY, path BLOB, digest TEXT, record BLOB, outlines BLOB);
CREATE TABLE run (results_path BLOB, record BLOB)
"""


@contextmanager
def recording(
    staging: Path, results: Path, run: Callable[[], bytes]
) -> Iterator[Callable[[Photo, str | None, bytes, bytes], object]]:
    """Gives a function that adds a photo, with its digest, record and its outlines. `run` is asked for at the end."""
    (staging / FILE).parent.mkdir(exist_ok=True)
    with transaction(staging / FILE, FORMAT_VERSION, SCHEMA) as database:

        def add(photo: Photo, digest: str | None, record: bytes, outlines: bytes) -> None:
            path = os.fsencode(os.path.abspath(photo.source)) if isinstance(photo.source, Path) else None
            database.execute("INSERT INTO photos VALUES (?, ?, ?, ?, ?)", (photo.name, path, digest, record, outlines))

        yield add
        database.execute("INSERT INTO run VALUES (?, ?)", (os.fsencode(os.path.abspath(results)), run()))


@dataclass(frozen=True)
class Measurements:
    folder: Path
    photo_folder: Path | None = None  # where the photos are now, if they have moved

    def __post_init__(self) -> None:
        if not (self.folder / FILE).is_file():
            raise InputError(
                f"{self.folder} has no hidden {FILE.as_posix()}, which holds the outlines. Give a folder that "
                "`lesionkit severity` wrote. If it is one, run that command again."
            )

    def records(self) -> tuple[bytes, list[bytes]]:
        """The run's, and each photo's."""
        with transaction(self.folder / FILE, FORMAT_VERSION) as database:
            [run] = database.execute("SELECT record FROM run").fetchone()
            return run, [record for [record] in database.execute("SELECT record FROM photos ORDER BY rowid")]

    def digests(self) -> dict[str, str]:
        """Of the photos that could be read."""
        with transaction(self.folder / FILE, FORMAT_VERSION) as database:
            return dict(database.execute("SELECT name, digest FROM photos WHERE digest IS NOT NULL"))

    def outlines(self, name: str) -> Regions:
        with transaction(self.folder / FILE, FORMAT_VERSION) as database:
            return unpacked_regions(
                database.execute("SELECT outlines FROM photos WHERE name = ?", [name]).fetchone()[0]
            )

    def photos(self) -> dict[str, Photo]:
        with transaction(self.folder / FILE, FORMAT_VERSION) as database:
            [home] = database.execute("SELECT results_path FROM run").fetchone()
            paths = database.execute("SELECT name, path FROM photos ORDER BY rowid").fetchall()
        return {
            name: Photo(name, self._located(name, os.fsdecode(path or b""), os.fsdecode(home))) for name, path in paths
        }

    def _located(self, name: str, path: str, home: str) -> Path:
        """Where it was; or where it would be, had it moved along with the results."""
        if self.photo_folder or not path:
            return (self.photo_folder or self.folder / "photos") / name
        with suppress(ValueError):  # on another drive
            if not os.path.isfile(path):
                return Path(os.path.abspath(self.folder / os.path.relpath(path, home)))
        return Path(path)


def refuse_if_changed(photo: Photo, digest: str) -> None:
    if not photo.exists:
        raise InputError(f"{photo.name} is no longer where it was measured. Give the photos' folder as --photos.")
    if photo.digest != digest:
        raise InputError(f"{photo.name} has changed since it was measured. Run `lesionkit severity` again.")
