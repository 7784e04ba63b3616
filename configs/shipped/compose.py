"""Step 3: compose the photos that the sets lack, from cut-out leaves, painted symptoms and new backgrounds.

usage: python -m configs.shipped.compose DATA_FOLDER WORK_FOLDER [COUNT]
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from tqdm import tqdm

from datasets.drawing import backgrounds, symptoms
from datasets.drawing.leaves import Cutout, draw_leaf, turned
from datasets.drawing.scene import Scene
from datasets.drawing.textures import Random, blend, log_uniform, near, noise, pick
from lesionkit.data.coco import CocoWriter, LabelledPhoto, annotations_of, read_coco
from lesionkit.geometry import resize
from lesionkit.regions import Size, union

SIDE_PX = 512
LEAF_COLOURS = [
    (30, 52, 34),
    (48, 66, 44),
    (172, 186, 100),
    (150, 172, 120),
    (128, 156, 60),
    (96, 124, 104),
    (108, 122, 62),
]


class Materials:
    """The real leaves that can be cut out whole, and the photos that can lend their ground."""

    def __init__(self, data: Path, work: Path) -> None:
        self.coffee = read_coco(data / "coffee/train.json").photos
        self.field = [p for p in read_coco(work / "field-and-grape.json", data).photos if _is_whole(p)]
        self.outdoors = read_coco(work / "taught.json", data).photos
        self.healthy = [p for p in self.outdoors if "healthy" in p.photo.name and _is_whole(p)]
        self.blades = [p for p in self.outdoors if "sugarcane/train/healthy" in p.photo.name]
        self.mosaic = [p for p in self.outdoors if "yellow_mosaic" in p.photo.name and _is_whole(p)]


def _is_whole(entry: LabelledPhoto) -> bool:
    regions = entry.regions()
    leaf = union(regions.of(["leaf"]), regions.frame)
    rim = np.concatenate([leaf[1], leaf[-2], leaf[:, 1], leaf[:, -2]])
    return len(regions.of(["leaf"])) == 1 and rim.mean() < 0.08


def cut_out(entry: LabelledPhoto, span_px: float, narrowing: float = 1) -> Cutout:
    """The photo's largest leaf, resized to cover about span x span pixels."""
    regions = entry.regions()
    leaf = max(regions.of(["leaf"]), key=lambda region: region.area_px)
    factor = min(span_px / np.sqrt(leaf.area_px), 1.6 * SIDE_PX / max(leaf.box.size))
    wide = narrowing**0.5 if leaf.box.width > leaf.box.height else narrowing**-0.5
    size = Size(max(8, round(leaf.box.width * factor * wide)), max(8, round(leaf.box.height * factor / wide)))
    inner = cv2.erode(leaf.pixels.view(np.uint8), None)  # or a fringe of the old background comes along
    mask, lesion = (resize(m.astype(np.float32), size) > 0.5 for m in (inner, union(regions.of(["lesion"]), leaf.box)))
    return Cutout(resize(entry.photo.read()[leaf.box.slices], size).astype(np.float32), mask, lesion & mask)


def any_leaf(random: Random, materials: Materials, span_px: float, narrow: bool) -> Cutout:
    kind = random.random()
    if not narrow and kind < 0.42:
        real = materials.field if kind < 0.27 else materials.coffee if kind < 0.39 else materials.mosaic
        return cut_out(pick(random, real), span_px, log_uniform(random, 0.8, 1.3))
    if kind > 0.92:
        leaf = draw_leaf(random, round(span_px * (3.2 if narrow else 1.5)), blade=narrow)
    elif narrow and kind < 0.3:
        leaf = cut_out(pick(random, materials.blades), span_px, random.uniform(1, 2.5))
    else:
        source = materials.healthy if random.random() < 0.85 else materials.coffee
        leaf = cut_out(
            pick(random, source), span_px, random.uniform(4, 10) if narrow else log_uniform(random, 0.9, 1.6)
        )
    if random.random() < 0.55 and not leaf.lesion.any():
        mean = leaf.pixels[leaf.leaf].mean(axis=0)
        shading = (leaf.pixels / mean) ** random.uniform(0.35, 1)
        shading = 0.7 * shading[..., 1:2] + 0.3 * shading
        leaf = Cutout(shading * near(random, pick(random, LEAF_COLOURS), 3), leaf.leaf, leaf.lesion)
    return diseased(random, leaf)


