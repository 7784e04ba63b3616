"""Which photos a model learned from, so that a score on them can be called what it is."""

from collections.abc import Iterable
from pathlib import Path

from lesionkit.data.photos import Photo
from lesionkit.models.card import SHIPPED_FOLDER

FILE = "training-photos.txt"


def digest(photo: Photo) -> str:
    return photo.digest[:12]


def read_digests(folder: Path) -> set[str]:
    return set((folder / FILE).read_text("ascii").split()) if (folder / FILE).exists() else set()


def write_digests(folder: Path, digests: Iterable[str]) -> None:
    (folder / FILE).write_text("\n".join(sorted(digests)) + "\n", "ascii")


def is_known_to_shipped(photos: Iterable[Photo]) -> bool:
    """Whether the shipped model learned from any of these, which then cannot score a model that leans on it."""
    return not read_digests(SHIPPED_FOLDER).isdisjoint(map(digest, photos))
