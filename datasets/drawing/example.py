"""Draw the example set.

usage: python -m datasets.drawing.example FOLDER
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from datasets.drawing import backgrounds, symptoms
from datasets.drawing.leaves import draw_leaf, turned
from datasets.drawing.scene import Scene
from lesionkit.data.labels.coco import CocoWriter, annotations_of
from lesionkit.regions import Size

SIZE = Size(800, 600)
# A photo's background, and the symptom on each of its leaves.
PHOTOS = {
    "plot-1/healthy.jpg": (backgrounds.soil, [None]),
    "plot-1/few-spots.jpg": (backgrounds.sheet, [partial(symptoms.spots, count=5)]),
    "plot-1/spots.jpg": (backgrounds.canopy, [partial(symptoms.spots, count=14)]),
    "plot-1/two-leaves.jpg": (backgrounds.sheet, [partial(symptoms.spots, count=9), None]),
    "plot-2/many-spots.jpg": (backgrounds.soil, [partial(symptoms.spots, count=45)]),
    "plot-2/blight.jpg": (backgrounds.canopy, [partial(symptoms.blight, share=0.16)]),
    "plot-2/late-blight.jpg": (backgrounds.sheet, [partial(symptoms.blight, share=0.45)]),
    "plot-2/yellowing.jpg": (backgrounds.wood, [partial(symptoms.yellowing, share=0.3)]),
    "plot-2/bare-soil.jpg": (backgrounds.soil, []),
}


def draw_example_set(folder: Path, seed: int = 1) -> None:
    labels = CocoWriter(("leaf", "lesion"), "Drawn by lesionkit's generator. These are not photographs.")
    for number, (name, (background, diseases)) in enumerate(PHOTOS.items()):
        random = np.random.default_rng([seed, number])
        scene = Scene(background(random, SIZE))
        for position, disease in enumerate(diseases):
            alone = len(diseases) == 1
            leaf = draw_leaf(random, 600 if alone else 440)
            leaf = turned(disease(random, leaf) if disease else leaf, random.uniform(-15, 15) + 90 * alone)
            scene.place(random, leaf, SIZE.width * (position + 0.5) / len(diseases), SIZE.height / 2, shadow=0.35)
        path = folder / "photos" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(scene.photo()).save(path, quality=88)
        labels.add(f"photos/{name}", SIZE, annotations_of(scene.regions()))
    labels.write(folder / "labels.json")


if __name__ == "__main__":
    draw_example_set(Path(sys.argv[1]))