def diseased(random: Random, leaf: Cutout) -> Cutout:
    kind = random.random()
    if kind < 0.35:
        return symptoms.spots(random, leaf, stretch=pick(random, [1, 1, 1.3, 2, 5]))
    if kind < 0.50:
        return symptoms.blight(random, symptoms.spots(random, leaf) if kind < 0.41 else leaf)
    if kind < 0.69:
        return symptoms.yellowing(random, leaf)
    if kind < 0.76:
        return symptoms.flecks(random, leaf)
    if kind < 0.81:
        return pick(random, [symptoms.blight, symptoms.yellowing])(random, leaf, share=1)
    return leaf


def with_sheen(random: Random, leaf: Cutout) -> Cutout:
    size = Size.of(leaf.leaf)
    glare = (noise(random, size, max(size) / 4, 2) - 0.3).clip(0, 1) * random.uniform(0.15, 0.5)
    glare *= (leaf.pixels[..., 1] / leaf.pixels[..., 1][leaf.leaf].mean()).clip(0, 1.4) ** 2
    return Cutout(blend(leaf.pixels, near(random, (215, 225, 235), 3), glare), leaf.leaf, leaf.lesion)


def wrinkled(random: Random, leaf: Cutout) -> Cutout:
    """A puckered surface under one lamp: dark folds, and sparkle on the ridges."""
    size, span_px = Size.of(leaf.leaf), np.sqrt(leaf.leaf.sum())
    height = np.abs(noise(random, size, span_px * log_uniform(random, 0.03, 0.15), 3))
    slope = height - np.roll(height, (2, 1), (0, 1))
    slope = (slope / slope.std()).clip(-2.5, 2.5)
    pixels = leaf.pixels * (1 + random.uniform(0.04, 0.2) * slope)[..., None]
    sparkle = slope + noise(random, size, random.uniform(1, 3)) * 0.7 + noise(random, size, span_px / 3) * 0.7
    glints = (sparkle - random.uniform(0.8, 2.2)).clip(0, 1.5) * random.uniform(0.1, 0.45)
    puckered = Cutout(blend(pixels, near(random, (215, 225, 210), 3), glints), leaf.leaf, leaf.lesion)
    return leaf if leaf.lesion.sum() > 0.7 * leaf.leaf.sum() else puckered  # dead and puckered, it would pass for soil


def unevenly_pale(random: Random, leaf: Cutout) -> Cutout:
    size = Size.of(leaf.leaf)
    patches = noise(random, size, max(size) * log_uniform(random, 0.05, 0.5), 3)
    return symptoms.paled(random, leaf, random.uniform(0.1, 0.8) + 0.5 * patches)


def real_ground(random: Random, materials: Materials, size: Size, bare: bool) -> np.ndarray:
    """Part of a real photo with none of its leaf in it and, if bare, no other green either."""
    while True:
        entry = pick(random, materials.outdoors)
        regions, pixels = entry.regions(), entry.photo.read()
        leaf = union(regions.of(["leaf"]), regions.frame)
        for side in (min(regions.size) * random.uniform(0.22, 0.5, 12)).astype(int):
            x, y = (random.integers(extent - side) for extent in regions.size)
            patch = pixels[y : y + side, x : x + side].astype(np.float32)
            green = (patch[..., 1] > 0.97 * patch[..., 0]) & (patch[..., 1] > 1.1 * patch[..., 2])
            if not leaf[y : y + side, x : x + side].any() and not (bare and green.mean() > 0.03):
                mirrored = np.pad(patch, ((0, side), (0, side), (0, 0)), "symmetric")
                return resize(mirrored if green.mean() < 0.1 else patch, size)


