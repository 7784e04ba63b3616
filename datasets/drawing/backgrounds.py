"""What leaves are photographed on."""

import cv2
import numpy as np

from datasets.drawing.leaves import draw_leaf, turned
from datasets.drawing.scene import Scene
from datasets.drawing.textures import Random, blend, blur, log_uniform, near, noise, pick
from lesionkit.regions import Size

SHEETS = [
    (250, 250, 250),
    (225, 222, 215),
    (150, 145, 152),
    (120, 112, 125),
    (20, 20, 22),
    (20, 30, 190),
    (70, 75, 140),
]


def sheet(random: Random, size: Size) -> np.ndarray:
    """Paper, cloth or a scanner's lid: flat, shaded or grainy, and any colour but a leaf's."""
    red, green, blue = colour = (
        near(random, pick(random, SHEETS)) if random.random() < 0.8 else random.uniform(0, 255, 3)
    )
    if green > max(red * 0.9, blue * 1.1):
        colour = np.array([red, blue, green])
    if random.random() < 0.25:
        return np.full((size.height, size.width, 3), pick(random, [colour, colour, 255, 255, 0]), np.float32)
    grain = log_uniform(random, 0.004, 0.13) * noise(random, size, random.uniform(1, 3.5))
    return (colour * (1 + grain + random.uniform(0, 0.1) * noise(random, size, max(size)))[..., None]).astype("f4")


def wood(random: Random, size: Size) -> np.ndarray:
    grain = 0.1 * noise(random, size, random.uniform(6, 30), 3, stretch=25) + 0.02 * noise(random, size, 1.5)
    return near(random, pick(random, [(170, 125, 80), (110, 72, 45), (205, 175, 130)])) * (1 + grain)[..., None]


def soil(random: Random, size: Size) -> np.ndarray:
    clods = noise(random, size, random.uniform(10, 45), 4)
    light = 0.1 * clods + random.uniform(0.1, 0.35) * (clods - np.roll(clods, (2, 2), (0, 1)))
    earth = near(random, pick(random, [(112, 88, 66), (74, 60, 50), (150, 100, 72), (150, 135, 112)]), 4)
    ground = earth * (1 + light + 0.05 * noise(random, size, 1.5))[..., None]
    straw = np.zeros(size[::-1], np.uint8)
    for start in random.uniform(0, size, (random.integers(25), 2)):
        end = start + random.normal(0, max(size) / 14, 2)
        cv2.line(straw, start.astype(int), end.astype(int), 200, int(random.integers(1, 4)), cv2.LINE_AA)
    return blend(ground, near(random, (186, 164, 118)), straw / 255)


def canopy(random: Random, size: Size) -> np.ndarray:
    """Soil with other plants on it, out of focus."""
    small = size.times(0.25)
    scene = Scene(soil(random, small))
    for _ in range(random.integers(8, 22)):
        leaf = draw_leaf(random, round(max(small) * random.uniform(0.15, 0.35)), blade=random.random() < 0.3)
        scene.place(random, turned(leaf, random.uniform(0, 360)), *random.uniform(0, small), shadow=0.5)
    return blur(cv2.resize(scene.pixels, size, interpolation=cv2.INTER_CUBIC), max(size) / 130) * 0.8


def with_label(random: Random, background: np.ndarray) -> np.ndarray:
    """Add a plot's label card."""
    size = Size.of(background)
    picture = background.clip(0, 255).astype(np.uint8)
    width = int(min(size) * random.uniform(0.25, 0.8))
    x, y = (int(random.uniform(0, side - width / 2)) for side in size)
    paper = near(random, pick(random, [(245, 245, 240), (245, 245, 240), (240, 215, 70), (230, 120, 130)]), 3)
    cv2.rectangle(picture, (x, y), (x + width, y + width // 2), paper.tolist(), -1)
    text, origin = f"Plot {random.integers(100, 999)}", (x + width // 12, y + width // 3)
    cv2.putText(picture, text, origin, cv2.FONT_HERSHEY_SIMPLEX, width / 170, (25, 25, 40), 1 + width // 90)
    return picture.astype(np.float32)
