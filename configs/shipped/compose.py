"""Step 3: compose the photos that the sets lack, from cut-out leaves, real and painted symptoms, and new backgrounds.

usage: python -m configs.shipped.compose DATA_FOLDER WORK_FOLDER [COUNT]
"""

import multiprocessing
import sys
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from configs.shipped.materials import Materials, cut_out, dead, grafted, real_ground, with_yellowing_marked
from datasets.drawing import backgrounds, looks, symptoms
from datasets.drawing.leaves import Cutout, draw_leaf, turned
from datasets.drawing.scene import Scene
from datasets.drawing.textures import Random, blend, blur, log_uniform, noise, pick
from datasets.drawing.things import with_things
from lesionkit.regions import Size, union

SIDE_PX = 512


def any_leaf(random: Random, materials: Materials, span_px: float, narrow: bool, plain: bool) -> Cutout:
    kind = random.random()
    if not narrow and kind < 0.3:
        real = materials.sick if kind < 0.21 else materials.coffee if kind < 0.26 else materials.mosaic
        leaf = cut_out(pick(random, real), span_px, log_uniform(random, 0.8, 1.3))
        return with_yellowing_marked(leaf) if real is materials.sick and plain else leaf
    if kind > 0.92:
        leaf = draw_leaf(random, round(span_px * (3.2 if narrow else 1.5)), blade=narrow)
    elif narrow and kind < 0.3:
        leaf = cut_out(pick(random, materials.blades), span_px, random.uniform(1, 2.5))
    else:
        source = materials.healthy if random.random() < 0.85 else materials.coffee
        narrowing = random.uniform(4, 10) if narrow else log_uniform(random, 0.9, 1.6)
        leaf = cut_out(pick(random, source), span_px, narrowing)
    if random.random() < 0.6 and not leaf.lesion.any():
        leaf = looks.recoloured(random, leaf)
    return diseased(random, materials, leaf, plain)


def diseased(random: Random, materials: Materials, leaf: Cutout, plain: bool) -> Cutout:
    """Bronzing needs a `plain` ground. In the field, it cannot be told from evening light."""
    chances = {
        lambda: grafted(random, leaf, pick(random, materials.grafts)): 20,
        lambda: symptoms.spots(random, leaf, stretch=pick(random, [1, 1, 1.3, 2, 5])): 14,
        lambda: symptoms.spots(random, leaf, stretch=pick(random, [1, 1, 3]), palettes=symptoms.HALOED_PALETTES): 5,
        lambda: symptoms.spots(random, leaf, palettes=symptoms.DARK_PALETTES): 3,
        lambda: symptoms.blight(random, leaf): 6,
        lambda: symptoms.blight(random, symptoms.spots(random, leaf)): 4,
        lambda: symptoms.blight(random, leaf, share=random.uniform(0.7, 1)): 2,
        lambda: symptoms.yellowing(random, leaf): 13,
        lambda: symptoms.bronzing(random, leaf): 6 * plain,
        lambda: grafted(random, symptoms.bronzing(random, leaf), pick(random, materials.grafts)): 4 * plain,
        lambda: symptoms.spots(random, symptoms.bronzing(random, leaf)): 4 * plain,
        lambda: symptoms.flecks(random, leaf): 5,
        lambda: pick(random, [symptoms.blight, symptoms.yellowing])(random, leaf, share=1): 4,
        lambda: dead(random, leaf, pick(random, materials.dead_tissue)): 4,
        lambda: leaf: 14,
    }
    return random.choice(list(chances), p=np.divide(list(chances.values()), sum(chances.values())))()


def on_the_plant(random: Random, materials: Materials) -> Scene:
    """A real photo of a healthy leaf, made sick where it grows."""
    entry = pick(random, materials.growing)
    regions = entry.regions()
    leaf = union(regions.of(["leaf"]), regions.frame)
    healthy = Cutout(entry.photo.read(), leaf, np.zeros_like(leaf))
    healthy = healthy.resized(regions.size.times(SIDE_PX / regions.size.area_px**0.5))
    sick = diseased(random, materials, healthy, plain=False)
    scene = Scene(blend(healthy.pixels, sick.pixels, 2 * blur(sick.leaf, 1)))
    scene.leaf, scene.lesion = sick.leaf, sick.lesion
    return scene


