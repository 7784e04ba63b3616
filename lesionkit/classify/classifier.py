"""A loaded classifier: pixels go in, and a label with its score comes out."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lesionkit.classify.framing import framed, needed_area_px
from lesionkit.classify.outputs import UNSURE, ClassNetwork, Outputs
from lesionkit.data.photos import Photo
from lesionkit.errors import InputError
from lesionkit.geometry import resize
from lesionkit.models.card import ONNX_FILE, Card, model_folder, model_name, read_card
from lesionkit.models.runtime import OnnxClassNetwork
from lesionkit.regions import Pixels, Region, Size

HOW_TO_TRAIN = "Train one on a folder for each class: lesionkit train FOLDERS --arch classifier"


@dataclass(frozen=True)
class Verdict:
    label: str  # `best_label`, or `unsure`
    best_label: str
    score: float  # the calibrated chance that `best_label` is right
    is_unfamiliar: bool  # unlike every training photo, so that the score means little
    chances: NDArray[np.float64]  # one for each class
    outputs: Outputs


@dataclass(frozen=True)
class Classifier:
    """Any number of threads may use it at once."""

    card: Card
    network: ClassNetwork
    folder: Path | None = None

    @property
    def name(self) -> str:
        return model_name(self.folder)

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.card.class_names

    @property
    def size(self) -> Size:
        """What the network sees of a photo, whatever its shape."""
        assert self.card.design.side_px
        return Size(self.card.design.side_px, self.card.design.side_px)

    @property
    def facts(self) -> dict[str, object]:
        """What a run's record says of the classifier."""
        return {
            "model": self.name,
            "architecture": self.card.architecture,
            "model_id": self.card.weights_id,
            "classes": list(self.class_names),
            "unsure_below": self.card.unsure_below,
        }

    def seen(self, photo: Photo) -> Pixels:
        return squared(photo, self.size.width)

    def judge(self, pixels: Pixels) -> Verdict:
        card, outputs = self.card, self.network(pixels if Size.of(pixels) == self.size else resize(pixels, self.size))
        logits = outputs.logits.astype(np.float64) / card.temperature
        chances = np.exp(logits - np.logaddexp.reduce(logits))  # SciPy's softmax would slow every command's start
        best_label, score = self.class_names[int(chances.argmax())], round(float(chances.max()), 4)
        is_unfamiliar = card.unfamiliar_above is not None and float(outputs.unfamiliarity) > card.unfamiliar_above
        is_sure = score >= card.unsure_below and not is_unfamiliar
        return Verdict(best_label if is_sure else UNSURE, best_label, score, is_unfamiliar, chances, outputs)

    def of_leaves(self, photo: Photo, leaves: list[Region], size: Size) -> list[dict[str, str | float | None]]:
        """Each leaf's columns. The leaves are on a copy of the photo of `size`."""
        if not leaves:
            return []
        pixels = photo.read(needed_area_px(leaves, size, self.size.width))
        verdicts = (self.judge(framed(pixels, leaf, leaves, size, self.size)) for leaf in leaves)
        return [{"disease": own.label, "disease_score": None if own.is_unfamiliar else own.score} for own in verdicts]


def squared(photo: Photo, side_px: int) -> Pixels:
    """The whole photo, pressed into a square, since a crop could cut off the only lesion."""
    size = photo.size
    return resize(photo.read(side_px**2 * max(size) / min(size)), Size(side_px, side_px))


ClassifierLike = Classifier | str | os.PathLike[str] | None


def is_classifier(model: object) -> bool:
    if isinstance(model, str | os.PathLike):
        return read_card(model_folder(model)).output == "classes"
    return isinstance(model, Classifier)


def load_classifier(model: ClassifierLike) -> Classifier:
    """Load a classifier's folder. Load once and pass it on, to save time over many calls."""
    if isinstance(model, Classifier):
        return model
    if model is None:
        raise InputError(f"No classifier is shipped, since the classes are yours, so give --model. {HOW_TO_TRAIN}")
    if not is_classifier(model):
        raise InputError(f"{getattr(model, 'name', model)} finds lesions, and is not a classifier. {HOW_TO_TRAIN}")
    return open_classifier(read_card(Path(model)), Path(model))


def open_classifier(card: Card, folder: Path) -> Classifier:
    return Classifier(card, OnnxClassNetwork(folder / ONNX_FILE), folder)
