"""The inputs that are timed. Each is made once, in the work folder, from photos that speed was not tuned on."""

import json
import os
import subprocess
import sys
from functools import wraps
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from lesionkit.data.cases import read_cases
from lesionkit.data.photos import Photo
from lesionkit.geometry import rescale
from lesionkit.regions import Size, union

SOURCES = ("beans/val", "coffee/val", "strawberry/val")


def made_once(make):
    @wraps(make)
    def folder_of(self, *arguments) -> Path:
        folder = self.work / "-".join([make.__name__, *map(str, arguments)]).replace("/", "-")
        if not folder.exists():
            (draft := folder.with_name("draft-" + folder.name)).mkdir(parents=True, exist_ok=True)
            make(self, draft, *arguments)
            draft.rename(folder)
        return folder

    return folder_of


class Inputs:
    def __init__(self, shared: Path, work: Path) -> None:
        self.shared, self.work = shared, work
        found = [path for name in SOURCES for path in sorted((shared / "data" / name).rglob("*.jpg"))]
        self.sources = [found[index] for index in np.random.default_rng(0).permutation(len(found))]

    @made_once
    def phone(self, folder: Path, source_set: str, count: int) -> None:
        tool = self.shared / "tools/phone_photos.py"
        subprocess.run([sys.executable, tool, self.shared / "data" / source_set, folder, str(count)], check=True)

    @made_once
    def photos(self, folder: Path, count: int, megapixels: float, suffix: str) -> None:
        """Past the first hundred, they are links to those."""
        size = [round(side * (megapixels / 12) ** 0.5) for side in (4000, 3000)]
        grain = np.random.default_rng(0).integers(0, 12, (*size[::-1], 3), np.uint8)
        for number in range(count):
            path = folder / f"{number:05}.{suffix}"
            if number >= 100:
                os.link(folder / f"{number % 100:05}.{suffix}", path)
                continue
            pixels = cv2.add(cv2.resize(Photo("", self.sources[number]).read(), size), grain)
            quick = {"png": {"compress_level": 1}, "heic": {"quality": 50, "enc_params": {"preset": "ultrafast"}}}
            Image.fromarray(pixels).save(path, **quick.get(suffix, {"quality": 90}))

    @made_once
    def large(self, folder: Path) -> None:
        Image.open(self.sources[0]).resize((6000, 4000)).save(folder / "large.jpg", quality=90)

    @made_once
    def spotted(self, folder: Path, lesion_count: int) -> None:
        """Painted on a healthy coffee leaf, at 12 megapixels."""
        case = next(
            case for case in read_cases(self.shared / "data/coffee/val.json") if not case.regions().of(["lesion"])
        )
        pixels, leaf = cv2.resize(case.photo.read(), (4900, 2450)), rescale(case.regions(), Size(4900, 2450))
        inside = cv2.erode(union(leaf.items, leaf.frame).view(np.uint8), np.ones((41, 41), np.uint8))
        for y, x in np.random.default_rng(0).permutation(np.argwhere(inside[::36, ::36]))[:lesion_count].tolist():
            cv2.circle(pixels, (36 * x, 36 * y), 5, (150, 90, 25), -1)
        Image.fromarray(pixels).save(folder / "leaf.jpg", quality=90)

    @made_once
    def coco(self, folder: Path, annotation_count: int) -> None:
        """A leaf and 499 lesions on each photo."""
        random, images, annotations = np.random.default_rng(0), [], []
        ring = np.array([(np.cos(turn), np.sin(turn)) for turn in np.arange(8) * np.pi / 4])
        for number in range(annotation_count // 500):
            pixels = cv2.resize(random.integers(0, 255, (6, 8, 3), np.uint8), (800, 600))
            cv2.imwrite(folder / f"{number}.jpg", pixels)
            images.append({"id": number, "file_name": f"{number}.jpg", "width": 800, "height": 600})
            spots = random.uniform(30, (770, 570), (499, 1, 2)) + ring * random.uniform(3, 9, (499, 1, 1))
            for index, polygon in enumerate(
                [[9, 9, 790, 9, 790, 590, 9, 590], *spots.round(1).reshape(499, -1).tolist()]
            ):
                own = {"image_id": number, "category_id": 1 + bool(index), "segmentation": [polygon]}
                annotations.append({"id": len(annotations) + 1, **own})
        categories = [{"id": 1, "name": "leaf"}, {"id": 2, "name": "lesion"}]
        (folder / "labels.json").write_text(
            json.dumps({"images": images, "annotations": annotations, "categories": categories})
        )

    @made_once
    def trial(self, folder: Path, plot_count: int) -> None:
        random = np.random.default_rng(0)
        rows = [
            f"{plot},t{plot // 4},{plot % 4},{day},{random.uniform(0, day):.1f}"
            for plot in range(plot_count)
            for day in [7, 14, 21] * 10
        ]
        (folder / "ratings.csv").write_text("\n".join(["plot,treatment,block,date,severity_pct", *rows]))

    @made_once
    def mosaic(self, folder: Path, side_px: int) -> None:
        """Leaves side by side, at a resolution that the shipped model knows."""
        import rasterio

        patches = [cv2.resize(Photo("", path).read(), (512, 512)).transpose(2, 0, 1) for path in self.sources[:97]]
        place = "EPSG:32632", rasterio.Affine(0.00025, 0, 500_000, 0, -0.00025, 5_000_000)
        layout = {"tiled": True, "compress": "jpeg", "photometric": "ycbcr"}
        with rasterio.open(folder / "field.tif", "w", "GTiff", side_px, side_px, 3, *place, "uint8", **layout) as file:
            for number, (y, x) in enumerate(512 * np.array(list(np.ndindex(side_px // 512, side_px // 512)))):
                file.write(patches[number % len(patches)], window=((y, y + 512), (x, x + 512)))

    @made_once
    def stock_yolo(self, folder: Path) -> None:
        """Ultralytics can load only its own layout. It sees a phone photo at 640 x 480, as Ultralytics does."""
        recipe = folder / "recipe.yaml"
        recipe.write_text(
            "{pretrained: false, val_share: 0, learning_rate: 0.0045, lesion_threshold: 0.25, "
            "design: {encoder: yolo11n, photo_span_px: 554}}"
        )
        labels = self.shared / "data/field/train.json"
        options = ["--arch", "yolo", "--steps", "150", "--config", recipe, "-o", folder / "model"]
        subprocess.run([sys.executable, "-m", "lesionkit", "train", labels, *options], check=True, capture_output=True)
