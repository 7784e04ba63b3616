"""Small class folders, and a classifier whose workings are known exactly."""

import cv2
import numpy as np
from PIL import Image

from lesionkit.classify.classifier import Classifier
from lesionkit.classify.outputs import Outputs
from lesionkit.models.card import Card, Design
from lesionkit.roles import Roles

SPOT_COLOURS = {"healthy": None, "mildew": (235, 235, 235), "rust": (190, 70, 20)}
TINY_DCNN = "arch: dcnn\nbatch_size: 16\ndesign: {side_px: 32, stages: 3}\n"


def leaf_photo(label, seed, side_px=64):
    """A green disc on grey noise. Only its spots tell the class."""
    random = np.random.default_rng([seed, list(SPOT_COLOURS).index(label)])
    pixels = random.integers(90, 130, (side_px, side_px, 1)).repeat(3, 2).astype(np.uint8)
    cv2.circle(pixels, (side_px // 2, side_px // 2), int(side_px * random.uniform(0.34, 0.42)), (50, 140, 45), -1)
    for x, y in random.uniform(0.3, 0.7, (4 if SPOT_COLOURS[label] else 0, 2)) * side_px:
        cv2.circle(pixels, (int(x), int(y)), side_px // 12, SPOT_COLOURS[label], -1)
    return (pixels + random.normal(0, 6, (side_px, side_px, 1))).clip(0, 255).astype(np.uint8)


def write_classes(folder, counts, first_seed=0, side_px=64):
    for label, count in (dict.fromkeys(SPOT_COLOURS, counts) if isinstance(counts, int) else counts).items():
        (folder / label).mkdir(parents=True, exist_ok=True)
        for seed in range(first_seed, first_seed + count):
            Image.fromarray(leaf_photo(label, seed, side_px)).save(folder / label / f"{seed}.png")
    return folder


def write_telling_backgrounds(folder, first_name="0.png"):
    """Ten healthy leaves on white, and ten with rust on grey."""
    for label, shade in {"healthy": 255, "rust": 215}.items():
        (folder / label).mkdir(parents=True)
        for seed in range(10):
            pixels = leaf_photo(label, seed, 128)
            pixels[np.ptp(pixels, axis=2) == 0] = shade
            Image.fromarray(pixels).save(folder / label / (f"{seed}.png" if seed else first_name))
    return folder


def by_rule(logits_of, class_names=("healthy", "rust"), unfamiliarity=0, **fields):
    """A classifier of 64-pixel squares whose logits, and features, are that function of the pixels."""

    def network(pixels):
        logits = np.float32(logits_of(pixels))
        return Outputs(logits, logits, np.zeros((len(logits), 2, 2), np.float32), np.float32(unfamiliarity))

    card = Card(architecture="dcnn", design=Design(side_px=64), roles=Roles((), None, class_names), **fields)
    return Classifier(card, network)


def by_rust(pixels):
    """Healthy, unless some of the pixels are rust-coloured."""
    return [2, (np.abs(pixels.astype(int) - SPOT_COLOURS["rust"]).max(2) < 30).mean() * 400]
