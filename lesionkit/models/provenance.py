"""Which photos a model learned from, so that a score on them can be called what it is."""

from collections.abc import Iterable
from pathlib import Path

from lesionkit.data.photos import Photo

FILE = "training-photos.txt"


def digest(photo: Photo) -> str:
    return photo.digest[:12]


def read_digests(folder: Path) -> set[str]:
    return set((folder / FILE).read_text("ascii").split()) if (folder / FILE).exists() else set()


def write_digests(folder: Path, digests: Iterable[str]) -> None:
    (folder / FILE).write_text("\n".join(sorted(digests)) + "\n", "ascii")
