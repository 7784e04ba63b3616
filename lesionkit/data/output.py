"""Output folders. Results are built aside and then moved in, and only files that we wrote are ever replaced."""

import errno
import logging
import os
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from lesionkit.errors import InputError

log = logging.getLogger(__name__)

MAX_NAME_BYTES = 255
STATE_FOLDER = ".lesionkit"  # marks a folder as ours, and holds the list of our files and unfinished work
UNFINISHED_FOLDER = "unfinished"  # within that
FORMAT_VERSION = 1
NO_ROOM = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}
_DESKTOP_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


class _Record(msgspec.Struct):
    format: int
    command: str
    files: dict[str, list[int]]


@contextmanager
def output_folder(folder: Path, command: str, inputs: Iterable[Path] = (), in_part: bool = False) -> Iterator[Path]:
    """Give an empty folder to write in. Its files replace the last run's in `folder` if the block succeeds.

    `in_part` keeps those of the last run's that are not written anew.
    """
    state = folder / STATE_FOLDER
    _refuse_if_foreign(folder, inputs)
    state.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(state / "lock", timeout=0).acquire()
    except Timeout as error:
        raise InputError(f"Another run is writing to {folder}. Wait for it, or choose another folder.") from error
    try:
        with lock:
            owned = _owned_files(folder, command)
            staging = state / "staging"
            shutil.rmtree(staging, ignore_errors=True)
            staging.mkdir()
            try:
                yield staging
                _move_in(staging, folder, command, owned, in_part)
                if not in_part:
                    shutil.rmtree(state / UNFINISHED_FOLDER, ignore_errors=True)
            except OSError as error:
                if error.errno not in NO_ROOM:
                    raise
                advice = "Free some space and run the same command again: finished work is kept."
                raise InputError(f"There is no room for the results in {folder}. {advice}") from error
            finally:
                shutil.rmtree(staging, ignore_errors=True)
    finally:
        if {path.name for path in state.iterdir()} <= {"lock"}:  # a first run that came to nothing leaves no mark
            shutil.rmtree(state)


def is_ours(folder: Path) -> bool:
    """A copy of our results may have lost its hidden folder."""
    return (folder / STATE_FOLDER).exists() or ((folder / "run.json").exists() and (folder / "overlays").is_dir())


def photo_path(folder: Path, photo_name: str, suffix: str) -> Path:
    """Where a file that is named after a photo goes. Its folder is made."""
    path = named_after(folder, photo_name, suffix)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def named_after(folder: Path, photo_name: str, suffix: str) -> Path:
    path = folder / f"{photo_name}{suffix}"
    if len(path.name.encode()) > MAX_NAME_BYTES:
        path = path.with_name(f"{path.name[:50]}-{zlib.crc32(path.name.encode()):08x}{suffix}")
    return path


def _refuse_if_foreign(folder: Path, inputs: Iterable[Path]) -> None:
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a new or empty folder for the output.")
    if not (folder / STATE_FOLDER).is_dir() and {path.name for path in folder.iterdir()} - _DESKTOP_LITTER:
        raise InputError(f"{folder} holds files that lesionkit did not write. Give a new or empty folder.")
    resolved = folder.resolve()
    for path in inputs:
        if path.resolve().is_relative_to(resolved):
            raise InputError(f"The input {path} lies inside the output folder. Give another output folder.")


def _owned_files(folder: Path, command: str) -> dict[str, list[int]]:
    """Our files that are still there, each with the checksums that it may have if nobody has edited it."""
    path = folder / STATE_FOLDER / "files.json"
    if not path.exists():
        return {}
    try:
        record = msgspec.json.decode(path.read_bytes(), type=_Record)
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is damaged, so our files cannot be told from yours. Give another folder.") from error
    if record.command != command:
        raise InputError(f"{folder} holds the results of `lesionkit {record.command}`. Give another folder.")
    return {name: record.files[name] for name in _files_in(folder) if name in record.files}


def _files_in(folder: Path) -> list[str]:
    start = len(os.path.join(folder, ""))  # pathlib takes ten times as long over thousands of overlays
    return sorted(
        os.path.join(root, name)[start:].replace(os.sep, "/") for root, _, names in os.walk(folder) for name in names
    )


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _move_in(staging: Path, folder: Path, command: str, owned: dict[str, list[int]], in_part: bool) -> None:
    fresh = {name: [_checksum(staging / name)] for name in _files_in(staging)}
    kept = {name: owned.pop(name) for name in owned.keys() - fresh.keys()} if in_part else {}
    for name in {*owned, *fresh}:
        if (folder / name).exists() and _checksum(folder / name) not in owned.get(name, ()):
            _set_aside(folder / name)
    # Recorded first, so that a kill from here on leaves no file unaccounted for.
    _record(folder, command, kept | {name: owned.get(name, []) + fresh.get(name, []) for name in {*owned, *fresh}})
    for name in owned.keys() - fresh.keys():
        (folder / name).unlink(missing_ok=True)
        with suppress(OSError):
            (folder / name).parent.rmdir()
    for name in fresh:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (staging / name).replace(folder / name)
    _record(folder, command, kept | fresh)


def _set_aside(path: Path) -> None:
    names = (path.with_stem(f"{path.stem} (edited {number})") for number in count(1))
    kept = path.rename(next(name for name in names if not name.exists()))
    log.warning("%s was not as lesionkit left it, so it is kept as %s.", path, kept.name)


def _record(folder: Path, command: str, files: dict[str, list[int]]) -> None:
    draft = folder / STATE_FOLDER / "files.draft"
    draft.write_bytes(msgspec.json.encode(_Record(FORMAT_VERSION, command, files)))
    draft.replace(draft.with_suffix(".json"))
