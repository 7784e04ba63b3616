"""Time how long a trial's pages take to open in Chromium. Run it on an idle machine.

usage: python benchmarks/pages.py [PHOTO_COUNT]

The photos are made up: one example photo's results stand for them all, at random severities.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
from playwright.sync_api import sync_playwright

import lesionkit
from lesionkit.data.photos import Photo
from lesionkit.severity import command, one_photo

EXAMPLE = Path(__file__).parents[1] / "datasets/example/photos/plot-2/many-spots.jpg"
TREATMENTS, BLOCKS, DAYS = 50, 4, 5


def write_report(folder: Path, photo_count: int) -> None:
    plots = [f"T{treatment}B{block}" for treatment in range(TREATMENTS) for block in range(BLOCKS)]
    lines = (f"{plot},T{n // BLOCKS},{n % BLOCKS},{n // 10},{n % 10}" for n, plot in enumerate(plots))
    (folder / "layout.csv").write_text("\n".join(["plot,treatment,block,row,column", *lines]))
    names = [
        f"2026-06-{1 + 5 * (n // len(plots) % DAYS):02}/{plots[n % len(plots)]}/{n}.jpg" for n in range(photo_count)
    ]
    random = np.random.default_rng(0)

    def outcomes(work, kind, photos, settings, staging, label):
        real = work(Photo("example", EXAMPLE), staging)
        for photo in photos:
            own = {"photo": photo.name, "severity_pct": random.uniform(0, 60)}
            (overlay := staging / "overlays" / f"{photo.name}.jpg").parent.mkdir(parents=True, exist_ok=True)
            overlay.hardlink_to(staging / "overlays/example.jpg")
            clues = one_photo.named_clues(photo)
            yield one_photo.Measured(real.row | own, [real.leaves[0] | own], [], clues, real.thumbnail)

    with patch.object(command, "each_photo", outcomes):
        photos = dict.fromkeys(names, np.zeros((1, 1, 3), np.uint8))
        lesionkit.measure_severity(photos, folder / "out", layout=folder / "layout.csv", control="T0")


def main(photo_count: int) -> None:
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        write_report(Path(scratch), photo_count)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name in ("report.html", "photos.html"):
            path, page = Path(scratch, "out", name), browser.new_page()
            start = time.perf_counter()
            page.goto(path.as_uri())
            page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
            print(f"{name}: {time.perf_counter() - start:.2f} s, {path.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000)
