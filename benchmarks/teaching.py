"""Measure the loop of review and teaching on `potato`, with its labels standing in for a person's corrections.

usage: python benchmarks/teaching.py DATA_FOLDER [SEED...]

Each seed gives a run that chooses at random. Teaching runs 200 steps, so that the machine does not matter.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import lesionkit
from lesionkit.data.cases import read_cases
from lesionkit.data.results.edits import Edit, EditLog
from lesionkit.data.results.outlines import packed_regions
from lesionkit.report.severity import concern

COUNTS, STEPS = (5, 10, 20), 200


def scores(val: Path, model: Path | None) -> str:
    own = lesionkit.evaluate_model(val, models=model).models[0].scores
    return f"{own.severity.ccc:.3f} ({own.severity.mean_absolute_error:.2f})"


def rounds(data: Path, first: Path, seed: int | None) -> list[str]:
    """By doubt, each round takes the photos that the last round's model doubts most."""
    truth, cells = {Path(case.photo.name).name: case for case in read_cases(data / "train.json")}, []
    results, done, model = shutil.copytree(first, first.with_name(f"results-{seed}")), set(), None
    for count in COUNTS:
        rows = lesionkit.measure_severity(data / "train", model=model).photos
        rows = (
            sorted(rows, key=concern, reverse=True) if seed is None else np.random.default_rng(seed).permutation(rows)
        )
        for name in [row["photo"] for row in rows if row["photo"] not in done][: count - len(done)]:
            case = truth[name]
            EditLog(results).add(name, 0, 0, Edit(case.photo.digest, packed_regions(case.regions()), is_corrected=True))
            done.add(name)
        lesionkit.train_model(results, model := results / f"taught-{count}", from_model="default", steps=STEPS)
        cells.append(scores(data / "val.json", model))
    return cells


def main(data: Path, seeds: list[int]) -> None:
    print(f"Before teaching: {scores(data / 'val.json', None)}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        lesionkit.measure_severity(data / "train", first := Path(scratch, "first"))
        for seed in (None, *seeds):
            chosen = "By doubt" if seed is None else f"At random, seed {seed}"
            print(f"| {chosen} | {' | '.join(rounds(data, first, seed))} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1], "potato"), list(map(int, sys.argv[2:])) or [0])