def any_ground(random: Random, materials: Materials, size: Size, bare: bool, plain: bool) -> np.ndarray:
    if plain:
        ground = backgrounds.sheet(random, size)
    elif random.random() < 0.35:
        ground = pick(random, [backgrounds.wood, backgrounds.soil, backgrounds.soil])(random, size)
    else:
        ground = real_ground(random, materials, size, bare)
    if random.random() < (0.65 if bare else 0.15):
        ground = with_things(random, ground, round(log_uniform(random, 1, 14 if bare else 3)))
    return backgrounds.with_label(random, ground) if random.random() < (0.25 if bare else 0.07) else ground


def laid_out(random: Random, materials: Materials) -> Scene:
    count = random.choice([0, 1, 2, 3, 4, 6], p=[0.09, 0.74, 0.07, 0.04, 0.03, 0.03])
    narrow = random.random() < 0.14
    aspect = random.uniform(5, 12) if narrow and count == 1 and random.random() < 0.4 else log_uniform(random, 0.6, 1.6)
    size = Size(round(SIDE_PX / aspect**0.5), round(SIDE_PX * aspect**0.5))
    plain = random.random() < (0.64 if count else 0.3)
    scene = Scene(any_ground(random, materials, size, not count, plain))

    columns = count if count < 4 else count // 2
    cell = Size(size.width // max(1, columns), size.height // (1 if count < 4 else 2))
    shadow = pick(random, [0, 0, random.uniform(0.15, 0.5), random.uniform(0.5, 0.95)])
    for index in range(count):
        fill = random.uniform(0.15, 0.5) if count == 1 and random.random() < 0.12 else random.uniform(0.75, 1.08)
        span_px = np.sqrt(cell.area_px) * max(fill, 0.3) * (0.45 if narrow else 0.7)
        leaf = any_leaf(random, materials, span_px, narrow, plain)
        for look, chance in ((looks.unevenly_pale, 0.25), (looks.wrinkled, 0.35), (looks.with_sheen, 0.2)):
            leaf = look(random, leaf) if random.random() < chance else leaf
        upright = 90 * (Size.of(leaf.leaf).width > Size.of(leaf.leaf).height) + random.normal(0, 1.5)
        leaf = turned(leaf, upright if aspect > 2 or random.random() < 0.3 else random.uniform(0, 360))
        own = Size.of(leaf.leaf)
        own = own.times(fill * min(cell.width / own.width, cell.height / own.height))
        slack = np.maximum(0, np.subtract(cell, own)) * random.uniform(-0.45, 0.45, 2)
        centre = np.multiply(cell, (index % columns + 0.5, index // columns + 0.5)) + slack
        scene.place(random, leaf.resized(own), *centre, shadow)
    if random.random() < 0.15:  # the hard shadow of something out of the picture
        shade = (noise(random, size, SIDE_PX / 2, 2) * random.uniform(3, 20)).clip(0, 1)
        scene.pixels *= 1 - random.uniform(0.25, 0.55) * shade[..., None]
    return scene


def write_scenes(materials: Materials, folder: Path, numbers: range) -> None:
    for number in numbers:
        random = np.random.default_rng(number)
        scene = (on_the_plant if random.random() < 0.15 else laid_out)(random, materials)
        Image.fromarray(scene.photo()).save(folder / f"{number}.jpg", quality=92)
        cv2.imwrite(folder / f"{number}.png", scene.leaf.view(np.uint8) + (scene.leaf & scene.lesion))


def main(data: Path, work: Path, count: int) -> None:
    cv2.setNumThreads(0)
    materials, cores = Materials(data, work), multiprocessing.cpu_count()
    (work / "composed").mkdir(exist_ok=True)
    shares = [(materials, work / "composed", range(first, count, cores)) for first in range(cores)]
    with multiprocessing.Pool(cores) as pool:
        pool.starmap(write_scenes, shares)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else 12_000)
