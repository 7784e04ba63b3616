"""Step 2: fill in the leaf outlines that the sets lack. These are model-labelled.

usage: python -m configs.shipped.outline DATA_FOLDER WORK_FOLDER
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import torch
from tqdm import tqdm

from configs.shipped.picker import Item, Picker
from lesionkit.data.labels.coco import CocoWriter, annotations_of
from lesionkit.data.labels.formats import read_labels
from lesionkit.data.photos import Photo
from lesionkit.geometry import connected_regions, resize
from lesionkit.regions import Box, Regions, Size, union

FOLDER_SETS = ["beans", "blackgram", "chilli", "sugarcane", "maize-onion-tomato"]
MIN_AGREEMENT = 0.8


def iou(first: np.ndarray, second: np.ndarray) -> float:
    return np.count_nonzero(first & second) / max(1, np.count_nonzero(first | second))


def tidy(leaf: np.ndarray) -> np.ndarray:
    """SAM leaves specks, and holes where the lesions are."""
    frame = Box(0, 0, *Size.of(leaf))
    leaf = leaf | ~union(connected_regions("gap", ~leaf, 0.03 * leaf.sum()), frame)
    return union(connected_regions("leaf", leaf, 0.05 * leaf.sum()), frame)


def labelled(data: Path, file: str, leaf: str | None, lesion: str | None, prefix: str = "") -> dict[str, Item]:
    items = {}
    for entry in read_labels(data / file).photos:
        if Path(entry.photo.name).name.startswith(prefix):
            regions = entry.regions()
            masks = [union(regions.of([name]), regions.frame) if name else None for name in (leaf, lesion)]
            name = entry.photo.source.relative_to(data).as_posix()
            items[name] = Item(Photo(name, entry.photo.source), *masks)
    return items


def from_folders(data: Path) -> list[Item]:
    items = []
    for path in [path for name in FOLDER_SETS for path in sorted((data / name / "train").rglob("*.jpg"))]:
        photo = Photo(path.relative_to(data).as_posix(), path)
        healthy = path.parent.name.endswith("healthy")
        items.append(Item(photo, None, np.zeros(photo.size[::-1], bool) if healthy else None, weight=0.2))
    return items


def best_proposal(item: Item, picker: Picker, work: Path) -> np.ndarray | None:
    """SAM's outline that agrees best with the picker, if any agrees well."""
    path = work / "proposals" / f"{item.photo.name}.npy"
    if not path.exists():
        return None
    proposals = np.load(path).astype(np.float32)
    expected = resize(picker.predict(item.photo)[0], Size.of(proposals[0])) > 0.5
    best = max(proposals, key=lambda logits: iou(logits > 0, expected))
    return tidy(resize(best, item.photo.size) > 0) if iou(tidy(best > 0), expected) > MIN_AGREEMENT else None


def yellowing(item: Item) -> np.ndarray:
    """Yellow mosaic is plain to a hue threshold, and is the only real yellowing in these sets."""
    hue, saturation, _ = cv2.split(cv2.cvtColor(cv2.GaussianBlur(item.photo.read(), (3, 3), 0), cv2.COLOR_RGB2HSV))
    return (hue < 28) & (saturation > 90)


def write(items: list[Item], class_names: tuple[str, ...], path: Path) -> None:
    writer = CocoWriter(class_names, "Partly model-labelled")
    count = 0
    for item in items:
        masks = {name: mask for name, mask in (("leaf", item.leaf), ("lesion", item.lesion)) if mask is not None}
        if tuple(masks) == class_names:
            found = tuple(region for name, mask in masks.items() for region in connected_regions(name, mask, 4))
            size = item.photo.size
            writer.add(item.photo.name, size, annotations_of(Regions(size, class_names, found)))
            count += 1
    writer.write(path)
    print(path.name, count, "photos")


def main(data: Path, work: Path) -> None:
    torch.manual_seed(0)
    field = labelled(data, "field/train.json", None, "lesion")
    for name, item in labelled(data, "field/train-with-leaves.json", "leaf", None).items():
        field[name].leaf = tidy(item.leaf)
    coffee = list(labelled(data, "coffee/train.json", "leaf", "lesion").values())[::7]
    grape = list(labelled(data, "grape/train.json", None, "lesion").values())
    strawberry = list(labelled(data, "strawberry/train.json", "Leaf Spot", None, "leaf_spot").values())[::3]
    folders = from_folders(data)
    everything = [*field.values(), *coffee, *grape, *strawberry, *folders]

    picker = Picker(work / "features")
    for item in tqdm(everything, "features"):
        picker.inputs(item.photo)
    for steps in (200, 500):  # the second round also learns from the outlines that the first one picked
        picker.fit([item for item in everything if item.leaf is not None or item.lesion is not None], steps)
        for item in tqdm([*grape, *folders], "leaves"):
            item.leaf = best_proposal(item, picker, work)

    for item in field.values():
        expected = tidy(picker.predict(item.photo)[0] > 0.5)
        trusted = item.leaf is not None and iou(item.leaf, expected) > MIN_AGREEMENT
        item.leaf = tidy((item.leaf if trusted else expected) | item.lesion)
    mosaic = [item for item in folders if "yellow_mosaic" in item.photo.name and item.leaf is not None]
    healthy = [item for item in folders if item.lesion is not None]
    for item in mosaic:
        item.lesion = yellowing(item) & item.leaf

    both = ("leaf", "lesion")
    for name, items in {"field": list(field.values()), "grape": grape, "healthy": healthy, "mosaic": mosaic}.items():
        write(items, both, work / f"{name}.json")
    write(healthy, ("lesion",), work / "healthy-without-outlines.json")
    write([*strawberry, *folders], ("leaf",), work / "outlined.json")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
