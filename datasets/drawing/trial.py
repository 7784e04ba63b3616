"""Draw an example trial: 4 treatments in 4 blocks, with a leaf from each plot on each of 3 days.

usage: python -m datasets.drawing.trial FOLDER
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

from datasets.drawing import backgrounds, symptoms
from datasets.drawing.leaves import draw_leaf, turned
from datasets.drawing.scene import Scene
from lesionkit.regions import Size

SIZE = Size(512, 384)
# Each treatment's share of the untreated plots' disease, and those plots' diseased share of a leaf on each day.
TREATMENTS = {"Untreated": 1, "Copper": 0.6, "Triazole": 0.3, "Mixture": 0.15}
DAYS = {"2026-06-01": 0.06, "2026-06-11": 0.18, "2026-06-22": 0.36}
BLOCKS = (0.85, 0.95, 1.05, 1.15)


def draw_trial(folder: Path, seed: int = 1) -> None:
    random, lines = np.random.default_rng(seed), ["plot,treatment,block,row,column"]
    for block, pressure in enumerate(BLOCKS, 1):
        for column, treatment in enumerate(random.permutation(list(TREATMENTS)), 1):
            plot = f"{block}0{column}"
            lines.append(f"{plot},{treatment},{block},{block},{column}")
            for day, share in DAYS.items():
                share *= pressure * TREATMENTS[treatment] * random.lognormal(0, 0.12)
                leaf = turned(symptoms.blight(random, draw_leaf(random, 400), share=share), random.uniform(75, 105))
                scene = Scene(backgrounds.sheet(random, SIZE))
                scene.place(random, leaf, SIZE.width / 2, SIZE.height / 2, shadow=0.35)
                (path := folder / "photos" / day / plot / "leaf.jpg").parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(scene.photo()).save(path, quality=88)
    (folder / "layout.csv").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    draw_trial(Path(sys.argv[1]))
