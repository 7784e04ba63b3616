"""Output folders. Results are built aside and then moved in, and only files that we wrote are ever replaced."""

import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from lesionkit.errors import InputError

STATE_FOLDER = ".lesionkit"  # marks a folder as ours, and holds the list of our files and unfinished work
FORMAT_VERSION = 1
_DESKTOP_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


@contextmanager
def output_folder(folder: Path, command: str, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Give an empty folder to write in. Its files replace the last run's in `folder` if the block succeeds."""
    state = folder / STATE_FOLDER
    _refuse_if_foreign(folder, inputs)
    state.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(state / "lock", timeout=0).acquire()
    except Timeout as error:
        raise InputError(f"Another run is writing to {folder}. Wait for it, or choose another folder.") from error
    with lock:
        owned = _owned_files(folder, command)
        staging = state / "staging"
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        try:
            yield staging
            _move_in(staging, folder, command, owned)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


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


def _owned_files(folder: Path, command: str) -> set[str]:
    path = folder / STATE_FOLDER / "files.json"
    if not path.exists():
        return set()
    record = json.loads(path.read_text("utf-8"))
    if record["command"] != command:
        raise InputError(f"{folder} holds the results of `lesionkit {record['command']}`. Give another folder.")
    return set(record["files"]) & _files_in(folder)


def _files_in(folder: Path) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def _move_in(staging: Path, folder: Path, command: str, owned: set[str]) -> None:
    fresh = _files_in(staging)
    for name in fresh - owned:
        if (folder / name).exists():
            raise InputError(f"{folder / name} was not written by lesionkit. Move it, or give another folder.")
    _record(folder, command, owned | fresh)  # first, so that a kill from here on leaves no file unaccounted for
    for name in owned - fresh:
        (folder / name).unlink(missing_ok=True)
        with suppress(OSError):
            (folder / name).parent.rmdir()
    for name in fresh:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (staging / name).replace(folder / name)
    _record(folder, command, fresh)


def _record(folder: Path, command: str, files: set[str]) -> None:
    draft = folder / STATE_FOLDER / "files.draft"
    draft.write_text(json.dumps({"format": FORMAT_VERSION, "command": command, "files": sorted(files)}), "utf-8")
    draft.replace(draft.with_suffix(".json"))
