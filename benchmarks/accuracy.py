"""Score a model on the validation and measuring sets, with no adapting.

usage: python benchmarks/accuracy.py DATA_FOLDER [MODEL]
"""

import csv
import sys
from pathlib import Path
from statistics import fmean, median

import cv2
import numpy as np

import lesionkit
from lesionkit.data.cases import read_cases
from lesionkit.evaluation.agreement import Agreement, agreement
from lesionkit.evaluation.scoring import summarise

CHANGES = {
    "turned a quarter": np.rot90,
    "halved in size": lambda pixels: cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
    "25% darker": lambda pixels: cv2.convertScaleAbs(pixels, alpha=0.75),
    "under warm light": lambda pixels: (pixels * (1.1, 0.98, 0.72)).clip(0, 255).astype(np.uint8),
}


def in_words(result: Agreement) -> str:
    return (
        f"{result.ccc:.3f} ({result.ccc_low:.2f} to {result.ccc_high:.2f}), "
        f"bias {result.bias:+.2f}, error {result.mean_absolute_error:.2f}, n {result.n}"
    )


def main(data: Path, model_folder: str | None) -> None:
    model = lesionkit.load_model(model_folder)
    files = [
        "field/val.json",
        "field/val-with-leaves.json",
        "coffee/val.json",
        "potato/val.json",
        "six-diseases/val.csv",
    ]
    field, *with_severity = (lesionkit.evaluate_model(data / file, models=model).models[0].scores for file in files)
    print(f"field lesion IoU: {field.lesion_iou:.3f}")
    for file, scores in zip(files[1:4], with_severity, strict=False):
        print(f"{file} severity CCC: {in_words(scores.severity)}")
        print(
            f"  lesion IoU {scores.lesion_iou:.3f}, leaf IoU {scores.leaf_iou:.3f}, no leaf {scores.leaf_missed_count}"
        )
        print(f"  count CCC: {in_words(scores.lesion_count)}")

    with (data / files[-1]).open() as table:
        ratings = list(csv.DictReader(table))
    for crop in ("bean", "rice", "soybean", "tobacco"):
        ours = summarise([photo for photo in with_severity[-1].photos if photo.photo.startswith(crop)])
        rows = [row for row in ratings if row["photo"].startswith(crop)]
        pliman = agreement(*([float(row[column]) for row in rows] for column in ("severity_pct", "pliman_pct")))
        print(f"{crop} severity CCC: {in_words(ours.severity)}; pliman {pliman.ccc:.3f}")

    healthy = [
        row["severity_pct"] for row in lesionkit.measure_severity(data / "beans/val/healthy", model=model).photos
    ]
    print(f"healthy beans under 0.5%: {sum(value is not None and value < 0.5 for value in healthy)} of {len(healthy)}")

    photos = [photo for scores in with_severity for photo in scores.photos]
    for name, group in [("all", photos), *zip(files[1:], (scores.photos for scores in with_severity), strict=True)]:
        measured = [photo for photo in group if None not in (photo.severity_pct, photo.true_severity_pct)]
        measured.sort(key=lambda photo: (bool(photo.flags), photo.doubt_pct), reverse=True)  # the report's order
        errors, fifth = [abs(photo.severity_pct - photo.true_severity_pct) for photo in measured], len(measured) // 5
        print(
            f"{name}: the most doubtful fifth errs by {fmean(errors[:fifth]):.2f}, the rest {fmean(errors[fifth:]):.2f}"
        )
    print(f"flagged: {sum(bool(photo.flags) for photo in photos)} of {len(photos)}")

    cases = [case for file in files[1:] for case in read_cases(data / file)]
    for name, change in CHANGES.items():
        changed = {str(number): change(case.photo.read()) for number, case in enumerate(cases)}
        pairs = zip(photos, lesionkit.measure_severity(changed, model=model).photos, strict=True)
        moves = [abs((row["severity_pct"] or 0) - (photo.severity_pct or 0)) for photo, row in pairs]
        print(f"{name}: median change {median(moves):.2f} points, 90th percentile {np.quantile(moves, 0.9):.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2] if sys.argv[2:] else None)
