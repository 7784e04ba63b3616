"""Step 6: make a model folder of the distilled network, and score it.

usage: python -m configs.shipped.package MODEL_FOLDER
"""

import sys
from pathlib import Path

from msgspec.structs import replace
from safetensors.torch import load_file

from configs.shipped.distil import STUDENT_FILE
from configs.shipped.lessons import CARD, DATA, RECIPE, examples_of, photos_of
from lesionkit import __version__
from lesionkit.data.cases import read_cases
from lesionkit.evaluation.scoring import score
from lesionkit.models.model import open_model
from lesionkit.models.provenance import digest, write_digests
from lesionkit.segment.unet import UNet
from lesionkit.training.data.examples import Example
from lesionkit.training.pixels.familiarity import learn_familiarity
from lesionkit.training.run import for_card
from lesionkit.training.weights import export


def main(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    network = UNet(CARD.design, len(CARD.class_names), pretrained=False).eval()
    network.load_state_dict(load_file(STUDENT_FILE))
    examples = {source: examples_of(source) for source in RECIPE["shares"]}
    familiar = [example for group in examples.values() for example in group if isinstance(example, Example)]
    limit = learn_familiarity(network, familiar, CARD, None)
    card = replace(CARD, unfamiliar_above=limit, weights_id=export(network, folder, familiar[0].pixels()))

    entries = [entry for source in examples for entry in photos_of(source)]
    write_digests(folder, {digest(getattr(entry, "photo", entry)) for entry in entries})
    model = open_model(card, folder)
    scores = {name: for_card(score(model, read_cases(DATA / name)), None) for name in RECIPE["val"]}
    counts = {source: len(group) for source, group in examples.items()}
    training = {"lesionkit": __version__, "photos": counts, "crop_px": RECIPE["crop_px"], **RECIPE["student"]}
    replace(card, training=training, scores=scores).write(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
