"""Keeping the tables, overlays and report in step with the edits."""

import json
import logging
import threading
from contextlib import suppress

from lesionkit.data.output import output_folder
from lesionkit.errors import InputError
from lesionkit.review.desk import Desk

log = logging.getLogger(__name__)

MAX_PROMPT_ROWS = 5000  # up to this many, the tables are written before an edit is answered
QUIET_SECONDS, RETRY_SECONDS = 1, 3


class Publisher:
    """The edits are safe whatever happens here: a later review or run writes the same files from them."""

    def __init__(self, desk: Desk) -> None:
        self._desk, self._turn = desk, threading.Lock()
        self._wanted, self._stopping = threading.Event(), threading.Event()
        self._reported: tuple[str, int] | None = None if desk.results.revision else self._standing()
        self._followed = desk.stamp
        self.problem: str | None = None
        self._thread = threading.Thread(target=self._keep_up, daemon=True)
        self._thread.start()
        self._wanted.set()

    @property
    def is_up_to_date(self) -> bool:
        return self._reported == self._standing()

    def edited(self) -> None:
        if sum(1 + own.lesion_count for own in self._desk.results.measured.values()) <= MAX_PROMPT_ROWS:
            self.publish(with_report=False)
        self._wanted.set()

    def follow(self) -> None:
        """Another process may have measured the photos again."""
        if self._followed != self._desk.stamp:
            self._followed = self._desk.stamp
            self._wanted.set()

    def close(self) -> None:
        self._stopping.set()
        self._wanted.set()
        self._thread.join()
        self.publish()
        if self.problem:
            log.warning(
                "%s Your edits are saved; run `lesionkit review` again to bring the tables up to date.", self.problem
            )

    def publish(self, with_report: bool = True) -> None:
        with self._turn:
            try:
                self._write_tables()
                if with_report and not self.is_up_to_date:
                    self._write_report()
                self.problem = None
            except (InputError, OSError) as error:  # such as a table that is open in Excel
                self.problem = f"The tables could not be written: {error}"

    def _standing(self) -> tuple[str, int]:
        return self._desk.stamp, self._desk.results.revision

    def _keep_up(self) -> None:
        while True:
            self._wanted.wait(RETRY_SECONDS if self.problem else None)
            while self._wanted.is_set():  # until the edits pause
                self._wanted.clear()
                self._stopping.wait(QUIET_SECONDS)
            if self._stopping.is_set():
                return
            self.publish()

    def _write_tables(self) -> None:
        desk, written = self._desk, -1
        with suppress(OSError, ValueError, KeyError):
            written = json.loads((desk.folder / "run.json").read_bytes())["review_revision"]
        desk.refresh()
        if written == desk.results.revision:
            return
        with output_folder(desk.folder, "severity", in_part=True) as folder:
            results = desk.snapshot()
            results.redraw(
                folder, desk.photos_among(name for name, own in results.steps.items() if own.revision > written)
            )
            results.write_tables(folder, results.tabulate(desk.folder))

    def _write_report(self) -> None:
        desk = self._desk
        with output_folder(desk.folder, "severity", in_part=True) as folder:
            results, stamp = desk.snapshot(), desk.stamp
            if not self._reported:  # the stored pictures lack the edits of earlier reviews
                results.redraw(folder, desk.photos_among(results.steps.keys() & results.run.gallery))
            results.write_report(folder, results.tabulate(desk.folder))
        self._reported = stamp, results.revision
