"""Paths and builders that the tests share."""

import csv
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from lesionkit import measure_severity
from lesionkit.cli.main import main
from lesionkit.regions import Box, Region

ROOT = Path(__file__).parent.parent
EXAMPLE = ROOT / "datasets" / "example"
SHARED = ROOT.parent / "shared"

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
AWKWARD_NAME = "<img src=x onerror=alert(1)> & '.png"

needs_chromium = pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="Chromium is not on the PATH")
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the real data in ../shared is absent")


def run(*arguments):
    return main([str(argument) for argument in arguments])


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def measured(labels, **options):
    [row] = measure_severity(labels=labels, **options).photos
    return row["leaf_area_px"], row["lesion_area_px"], row["lesion_count"], row["severity_pct"]


def write_files(folder, files):
    """Each is text or a picture."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content, "utf-8") if isinstance(content, str) else content.save(folder / name)
    return folder


def block(name, x, y, width, height):
    return Region(name, Box(x, y, width, height), np.ones((height, width), bool))


def disc(diameter):
    y, x = np.indices((diameter, diameter)) - (diameter - 1) / 2
    return np.hypot(x, y) <= diameter / 2


def rectangle(x, y, width, height):
    return [[x, y, x + width, y, x + width, y + height, x, y + height]]


def write_labels(folder, shapes_by_photo, classes=("leaf", "lesion"), edit=lambda content: None):
    """A COCO file beside plain 200 x 100 photos. Shapes are (class, segmentation); every stated area is wrong."""
    content = {"images": [], "annotations": [], "categories": [{"id": i, "name": n} for i, n in enumerate(classes, 1)]}
    for image_id, (name, shapes) in enumerate(shapes_by_photo.items(), 1):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (200, 100), (60, 120, 40 + image_id)).save(folder / name)
        content["images"].append({"id": image_id, "file_name": name, "width": 200, "height": 100})
        for class_name, shape in shapes:
            content["annotations"].append(
                {
                    "id": len(content["annotations"]) + 1,
                    "image_id": image_id,
                    "category_id": classes.index(class_name) + 1,
                    "segmentation": shape,
                    "bbox": [0, 0, 9, 9],
                    "area": 12345,
                }
            )
    edit(content)
    (folder / "labels.json").write_text(json.dumps(content))
    return folder / "labels.json"


LEAF = ("leaf", rectangle(0, 0, 100, 100))
SPOT = ("lesion", rectangle(10, 10, 20, 10))
