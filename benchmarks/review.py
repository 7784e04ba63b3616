"""Time the review page in Chromium, on a run of 10,000 phone photos. Run it on an idle machine.

usage: python benchmarks/review.py PHONE_PHOTOS

Those photos are measured, and their records are then repeated under other names to make up the number.
"""

import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import msgspec
from playwright.sync_api import sync_playwright

import lesionkit
from lesionkit.data.results import measurements

PHOTO_COUNT, PRESSES = 10_000, 25
# From the key to the frame after the one in which the panel has changed. The picture is decoded before that.
TIMED_KEY = """([key, id]) => new Promise((done) => {
  const start = performance.now(), painted = () => setTimeout(() => done(performance.now() - start));
  new MutationObserver(() => requestAnimationFrame(painted)).observe(document.getElementById(id), { childList: true });
  for (const type of ["keydown", "keyup"]) document.body.dispatchEvent(new KeyboardEvent(type, { key, bubbles: true }));
})"""


def repeat_records(results: Path) -> None:
    with closing(sqlite3.connect(results / measurements.FILE)) as database, database:
        rows = database.execute("SELECT * FROM photos").fetchall()
        for number in range(len(rows), PHOTO_COUNT):
            name, path, digest, packed, outlines = rows[number % len(rows)]
            name, record = f"plot-{number // len(rows)}/{name}", msgspec.msgpack.decode(packed)
            for row in (record["row"], record["clues"], *record["leaves"]):
                row["photo"] = name
            copy = name, path, digest, msgspec.msgpack.encode(record), outlines
            database.execute("INSERT INTO photos VALUES (?, ?, ?, ?, ?)", copy)


def main(photos: str, results: Path) -> None:
    lesionkit.measure_severity(photos, results)
    repeat_records(results)
    start, command = time.perf_counter(), [sys.executable, "-m", "lesionkit", "review", results, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(server.stdout.readline().split()[-1])
        page.wait_for_selector("#severity:has-text('%')")
        print(
            f"| From the command to the first photo, with Chromium's own start | {time.perf_counter() - start:.1f} s |"
        )
        jobs = [
            ("Next photo, after half a second on the last", "j", "name", 500),
            ("Accept, and the next photo", "a", "name", 500),
            ("Next photo, with no pause", "j", "name", 0),
            ("A dab of the brush, to the new severity", " ", "severity", 500),
        ]
        page.keyboard.press("b")
        for title, key, changing, pause_ms in jobs:
            times_ms = [
                page.wait_for_timeout(pause_ms) or page.evaluate(TIMED_KEY, [key, changing]) for _ in range(PRESSES)
            ]
            print(f"| {title} | {statistics.median(times_ms):.0f} ms; {max(times_ms):.0f} at worst |", flush=True)
        start = time.perf_counter()
        server.terminate()
    print(f"| From Ctrl+C to finished tables and report | {time.perf_counter() - start:.0f} s |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch, "results"))
