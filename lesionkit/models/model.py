"""A loaded model: a photo goes in, and its regions come out."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace as replace_field

from lesionkit.data.photos import Photo
from lesionkit.geometry import rescale
from lesionkit.models.card import ONNX_FILE, SHIPPED_FOLDER, Card, model_folder, read_card
from lesionkit.models.runtime import OnnxNetwork
from lesionkit.regions import Pixels, Region, Regions, Size, Zoom
from lesionkit.roles import LEAF, Roles
from lesionkit.segment.colour import with_dead_leaves
from lesionkit.segment.doubt import Doubt, assess
from lesionkit.segment.extraction import MIN_LESION_PX, completed, find_leaves, find_lesions
from lesionkit.segment.passes import Look, Network, look


@dataclass(frozen=True)
class Prediction:
    pixels: Pixels  # the photo as it was decoded, for drawing on
    decoded: Regions  # on those pixels
    photo_size: Size
    doubt: Doubt
    candidates: Regions | None = None  # a detector's own regions on those pixels, with those that scored too low

    @property
    def zoom(self) -> Zoom:
        return Zoom(self.decoded.size, self.photo_size)

    @cached_property
    def regions(self) -> Regions:
        """On the photo at its full size."""
        return rescale(self.decoded, self.photo_size)


class Model:
    def __init__(self, card: Card, network: Network, folder: Path | None = None) -> None:
        self.card, self.network, self.folder = card, network, folder
        # A model with no leaf class borrows the shipped model's leaves.
        self._leaf_model = self if card.roles.leaf else load_model()

    @property
    def name(self) -> str:
        return "default" if self.folder == SHIPPED_FOLDER else self.folder.resolve().name if self.folder else "unsaved"

    @property
    def roles(self) -> Roles:
        return replace(self.card.roles, leaf=(LEAF,))

    @property
    def class_names(self) -> tuple[str, ...]:
        return (LEAF, *self.card.roles.non_leaf)

    @property
    def facts(self) -> dict[str, object]:
        """What a run's record says of the model."""
        return {
            "model": self.name,
            "model_id": self.card.weights_id,
            "precision": "fp32",
            "lesion_threshold": self.card.lesion_threshold,
            "min_lesion_pct": self.card.min_lesion_pct,
            "min_lesion_px": MIN_LESION_PX,
        }

    def with_lesion_classes(self, class_names: Sequence[str]) -> "Model":
        """The same model, with only these of its classes counted as disease."""
        roles = Roles.assign(self.card.class_names, (), class_names)
        return Model(replace_field(self.card, roles=roles), self.network, self.folder) if class_names else self

    def look(self, photo: Photo) -> Look:
        return look(photo, self.network, self.card)

    def predict(self, photo: Photo) -> Prediction:
        return self.interpret(photo, self.look(photo))

    def interpret(self, photo: Photo, seen: Look) -> Prediction:
        leaf_look = seen if self._leaf_model is self else self._leaf_model.look(photo)
        size, photo_size = Size.of(seen.pixels), photo.size
        found = Regions(Size.of(leaf_look.pixels), (LEAF,), tuple(find_leaves(leaf_look, LEAF)))
        leaves: list[Region] = list(rescale(found, size).items)
        if self.card.brown_leaves_are_dead and self.roles.lesion:
            seen = with_dead_leaves(seen, self.roles.lesion[0], leaves)
        others = find_lesions(seen, self.card, leaves)
        leaves = completed(leaves, [region for region in others if region.class_name in (self.roles.lesion or ())])
        doubt = assess(seen, leaf_look, self.card, leaves, photo_size)
        return Prediction(seen.pixels, Regions(size, self.class_names, (*leaves, *others)), photo_size, doubt)


ModelLike = Model | str | os.PathLike[str] | None


def load_model(model: ModelLike = None) -> Model:
    """Load a model folder, or the shipped model. Load once and pass it on, to save time over many calls."""
    if isinstance(model, Model):
        return model
    folder = model_folder(model)
    return Model(read_card(folder), OnnxNetwork(folder / ONNX_FILE), folder)
