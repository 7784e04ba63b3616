"""Things that lie about in photos and are not leaves."""

import cv2
import numpy as np

from datasets.drawing.leaves import Cutout, turned
from datasets.drawing.textures import Random, blend, blur, log_uniform, near, noise, pick
from lesionkit.regions import Size

SKINS = [(225, 175, 150), (190, 135, 105), (120, 80, 60)]


def with_things(random: Random, background: np.ndarray, count: int) -> np.ndarray:
    size = Size.of(background)
    picture = background.astype(np.float32)
    for _ in range(count):
        length_px = max(24, round(np.sqrt(size.area_px) * log_uniform(random, 0.12, 0.9)))
        thing = turned(_thing(random, length_px), pick(random, [0, 90, random.uniform(0, 360)]))
        x, y = random.uniform(0, size) - np.divide(Size.of(thing.leaf), 2)
        move = np.array([[1, 0, x], [0, 1, y]])
        pixels, cover = (cv2.warpAffine(part.astype(np.float32), move, size) for part in (thing.pixels, thing.leaf))
        shadow = blur(np.roll(cover, random.integers(-9, 10, 2), (0, 1)), 4)
        picture = blend(picture * (1 - random.uniform(0, 0.5) * shadow)[..., None], pixels, cover**3)
    return picture


def _thing(random: Random, length_px: int) -> Cutout:
    """A card, ruler, pen, coin, lid, finger or stone. Only cards and discs may be green."""
    kind = pick(random, ["card", "card", "stick", "disc", "finger", "lump", "lump"])
    slimness = {"card": random.uniform(1, 2), "stick": random.uniform(5, 16), "finger": random.uniform(3, 5)}
    size = Size(max(6, round(length_px / slimness.get(kind, 1))), length_px)
    down, across = np.meshgrid(*(np.linspace(-1, 1, side) for side in size[::-1]), indexing="ij")
    colour = pick(random, [random.uniform(10, 250, 3), np.full(3, random.uniform(20, 250))])
    inside, light = np.ones(size[::-1], bool), 1 + random.uniform(0, 0.2) * noise(random, size, length_px)
    if kind == "disc":
        radius = np.hypot(across, down)
        inside, light = radius < 1, light + random.uniform(0, 0.25) * np.sin(radius * random.uniform(4, 20))
    elif kind == "finger":
        inside, colour = across**2 + down**8 < 1, near(random, pick(random, SKINS), 4)
        light = 1.05 - 0.3 * across**2 + 0.04 * noise(random, size, length_px / 5, 4, stretch=0.3)
    elif kind == "stick":
        colour = np.sort(colour)[pick(random, [[2, 0, 1], [0, 1, 2]])]
    elif kind == "lump":
        inside = np.hypot(across, down) + 0.13 * noise(random, size, length_px / 2.5, 2).clip(-2, 2) < 0.75
        colour = np.sort(colour)[pick(random, [[1, 0, 2], [0, 1, 2], [0, 0, 2]])]
        light = light + random.uniform(0.02, 0.3) * noise(random, size, log_uniform(random, 2, 40), 3)
    pixels = (colour * light[..., None]).clip(0, 255).astype(np.uint8)
    if kind in ("card", "stick"):
        _print_on(random, pixels)
    return Cutout(blur(pixels, 0.6), inside, np.zeros_like(inside))


def _print_on(random: Random, pixels: np.ndarray) -> None:
    size, ink = Size.of(pixels), pick(random, [(20, 20, 25), (240, 240, 240)])
    pattern = pick(random, ["none", "ticks", "code", "patches"])
    if pattern == "ticks":
        pixels[:: random.integers(4, 12), : size.width // 3] = ink
    elif pattern != "none":
        cells = int(random.integers(4, 22))
        code = 255 * random.integers(2, size=(cells, cells, 1)).repeat(3, 2)
        squares = code if pattern == "code" else random.integers(256, size=(4, 6, 3))
        part = pixels[size.height // 8 : -size.height // 8, size.width // 8 + 1 : -size.width // 8]
        part[:] = cv2.resize(squares.astype(np.uint8), Size.of(part), interpolation=cv2.INTER_NEAREST)
