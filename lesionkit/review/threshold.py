"""The model's regions at another lesion threshold. The network runs once for a photo, so a slider can follow."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from lesionkit.card.reading import look_for_card
from lesionkit.data.photos import Photo
from lesionkit.errors import InputError
from lesionkit.models.model import InstanceModel, Model, Prediction, load_model
from lesionkit.regions import Regions
from lesionkit.segment.passes import MIN_DECODED_PX
from lesionkit.severity.one_photo import counted_classes
from lesionkit.severity.results import Run


class Rethresholder:
    def __init__(self, run: Run) -> None:
        self._model, self._classes = None, run.tabulator.lesion_classes
        with suppress(InputError):  # it may have been deleted
            model = load_model(run.model_folder) if run.model_folder else None
            if model and model.card.weights_id == run.facts["model_id"]:
                self._model = model.with_lesion_classes(self._classes).changed(view=run.view)
        self.threshold = self._model.card.lesion_threshold if self._model else None
        self._seen = lru_cache(maxsize=2)(self._see)

    def regions(self, photo: Photo, threshold: float) -> Regions:
        if not self._model:
            raise InputError("The model that made these results is not at hand, so its threshold cannot be moved.")
        return counted_classes(self._seen(photo)(self._model.at_threshold(threshold)).decoded, self._classes)

    def _see(self, photo: Photo) -> Callable[[Model], Prediction]:
        assert self._model
        photo = replace(photo, hidden=look_for_card(photo, photo.read(MIN_DECODED_PX), False).pixels)
        if isinstance(self._model, InstanceModel):
            return lambda model: model.predict(photo)
        look = self._model.look(photo)
        return lambda model: model.interpret(photo, look)
