"""The figures of docs/name-the-disease.md. Run it on an idle machine.

Finished models in WORK_FOLDER are not trained again.
"""

import argparse
import shutil
from pathlib import Path
from statistics import fmean

import numpy as np

import lesionkit
from lesionkit.data.class_folders import read_class_folders
from lesionkit.data.photos import Photo
from lesionkit.models.card import CARD_FILE, read_card
from lesionkit.regions import Size
from lesionkit.roles import LEAF

PARTS = ("default", "frozen", "dcnn", "few", "sets", "depths", "augment", "leaves")
OTHER_SETS = ("blackgram", "chilli", "sugarcane", "maize-onion-tomato")
USUAL = ["position", "colour"]
AUGMENTATIONS = [["none"], ["position"], USUAL, *([*USUAL, more] for more in ("pca", "style", "gan"))]
FEW_PHOTOS = 10
FROZEN = {"arch": "classifier", "frozen": True}


def row(folder: Path, data: Path, **options) -> None:
    card = read_card(folder) if (folder / CARD_FILE).exists() else lesionkit.train_model(data, folder, **options)
    [scores], training = card.scores.values(), card.training
    shares = (f"{scores[key] or 0:.1%}" for key in ("accuracy", "unsure_share", "sure_accuracy", "calibration_error"))
    print(folder.name, scores["photo_count"], *shares, training["steps"], training["seconds"], sep=" | ", flush=True)


def few_of(data: Path, folder: Path, seed: int) -> Path:
    for own in sorted(data.iterdir()):
        (folder / own.name).mkdir(parents=True, exist_ok=True)
        for path in np.random.default_rng(seed).permutation(sorted(own.iterdir()))[:FEW_PHOTOS]:
            shutil.copyfile(path, folder / own.name / path.name)
    return folder


def leaves(model: Path, val: Path) -> None:
    """Each photo's largest leaf, alone and then with a photo of another class beside it."""
    classifier, leaf_model, cases = lesionkit.load_classifier(model), lesionkit.load_model(), read_class_folders(val)
    found = [(case, leaf_model.predict(case.photo).regions.of([LEAF])) for case in cases]
    found = [(case, sorted(own, key=lambda leaf: -leaf.area_px)) for case, own in found if own]
    named = {"whole photo": [], "leaf": [], "leaf beside another": []}
    for (case, own), (other, others) in zip(found, np.roll(np.array(found, object), len(found) // 2, 0), strict=True):
        pair = np.hstack([case.photo.read(), other.photo.read()])
        both = [*own, *(leaf.moved(case.photo.size.width, 0) for leaf in others)]
        labels = (
            classifier.judge(classifier.seen(case.photo)).label,
            classifier.of_leaves(case.photo, own, case.photo.size)[0]["disease"],
            classifier.of_leaves(Photo("pair", pair), both, Size.of(pair))[0]["disease"],
        )
        for outcomes, label in zip(named.values(), labels, strict=True):
            outcomes.append((label == case.label, label == "unsure"))
    for way, outcomes in named.items():
        right, unsure = map(fmean, zip(*outcomes, strict=True))
        print(f"{way}: {len(outcomes)} photos, right {right:.1%}, unsure {unsure:.1%}, wrong {1 - right - unsure:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA_FOLDER", help="holds beans/ and the other class-folder sets")
    parser.add_argument("work", type=Path, metavar="WORK_FOLDER", help="where the models go")
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--steps", type=int, default=500, help="for the depths and the augmentations")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    options = parser.parse_args()
    train, val, work = options.data / "beans/train", options.data / "beans/val", options.work

    print("Model | Photos | Accuracy | Unsure | Right when sure | Calibration error | Steps | Seconds")
    for seed in options.seeds:
        common, brief = {"val": val, "seed": seed}, {"arch": "dcnn", "steps": options.steps}
        runs = {
            "default": {"default": {"arch": "classifier"}},
            "frozen": {"frozen": FROZEN},
            "dcnn": {"dcnn": {"arch": "dcnn"}},
            "depths": {f"stages-{stages}": brief | {"stages": stages} for stages in (3, 4, 5)},
            "augment": {"+".join(kinds): brief | {"augment": kinds} for kinds in AUGMENTATIONS},
        }
        for name, own in (pair for part in options.parts for pair in runs.get(part, {}).items()):
            row(work / f"{name}-{seed}", train, **own, **common)
        if "few" in options.parts:
            few = few_of(train, work / f"few-photos-{seed}", seed)
            row(work / f"few-{seed}", few, **FROZEN, **common)
            (recipe := work / "unguided.yaml").write_text("design: {guided: false}")
            row(work / f"few-unguided-{seed}", few, config=recipe, **FROZEN, **common)
        for name in OTHER_SETS if "sets" in options.parts else ():
            for kind, own in {"tuned": {"arch": "classifier", "steps": 100}, "frozen": FROZEN}.items():
                row(work / f"{name}-{kind}-{seed}", options.data / name / "train", seed=seed, **own)
        if "leaves" in options.parts:
            leaves(work / f"default-{seed}", val)


if __name__ == "__main__":
    main()
