"""A loaded model: a photo goes in, and its regions come out."""

import copy
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace as replace_field

from lesionkit.data.photos import Photo
from lesionkit.detect.composing import compose
from lesionkit.detect.instances import MIN_SCORE, InstanceNetwork, find_in_tiles, fitted
from lesionkit.errors import InputError
from lesionkit.geometry import rescale
from lesionkit.models.card import ONNX_FILE, SHIPPED_FOLDER, Card, model_folder, model_name, read_card
from lesionkit.models.runtime import OnnxInstanceNetwork, OnnxNetwork
from lesionkit.regions import Mask, Pixels, Region, Regions, Size, Zoom
from lesionkit.roles import LEAF, Roles
from lesionkit.segment.blending import Network
from lesionkit.segment.doubt import Doubt, assess
from lesionkit.segment.extraction import MIN_LESION_PX, completed, find_leaves, find_lesions
from lesionkit.segment.passes import Look, look, network_input
from lesionkit.segment.touching import separated
from lesionkit.severity.flags import Flag
from lesionkit.tiles import View


@dataclass(frozen=True)
class Prediction:
    pixels: Pixels  # the photo as it was decoded, for drawing on
    decoded: Regions  # on those pixels
    photo_size: Size
    doubt: Doubt
    candidates: Regions | None = None  # a detector's own regions on those pixels, with those that scored too low
    is_by_model: bool = True  # and not from labels

    @property
    def zoom(self) -> Zoom:
        return Zoom(self.decoded.size, self.photo_size)

    @cached_property
    def regions(self) -> Regions:
        """On the photo at its full size."""
        return rescale(self.decoded, self.photo_size)


class Model:
    view = View()
    device, precision = "cpu", "fp32"

    def __init__(self, card: Card, network: Network, folder: Path | None = None) -> None:
        self.card, self.network, self.folder = card, network, folder
        # A model with no leaf class borrows the shipped model's leaves.
        self._leaf_model = self if card.roles.leaf else load_model()

    @property
    def name(self) -> str:
        return model_name(self.folder)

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
            "architecture": self.card.architecture,
            "model_id": self.card.weights_id,
            "device": self.device,
            "precision": self.precision,
            "zoom": self.view.zoom,
            "tile_px": self.view.tile_px,
            "lesion_threshold": self.card.lesion_threshold,
            "min_lesion_pct": self.card.min_lesion_pct,
            "min_lesion_px": MIN_LESION_PX,
        }

    def with_lesion_classes(self, class_names: Sequence[str]) -> "Model":
        """The same model, with only these of its classes counted as disease."""
        return self.with_card(roles=Roles.assign(self.card.class_names, (), class_names)) if class_names else self

    def with_card(self, **changes: object) -> "Model":
        return self.changed(card=replace_field(self.card, **changes))

    def at_threshold(self, threshold: float) -> "Model":
        """The least mean score of a lesion moves along, or lowering the threshold would drop the lesions it widens."""
        least, own, new = (p / (1 - p) for p in (self.card.min_lesion_score, self.card.lesion_threshold, threshold))
        moved = least * new / own
        return self.with_card(lesion_threshold=threshold, min_lesion_score=moved / (1 + moved))

    def changed(self, **attributes: object) -> "Model":
        changed = copy.copy(self)
        vars(changed).update(attributes)
        changed._leaf_model = changed if self._leaf_model is self else self._leaf_model
        return changed

    def look(self, photo: Photo) -> Look:
        return look(photo, self.network, self.card, self.view)

    def predict(self, photo: Photo) -> Prediction:
        return self.interpret(photo, self.look(photo))

    def interpret(self, photo: Photo, seen: Look) -> Prediction:
        leaf_look = seen if self._leaf_model is self else self._leaf_model.look(photo)
        size, photo_size = Size.of(seen.pixels), photo.size
        found = Regions(Size.of(leaf_look.pixels), (LEAF,), tuple(find_leaves(leaf_look, LEAF)))
        leaves: list[Region] = list(rescale(found, size).items)
        others = find_lesions(seen, self.card, max((leaf.area_px for leaf in leaves), default=size.area_px))
        leaves = completed(leaves, [region for region in others if region.class_name in (self.roles.lesion or ())])
        if (opaque := photo.opaque(size)) is not None:
            leaves, others = _within(opaque, leaves), _within(opaque, others)
        doubt = assess(seen, leaf_look, self.card, leaves, photo_size)
        leaves, may_touch = separated(leaves)
        from_above = photo.is_map and self._leaf_model.folder == SHIPPED_FOLDER
        doubt = replace(doubt, flags=(*doubt.flags, *[Flag.LEAVES_TOUCHING] * may_touch, *[Flag.MAP] * from_above))
        return Prediction(seen.pixels, Regions(size, self.class_names, (*leaves, *others)), photo_size, doubt)


