"""Keeping each photo's finished work, so that a run that was killed carries on where it stopped."""

import hashlib
import logging
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from lesionkit import __version__
from lesionkit.data.cluster import on_cluster
from lesionkit.data.output import UNFINISHED_FOLDER
from lesionkit.data.photos import Photo
from lesionkit.errors import UnreadablePhotoError
from lesionkit.parallel import each
from lesionkit.wording import counted

log = logging.getLogger(__name__)

Outcome = TypeVar("Outcome")


def each_photo(
    work: Callable[[Photo, Path | None], Outcome],
    kind: type[Outcome],
    photos: Sequence[Photo],
    settings: Callable[[Photo], object],
    staging: Path | None,
    label: str,
    ray: str | None = None,
) -> Iterator[Outcome]:
    """`work` writes a photo's files into the folder that it is given, and they end up in `staging`.

    Kept work is used only for the same version, the same photo's name and bytes, and the same `settings`.
    `ray` is the address of a cluster to do the work on.
    """
    reused = []

    def once(photo: Photo) -> Outcome:
        if not staging:
            return work(photo, None)
        try:
            fingerprint = hashlib.sha256(photo.digest.encode())
        except UnreadablePhotoError:
            return work(photo, staging)
        fingerprint.update(msgspec.json.encode([__version__, photo.name, settings(photo)], enc_hook=_plain))
        files = staging.with_name(UNFINISHED_FOLDER) / fingerprint.hexdigest()[:24]
        record = files.with_suffix(".json")  # written last; one that was cut short does not decode
        outcome = None
        with suppress(OSError, msgspec.DecodeError):
            outcome = msgspec.json.decode(record.read_bytes(), type=kind)
            reused.append(photo.name)
        if outcome is None:
            files.mkdir(parents=True, exist_ok=True)
            outcome = work(photo, files)
            if any(files.iterdir()):  # or else it could not be read, perhaps only this once
                record.write_bytes(msgspec.json.encode(outcome))
        for path in (path for path in files.rglob("*") if path.is_file()):
            target = staging / path.relative_to(files)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, target)
        return outcome

    with on_cluster(work, ray) if ray else nullcontext((work, None)) as (work, threads):
        yield from each(once, photos, label, threads)
    if reused:
        log.info("Carried on from an unfinished run, which had done %s.", counted(len(reused), "photo"))


def _plain(array: object) -> object:
    return array.tolist()  # type: ignore[attr-defined]
