"""A tiny data set whose truth is exact: brown discs and pale squares, painted on the example's healthy leaf."""

import cv2
import numpy as np
from PIL import Image

from lesionkit.data.cases import read_cases
from lesionkit.data.labels.coco import CocoWriter, annotations_of
from lesionkit.detect.instances import Detections
from lesionkit.geometry import connected_regions, rescale, resize
from lesionkit.models.card import Card, Design
from lesionkit.models.model import InstanceModel, Model
from lesionkit.regions import Box, Region, Regions, Size, union
from lesionkit.roles import Roles
from tests.support import EXAMPLE, disc

SIZE = Size(448, 336)
COLOURS = {"rust": (110, 55, 20), "mould": (235, 225, 170)}
PITCH_PX = 15


def spot(name, x, y, diameter):
    return Region(name, Box(x, y, diameter, diameter), disc(diameter) | (name == "mould"))


def write_spotted(folder):
    """Write healthy.png, spots-1.png to spots-3.png, crowded.png and their labels. Give the truth, by photo."""
    [case] = [case for case in read_cases(EXAMPLE / "labels.json") if "healthy" in case.photo.name]
    background, leaf = resize(case.photo.read(), SIZE), rescale(case.regions(), SIZE)
    on_leaf = union(leaf.items, leaf.frame)
    room = cv2.erode(on_leaf.view(np.uint8), np.ones((33, 33), np.uint8))
    random, names = np.random.default_rng(0), list(COLOURS)
    places = [(x, y) for x in range(0, SIZE.width, 22) for y in range(0, SIZE.height, 22) if room[y, x]]
    spots = {"healthy.png": []}
    for number in (1, 2, 3):
        chosen = random.permutation(places)[:16].tolist()
        sizes = random.integers(9, 17, len(chosen)).tolist()
        spots[f"spots-{number}.png"] = [spot(names[i % 2], *chosen[i], sizes[i]) for i in range(len(chosen))]
    grid = [(6 + PITCH_PX * column, 4 + PITCH_PX * row) for column in range(29) for row in range(22)]
    spots["crowded.png"] = [spot(names[random.integers(2)], x, y, 9) for x, y in grid[:600]]

    writer = CocoWriter(tuple(names), "Painted")
    for photo, regions in spots.items():
        pixels = background.copy()
        if photo == "crowded.png":
            pixels[:] = np.median(background[on_leaf], axis=0)
        for region in regions:
            pixels[region.box.slices][region.mask] = COLOURS[region.class_name]
        Image.fromarray(pixels).save(folder / photo)
        writer.add(photo, SIZE, annotations_of(Regions(SIZE, tuple(names), tuple(regions))))
    writer.write(folder / "labels.json")
    return spots, int(on_leaf.sum())


def colour_network(pixels):
    """A stand-in whose answer is known: whatever has little blue is leaf, and whatever is red is lesion."""
    red, _, blue = cv2.split(resize(pixels, Size.of(pixels).times(0.5)).astype(np.float32))
    return np.stack([130 - blue, np.minimum(red - 100, 130 - blue)]) / 8, 0.0


def colour_detector(pixels):
    """Likewise, with a box and a mask for each red patch."""
    found = connected_regions("", (pixels[..., 0] > 100) & (pixels[..., 2] < 130), 8)
    boxes = np.array([(*own.box[:2], own.box.right, own.box.bottom) for own in found], np.float32).reshape(-1, 4)
    masks = np.array([cv2.resize(own.mask.astype(np.float32), (128, 128)) for own in found]).reshape(-1, 128, 128)
    return Detections(boxes, np.full(len(found), 0.9, np.float32), np.zeros(len(found), int), np.float32(0), masks)


def colour_model(kind="pixels", **settings):
    roles = Roles.assign(["leaf", "lesion"] if kind == "pixels" else ["lesion"])
    if kind == "pixels":
        return Model(Card(design=Design(), roles=roles, min_lesion_pct=0.001, **settings), colour_network)
    card = Card(architecture="mask-rcnn", design=Design(photo_span_px=512, max_count=1000), roles=roles, **settings)
    return InstanceModel(card, colour_detector)


GREEN, RED, GROUND = (40, 140, 40), (160, 60, 40), (200, 200, 220)