class InstanceModel(Model):
    """Finds each lesion apart. The shipped model gives the leaves, and the pixels inside a box that has no mask."""

    def __init__(self, card: Card, network: InstanceNetwork, folder: Path | None = None) -> None:
        self._leaf_model = load_model()
        self.card, self.find, self.folder = card, network, folder

    @property
    def facts(self) -> dict[str, object]:
        own = {key: value for key, value in super().facts.items() if not key.startswith("min_lesion")}
        return own | {"max_count": self.card.design.max_count, "outlining_model_id": self._leaf_model.card.weights_id}

    def candidates(self, pixels: Pixels, zoom: float = 1) -> tuple[list[Region], bool]:
        """On these pixels, the strongest first; and whether a limit may have cut off any that would count."""
        design, size = self.card.design, Size.of(pixels)
        assert design.photo_span_px
        if design.side_limits_px:
            seen = fitted(pixels, *(zoom * side for side in design.side_limits_px))
        else:
            seen = network_input(pixels, zoom * design.photo_span_px / math.sqrt(size.area_px))
        return self.candidates_in(seen, size)

    def candidates_in(self, seen: Pixels, size: Size) -> tuple[list[Region], bool]:
        """Likewise, for pixels that are already at the network's scale, and on a copy of `size`."""
        regions, cut_score = find_in_tiles(self.find, self.view, seen, self.card.class_names, size)
        return regions, cut_score >= max(MIN_SCORE, self.card.lesion_threshold)

    def predict(self, photo: Photo) -> Prediction:
        general, span_px = self._leaf_model.predict(photo), self.card.design.photo_span_px or 0
        zoom = self.view.zoom_at(span_px / math.sqrt(photo.size.area_px))
        needed_px = min(photo.size.area_px, (zoom * span_px) ** 2)
        pixels = general.pixels if general.decoded.size.area_px >= needed_px else photo.read(needed_px)
        candidates, cut_off = self.candidates(pixels, zoom)
        regions, doubt = compose(self.card, candidates, rescale(general.decoded, Size.of(pixels)), general.doubt)
        if (opaque := photo.opaque(regions.size)) is not None:
            regions = replace(regions, items=tuple(_within(opaque, regions.items)))
        if cut_off:
            doubt = replace(doubt, flags=(*doubt.flags, Flag.COUNT_CUT_OFF))
        return Prediction(pixels, regions, photo.size, doubt, replace(regions, items=tuple(candidates)))


def _within(opaque: Mask, regions: Sequence[Region]) -> list[Region]:
    """Transparent pixels are background, whatever the network makes of the white that stands in for them."""
    clipped = (replace(region, mask=region.pixels & opaque[region.box.slices]) for region in regions)
    return [new for new, old in zip(clipped, regions, strict=True) if new.area_px or not old.area_px]


ModelLike = Model | str | os.PathLike[str] | None


def load_model(model: ModelLike = None) -> Model:
    """Load a model folder, or the shipped model. Load once and pass it on, to save time over many calls."""
    if isinstance(model, Model):
        return model
    if not isinstance(model, str | os.PathLike | None):
        raise InputError("A loaded classifier cannot find lesions. Give it to classify_photos, or as `classifier`.")
    folder = model_folder(model)
    return open_model(read_card(folder), folder)


def open_model(card: Card, folder: Path) -> Model:
    if card.output == "classes":
        raise InputError(
            f"{folder} is a classifier: it names a disease, and does not find lesions. "
            "Use it with `lesionkit classify --model`, or `lesionkit severity --classifier`."
        )
    if card.output == "pixels":
        return Model(card, OnnxNetwork(folder / ONNX_FILE), folder)
    return InstanceModel(card, OnnxInstanceNetwork(folder / ONNX_FILE), folder)