def compose(random: Random, materials: Materials) -> Scene:
    count = random.choice([0, 1, 2, 3, 4, 6], p=[0.06, 0.76, 0.07, 0.04, 0.04, 0.03])
    narrow = random.random() < 0.14
    aspect = random.uniform(5, 12) if narrow and count == 1 and random.random() < 0.4 else log_uniform(random, 0.6, 1.6)
    size = Size(round(SIDE_PX / aspect**0.5), round(SIDE_PX * aspect**0.5))
    kind = random.random()
    if kind < (0.62 if count else 0.25):
        ground = backgrounds.sheet(random, size)
    elif kind < (0.76 if count else 0.55):
        ground = pick(random, [backgrounds.wood, backgrounds.soil, backgrounds.soil])(random, size)
    elif kind < 0.78 and count and aspect < 2:
        ground = backgrounds.canopy(random, size)
    else:
        ground = real_ground(random, materials, size, bare=not count)
    scene = Scene(backgrounds.with_label(random, ground) if random.random() < (0.1 if count else 0.4) else ground)

    columns = count if count < 4 else count // 2
    cell = Size(size.width // max(1, columns), size.height // (1 if count < 4 else 2))
    shadow = pick(random, [0, 0, random.uniform(0.15, 0.5), random.uniform(0.5, 0.95)])
    for index in range(count):
        fill = random.uniform(0.15, 0.5) if count == 1 and random.random() < 0.12 else random.uniform(0.75, 1.08)
        leaf = any_leaf(random, materials, np.sqrt(cell.area_px) * max(fill, 0.3) * (0.45 if narrow else 0.7), narrow)
        for healthy_look, chance in ((unevenly_pale, 0.3), (wrinkled, 0.4), (with_sheen, 0.25)):
            leaf = healthy_look(random, leaf) if random.random() < chance else leaf
        upright = 90 * (Size.of(leaf.leaf).width > Size.of(leaf.leaf).height) + random.normal(0, 1.5)
        leaf = turned(leaf, upright if aspect > 2 or random.random() < 0.3 else random.uniform(0, 360))
        own = Size.of(leaf.leaf)
        own = own.times(fill * min(cell.width / own.width, cell.height / own.height))
        masks = (resize(mask.astype(np.float32), own) > 0.5 for mask in (leaf.leaf, leaf.lesion))
        slack = np.maximum(0, np.subtract(cell, own)) * random.uniform(-0.45, 0.45, 2)
        centre = np.multiply(cell, (index % columns + 0.5, index // columns + 0.5)) + slack
        scene.place(random, Cutout(resize(leaf.pixels, own), *masks), *centre, shadow)
    if random.random() < 0.15:  # the hard shadow of something out of the picture
        shade = (noise(random, size, SIDE_PX / 2, 2) * random.uniform(3, 20)).clip(0, 1)
        scene.pixels *= 1 - random.uniform(0.25, 0.55) * shade[..., None]
    return scene


def main(data: Path, work: Path, count: int) -> None:
    materials = Materials(data, work)
    (work / "composed").mkdir(exist_ok=True)

    def make(number: int) -> tuple:
        scene = compose(np.random.default_rng(number), materials)
        name = f"composed/{number}.jpg"
        Image.fromarray(scene.photo()).save(work / name, quality=92)
        return name, scene.frame.size, annotations_of(scene.regions())

    writer = CocoWriter(("leaf", "lesion"), "Composed from cut-out leaves and painted symptoms")
    cv2.setNumThreads(1)
    with ThreadPoolExecutor(3) as pool:
        for entry in tqdm(pool.map(make, range(count)), total=count):
            writer.add(*entry)
    writer.write(work / "composed.json")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else 3000)
