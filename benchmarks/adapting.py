"""Measure `train --from default` on crops that the shipped model has never seen. Run it on an idle machine.

usage: python benchmarks/adapting.py DATA_FOLDER [TRIAL...]

The trials are bean, rice, soybean, tobacco, potato-ratings and potato-masks; all of them take 8 minutes.
"""

import json
import sys
import tempfile
from pathlib import Path

import lesionkit
from lesionkit.data.cases import read_cases
from lesionkit.evaluation.scoring import score, summarise
from lesionkit.evaluation.wording import describe

FOLDS = 2
POTATO_PHOTOS = 20


def adapted(labels: Path, photo_folder: Path, minutes: float):
    lesionkit.train_model(
        labels, labels.with_suffix(".model"), from_model="default", minutes=minutes, photo_folder=photo_folder
    )
    return lesionkit.load_model(labels.with_suffix(".model"))


def write_ratings(path: Path, ratings: dict[str, float]) -> Path:
    path.write_text("photo,severity_pct\n" + "".join(f"{name},{rating}\n" for name, rating in ratings.items()))
    return path


def cross_validate(data: Path, crop: str, scratch: Path):
    """Every leaf is scored by a model that did not learn from it."""
    cases = [case for case in read_cases(data / "six-diseases/val.csv") if case.photo.name.startswith(crop)]
    cases.sort(key=lambda case: case.severity_pct)
    photos = []
    for fold in range(FOLDS):
        unseen = cases[fold::FOLDS]
        table = write_ratings(scratch / f"{fold}.csv", {c.photo.name: c.severity_pct for c in cases if c not in unseen})
        photos += score(adapted(table, data / "six-diseases", 2), unseen).photos
    return cases, summarise(photos)


def potato(data: Path, from_masks: bool, scratch: Path):
    content = json.loads((data / "potato/train.json").read_text())
    content["images"] = content["images"][:: len(content["images"]) // POTATO_PHOTOS]
    kept = {image["id"] for image in content["images"]}
    content["annotations"] = [entry for entry in content["annotations"] if entry["image_id"] in kept]
    labels = scratch / "labels.json"
    labels.write_text(json.dumps(content))
    if not from_masks:
        rows = lesionkit.measure_severity(labels=labels, photo_folder=data / "potato").photos
        labels = write_ratings(scratch / "ratings.csv", {row["photo"]: row["severity_pct"] for row in rows})
    cases = read_cases(data / "potato/val.json")
    return cases, score(adapted(labels, data / "potato", 3 if from_masks else 2), cases)


def main(data: Path, trials: list[str]) -> None:
    for trial in trials or ["bean", "rice", "soybean", "tobacco", "potato-ratings", "potato-masks"]:
        with tempfile.TemporaryDirectory() as scratch:
            if trial.startswith("potato"):
                cases, after = potato(data, trial == "potato-masks", Path(scratch))
            else:
                cases, after = cross_validate(data, trial, Path(scratch))
        print(
            f"{trial}\n  before: {describe(score(lesionkit.load_model(), cases))}\n  after:  {describe(after)}",
            flush=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
