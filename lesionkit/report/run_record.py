"""run.json, and the closing words of a run over photos."""

import json
import logging
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path

from lesionkit import __version__
from lesionkit.severity.flags import ADVICE, Flag
from lesionkit.severity.rows import Row
from lesionkit.wording import counted, some_of

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
MAX_NAMED = 10


def write_run_record(folder: Path, command: str, **facts: object) -> None:
    finished = datetime.now().astimezone().isoformat(timespec="seconds")
    record = {"format": FORMAT_VERSION, "lesionkit": __version__, "command": command, "finished": finished, **facts}
    (folder / "run.json").write_text(json.dumps(record, indent=2, ensure_ascii=False) + "\n", "utf-8")


def warn_of_left_out(unreadable: Mapping[str, str], skipped: Sequence[str] = ()) -> None:
    for name, problem in list(unreadable.items())[:MAX_NAMED]:
        log.warning("Could not read %s: %s.", name, problem)
    if len(unreadable) > MAX_NAMED:
        log.warning("%d more could not be read; the results name them.", len(unreadable) - MAX_NAMED)
    if skipped:
        log.warning(
            "Passed over %s that lesionkit does not read as photos: %s", counted(len(skipped), "file"), some_of(skipped)
        )


def warn_of_gaps(photo_rows: Sequence[Row]) -> None:
    """The flags that mean a figure is incomplete, and not merely doubtful."""
    for flag in (Flag.COUNT_CUT_OFF, Flag.NOT_OUTLINED, Flag.BOX_LABELS, Flag.MAP):
        if count := sum(flag in str(row.get("flags")) for row in photo_rows):
            log.warning("%s flagged %s: %s", counted(count, "photo is", "photos are"), flag, ADVICE[flag])
