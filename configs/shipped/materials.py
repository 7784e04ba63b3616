"""The real leaves, lesions and ground that photos are composed from."""

from pathlib import Path

import cv2
import numpy as np

from datasets.drawing.leaves import Cutout, turned
from datasets.drawing.textures import Random, blend, blur, log_uniform, pick
from lesionkit.data.labels.formats import read_labels
from lesionkit.data.labels.label_set import LabelledPhoto
from lesionkit.geometry import resize
from lesionkit.regions import Box, Size, union

MAX_CUTOUT_PX = 820
MAX_GRAFTS_PER_PHOTO = 12


class Materials:
    def __init__(self, data: Path, work: Path) -> None:
        self.coffee = read_labels(data / "coffee/train.json").photos
        sick, healthy, mosaic, others = (
            read_labels(work / f"{name}.json", data).photos for name in ("field", "healthy", "mosaic", "outlined")
        )
        sick += read_labels(work / "grape.json", data).photos
        self.outdoors, self.growing = [*healthy, *mosaic, *others], healthy
        self.sick, self.healthy, self.mosaic = (list(filter(_is_whole, group)) for group in (sick, healthy, mosaic))
        self.blades = [entry for entry in healthy if "sugarcane" in entry.photo.name]
        # Kept by photo, so that a leaf gets one disease.
        self.grafts = list(filter(None, map(_grafts, [*sick, *self.coffee[::4]])))
        self.dead_tissue = [
            patch for grafts in self.grafts for graft in grafts if (patch := _dead_square(graft)) is not None
        ]


def _is_whole(entry: LabelledPhoto) -> bool:
    regions = entry.regions()
    leaf = union(regions.of(["leaf"]), regions.frame)
    rim = np.concatenate([leaf[1], leaf[-2], leaf[:, 1], leaf[:, -2]])
    return len(regions.of(["leaf"])) == 1 and rim.mean() < 0.08


def _grafts(entry: LabelledPhoto) -> list[Cutout]:
    """The photo's larger lesions, each with a collar of the leaf round it."""
    regions, pixels = entry.regions(), entry.photo.read()
    leaf, diseased = (union(regions.of([name]), regions.frame) for name in ("leaf", "lesion"))
    grafts = []
    for lesion in sorted(regions.of(["lesion"]), key=lambda lesion: -lesion.area_px)[:MAX_GRAFTS_PER_PHOTO]:
        box = lesion.box.grown(4 + round(0.2 * lesion.area_px**0.5))
        if lesion.area_px > 60 and box.overlap(regions.frame) == box:
            own = union([lesion], box)
            collar = leaf[box.slices] & ~diseased[box.slices]
            if collar.sum() > 0.3 * (~own).sum():
                grafts.append(Cutout(pixels[box.slices].copy(), collar | own, own))
    return grafts


def _dead_square(graft: Cutout) -> np.ndarray | None:
    inland = cv2.distanceTransform(graft.lesion.view(np.uint8), cv2.DIST_C, 3)
    (y, x), reach = np.unravel_index(inland.argmax(), inland.shape), int(0.85 * inland.max())
    if reach < 20:
        return None
    patch = graft.pixels[y - reach : y + reach, x - reach : x + reach]
    return patch if np.mean(patch[..., 0] >= patch[..., 1]) > 0.8 else None


def cut_out(entry: LabelledPhoto, span_px: float, narrowing: float = 1) -> Cutout:
    """The photo's largest leaf, resized to cover about span x span pixels."""
    regions = entry.regions()
    leaf = max(regions.of(["leaf"]), key=lambda region: region.area_px)
    factor = min(span_px / np.sqrt(leaf.area_px), MAX_CUTOUT_PX / max(leaf.box.size))
    wide = narrowing**0.5 if leaf.box.width > leaf.box.height else narrowing**-0.5
    size = Size(max(8, round(leaf.box.width * factor * wide)), max(8, round(leaf.box.height * factor / wide)))
    inner = cv2.erode(leaf.pixels.view(np.uint8), None)  # or a fringe of the old background comes along
    lesion = union(regions.of(["lesion"]), leaf.box)
    return Cutout(entry.photo.read()[leaf.box.slices], inner, lesion & inner.view(bool)).resized(size)


def with_yellowing_marked(leaf: Cutout) -> Cutout:
    """`field` often leaves yellowed tissue out. Here, as in bronzing, what is more red than green is lesion."""
    red, green, blue = cv2.split(blur(leaf.pixels, 1.2))
    turned_colour = ((red > 1.02 * green) & (green > 1.25 * blue) & leaf.leaf).view(np.uint8)
    without_veins = cv2.morphologyEx(turned_colour | leaf.lesion, cv2.MORPH_OPEN, np.ones((5, 5))).view(bool)
    return Cutout(leaf.pixels, leaf.leaf, leaf.lesion | without_veins)


def grafted(random: Random, host: Cutout, grafts: list[Cutout]) -> Cutout:
    """Real lesions on another leaf. Their collars take the host's colour and fade into it."""
    pixels, lesion, frame = host.pixels.copy(), host.lesion.copy(), Box(0, 0, *Size.of(host.leaf))
    count = round(log_uniform(random, 1, 40))
    largest_span_px = np.sqrt(host.leaf.sum()) * log_uniform(random, 0.06, 0.6) / count**0.35
    scale = min(1.6, largest_span_px / np.sqrt(grafts[0].lesion.sum()))
    green = np.median(host.pixels[host.leaf][::9], axis=0) + 8
    for y, x in random.choice(np.argwhere(host.leaf[::2, ::2]) * 2, count):
        graft = pick(random, grafts)
        gain = green / (np.median(graft.pixels[graft.leaf & ~graft.lesion], axis=0) + 8)
        graft = graft.resized(Size.of(graft.leaf).times(scale * random.uniform(0.6, 1.1)))
        if graft.lesion.sum() < 6:
            continue
        graft = turned(graft, 90 * random.integers(4))
        outside_px = cv2.distanceTransform((~graft.lesion).view(np.uint8), cv2.DIST_L2, 3)
        alpha = (1.2 - outside_px / (2 + 0.15 * np.sqrt(graft.lesion.sum()))).clip(0, 1) * blur(graft.leaf, 0.8)
        matched = blend(graft.pixels * gain, graft.pixels * gain[1] ** 0.5, blur(graft.lesion, 1.5))
        size = Size.of(alpha)
        box = Box(x - size.width // 2, y - size.height // 2, *size)
        seen = box.overlap(frame)
        there, here = seen.slices, seen.within(box).slices
        pixels[there] = blend(pixels[there], matched[here], alpha[here] * ~lesion[there])
        lesion[there] |= graft.lesion[here] & host.leaf[there]
    return Cutout(pixels, host.leaf, lesion)


def dead(random: Random, leaf: Cutout, tissue: np.ndarray) -> Cutout:
    """The leaf's own veins and folds, over real dead tissue."""
    size = Size.of(leaf.leaf)
    side = round(min(4 * len(tissue), max(size) * random.uniform(0.5, 1.1)))
    texture = np.pad(resize(tissue, Size(side, side)), ((0, size.height), (0, size.width), (0, 0)), "symmetric")
    texture = blend(texture[: size.height, : size.width], tissue.mean((0, 1)), np.full(size[::-1], random.random()))
    shading = (leaf.pixels[..., 1:2] + 10) / (leaf.pixels[..., 1][leaf.leaf].mean() + 10)
    return Cutout(texture * shading ** random.uniform(0.6, 1.3), leaf.leaf, leaf.leaf)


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
