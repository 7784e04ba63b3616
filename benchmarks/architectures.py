"""Train each architecture with its defaults, one after another, and print the table of docs/choose-a-model.md.

Run it on an idle machine. Finished models in WORK_FOLDER are scored and not trained again.
"""

import argparse
import json
from importlib.util import find_spec
from pathlib import Path

import lesionkit
from lesionkit.architectures import ARCHITECTURES, find_architecture
from lesionkit.models.card import CARD_FILE, ONNX_FILE

COLUMNS = ("Model", "Box AP50", "Mask AP50", "Lesion IoU", "Count error", "Photos a second", "MB", "Minutes", "Steps")


def cell(value: float | None, decimals: int) -> str:
    return "\N{EN DASH}" if value is None else f"{value:.{decimals}f}"


def row(folder: Path, val: Path) -> list[str]:
    [entry] = lesionkit.evaluate_model(val, models=folder, lesion_classes=["all"]).models
    card = json.loads((folder / CARD_FILE).read_text())
    [scores], training = card["scores"].values(), card["training"]  # which leave out near copies of training photos
    return [
        f"`{folder.name}`",
        *(cell(value, 2) for value in (scores["box_ap50"], scores["mask_ap50"], scores["lesion_iou"])),
        cell(scores["lesion_count"]["mean_absolute_error"], 1),
        cell(entry.photos_per_second, 1),
        cell((folder / ONNX_FILE).stat().st_size / 1e6, 0),
        cell(training["seconds"] / 60, 1),
        str(training["steps"]),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="SET_FOLDER", help="holds train.json and val.json")
    parser.add_argument("work", type=Path, metavar="WORK_FOLDER", help="where the models go")
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--minutes", type=float, default=8)
    length.add_argument("--steps", type=int, help="in place of the minutes, so that the machine does not matter")
    parser.add_argument("--recipes", action="store_true", help="use the GPU recipes in configs/")
    parser.add_argument("--only", nargs="+", metavar="MODEL", help="the rows to make")
    options = parser.parse_args()

    print("| " + " | ".join(COLUMNS) + " |\n" + "|---" * len(COLUMNS) + "|")
    for entry in (entry for entry in ARCHITECTURES if entry.output != "classes"):
        name = entry.name if entry is find_architecture(entry.name) else f"{entry.backend}-{entry.name}"
        if name not in (options.only or [name]) or not all(map(find_spec, entry.needs)):
            continue
        folder, recipe = options.work / name, Path(__file__).parents[1] / "configs" / f"{name}.yaml"
        if not (folder / CARD_FILE).exists():
            lesionkit.train_model(
                options.data / "train.json",
                folder,
                arch=entry.name,
                backend=entry.backend,
                val=options.data / "val.json",
                minutes=None if options.steps else options.minutes,
                steps=options.steps,
                config=recipe if options.recipes else None,
                lesion_classes=["all"],
            )
        print("| " + " | ".join(row(folder, options.data / "val.json")) + " |", flush=True)


if __name__ == "__main__":
    main()
