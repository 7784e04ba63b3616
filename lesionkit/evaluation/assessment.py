"""One model's scores, its speed, and what makes them less than they seem."""

import time
from collections import deque
from dataclasses import dataclass
from typing import Any

from lesionkit.data.cases import Case, MaskedCase
from lesionkit.evaluation.scoring import Scores, score, scored_names
from lesionkit.evaluation.wording import describe
from lesionkit.models.card import SHIPPED_FOLDER
from lesionkit.models.model import Model
from lesionkit.models.provenance import digest, read_digests
from lesionkit.parallel import each
from lesionkit.severity.flags import Flag
from lesionkit.wording import counted

MAX_TIMED_PHOTOS = 32


@dataclass(frozen=True)
class ModelScores:
    name: str
    scores: Scores
    cautions: list[str]
    photos_per_second: float | None

    @property
    def unreadable(self) -> dict[str, str]:
        return {photo.photo: photo.problem for photo in self.scores.photos if photo.problem}

    def describe(self) -> str:
        return describe(self.scores)

    def as_json(self) -> dict[str, Any]:
        own = {"model": self.name, "cautions": self.cautions, "photos_per_second": self.photos_per_second}
        return own | self.scores.as_json()


def assess(name: str, model: Model, cases: list[Case]) -> ModelScores:
    scores = score(model, cases)
    readable = [case for case, photo in zip(cases, scores.photos, strict=True) if not photo.problem]
    learned = read_digests(model.folder) if model.folder else set()
    lent = set() if model.card.roles.leaf else read_digests(SHIPPED_FOLDER) - learned
    digests = [digest(case.photo) for case in readable]
    counts = {
        "The model learned from {} here, so these scores flatter it.": sum(key in learned for key in digests),
        "It borrows from the shipped model, which learned from {} here.": sum(key in lent for key in digests),
        "The model found no leaf in {}, which the severity agreement leaves out.": scores.leaf_missed_count,
        "The model gave no severity for {} with a leaf, which the agreement leaves out.": scores.unmeasured_count,
        "The model reached its limit on numbers in {}, so counts and recall may be too low.": sum(
            Flag.COUNT_CUT_OFF in photo.flags for photo in scores.photos
        ),
        "{} could not be read.": scores.unreadable_count,
    }
    cautions = [text.format(counted(count, "photo")) for text, count in counts.items() if count]
    if model.roles.lesion is None or (isinstance(cases[0], MaskedCase) and cases[0].roles.lesion is None):
        cautions.append("Several classes could be disease, so severity is not scored. Name them with --lesion-class.")
    if isinstance(cases[0], MaskedCase):
        cautions += _label_cautions([case for case in cases if isinstance(case, MaskedCase)], model)
    return ModelScores(name, scores, cautions, _photos_per_second(model, readable))


def _label_cautions(cases: list[MaskedCase], model: Model) -> list[str]:
    true_names, own_names = scored_names(cases[0].roles, model.roles)
    cautions = []
    if boxed_count := sum(case.only_boxes for case in cases):
        where = counted(boxed_count, "photo")
        cautions.append(f"A box is not an area, so masks and severity are not scored in {where} with only boxes.")
    if boxed_count < len(cases) and model.card.output == "boxes":
        cautions.append("The model finds only boxes. Its IoU and severity are of the shipped model's outlines in them.")
    if unknown := [name for name, scored_as in true_names.items() if scored_as not in own_names.values()]:
        cautions.append(f"The model does not know {', '.join(unknown)}, so all of those count as missed.")
    if any(len(set(names.values())) < len(names) for names in (true_names, own_names)):
        cautions.append(
            "The model and the labels name their classes differently, so all disease is scored as one class. "
            "That is easier than telling the classes apart."
        )
    return cautions


def _photos_per_second(model: Model, cases: list[Case]) -> float | None:
    """Timed after scoring, so that the model is warm and the comparing is left out."""
    sample = cases[:: len(cases) // (MAX_TIMED_PHOTOS + 1) + 1]
    started = time.perf_counter()
    deque(each(lambda case: model.predict(case.photo), sample, "Timing"), maxlen=0)
    return len(sample) / (time.perf_counter() - started) if sample else None
