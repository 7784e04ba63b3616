"""What a person said of each photo in review. Every step is kept, so that it can be undone."""

import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from lesionkit.data.results.database import transaction
from lesionkit.errors import InputError

FILE = "review.sqlite"
FORMAT_VERSION = 1
SCHEMA = """
CREATE TABLE steps (revision INTEGER PRIMARY KEY, photo TEXT NOT NULL, undoes_to INTEGER, edit BLOB);
CREATE INDEX by_photo ON steps (photo, revision)
"""
LATEST = "SELECT max(revision), photo, undoes_to, edit FROM steps"

ACCEPTED, CORRECTED, RATED, EXCLUDED = "accepted", "corrected", "rated", "excluded"

Coordinate = Annotated[float, msgspec.Meta(ge=-1e6, le=1e6)]
Points = Annotated[list[tuple[Coordinate, Coordinate]], msgspec.Meta(min_length=1)]  # on the full-size photo


class Stroke(msgspec.Struct, frozen=True):
    """`paint` and `erase` cover a line of this radius, or with none, a polygon. The others take what is at a point."""

    tool: Literal["paint", "erase", "remove", "reclass"]
    class_name: Annotated[str, msgspec.Meta(pattern=r"^\S(.*\S)?$", max_length=100)]
    points: Points
    radius_px: Annotated[float, msgspec.Meta(ge=0, le=5000)] = 0


class ExcludedLeaf(msgspec.Struct, frozen=True):
    point: tuple[float, float]  # deep inside it, as shares of the photo's sides
    reason: str


class Edit(msgspec.Struct, frozen=True):
    digest: str  # of the photo that the person saw
    outlines: bytes | None = None  # as they approved them, whatever a later model draws
    is_corrected: bool = False
    rating_pct: float | None = None
    exclusion: str | None = None  # the reason
    excluded_leaves: tuple[ExcludedLeaf, ...] = ()
    # These are played again when the threshold moves.
    threshold: float | None = None
    strokes: tuple[Stroke, ...] = ()

    @property
    def verdict(self) -> str:
        if self.exclusion is not None:
            return EXCLUDED
        if self.rating_pct is not None:
            return RATED
        return CORRECTED if self.is_corrected or self.excluded_leaves else ACCEPTED


@dataclass(frozen=True)
class Step:
    revision: int = 0
    undoes_to: int | None = None  # 0 is the unreviewed photo
    edit: Edit | None = None


class ConflictError(InputError):
    pass


class EditLog:
    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE

    def latest(self, after: int = 0) -> dict[str, Step]:
        """By photo, for those whose last step is after that revision."""
        if not self._path.is_file() or not self._path.stat().st_size:
            return {}
        with transaction(self._path, FORMAT_VERSION) as database:
            rows = database.execute(f"{LATEST} WHERE revision > ? GROUP BY photo", [after]).fetchall()
        return {photo: Step(revision, back, _decoded(edit)) for revision, photo, back, edit in rows}

    def add(self, photo: str, seen: int, undoes_to: int, edit: Edit | None) -> None:
        """`seen` is the last revision under this name that the caller knows of."""
        with transaction(self._path, FORMAT_VERSION, SCHEMA) as database:
            _append(database, photo, seen, undoes_to, edit and msgspec.msgpack.encode(edit))

    def undo(self, photo: str, seen: int, step: Step) -> None:
        if step.undoes_to is not None:
            with transaction(self._path, FORMAT_VERSION, SCHEMA) as database:
                earlier = database.execute("SELECT undoes_to, edit FROM steps WHERE revision = ?", [step.undoes_to])
                _append(database, photo, seen, *earlier.fetchone() or (None, None))


def _append(database: sqlite3.Connection, photo: str, seen: int, undoes_to: int | None, edit: object) -> None:
    if (database.execute(f"{LATEST} WHERE photo = ?", [photo]).fetchone()[0] or 0) != seen:
        raise ConflictError("This photo was changed in another tab. It now shows that change; make yours again.")
    database.execute("INSERT INTO steps (photo, undoes_to, edit) VALUES (?, ?, ?)", (photo, undoes_to, edit))


def _decoded(content: bytes | None) -> Edit | None:
    return None if content is None else msgspec.msgpack.decode(content, type=Edit)


def matched(steps: Mapping[str, Step], digests: Mapping[str, str]) -> tuple[dict[str, Step], list[str]]:
    """The steps that hold for the photos with these digests, by name; and the edited photos that are not among them.

    An edit follows a photo that was renamed, and never passes to another picture under the old name.
    """
    held = {
        name: own
        for name, own in steps.items()
        if name in digests and (not own.edit or own.edit.digest == digests[name])
    }
    strays = sorted(((own.revision, name, own.edit) for name, own in steps.items() if name not in held and own.edit))
    by_digest = {edit.digest: (revision, edit) for revision, _, edit in strays}
    for name, digest in digests.items():
        if name not in held and digest in by_digest:
            held[name] = Step(by_digest[digest][0], None, by_digest[digest][1])
    present = set(digests.values())
    return held, [name for _, name, edit in strays if edit.digest not in present]


def last_revision(steps: Mapping[str, Step]) -> int:
    return max((own.revision for own in steps.values()), default=0)
