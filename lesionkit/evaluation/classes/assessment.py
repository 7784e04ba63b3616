"""One classifier's scores, with and without the background, and what makes them less than they seem."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from lesionkit.classify.classifier import Classifier
from lesionkit.data.class_folders import ClassCase
from lesionkit.errors import InputError, UnreadablePhotoError
from lesionkit.evaluation.classes.answering import answer_of
from lesionkit.evaluation.classes.background import Masked, leaf_mask, parted
from lesionkit.evaluation.classes.scores import Answer, ClassScores
from lesionkit.models.model import Model
from lesionkit.models.provenance import digest, read_digests
from lesionkit.parallel import each
from lesionkit.wording import counted, some_of

MAX_MASKED_PHOTOS = 1000  # finding leaves takes longer than all the rest


@dataclass(frozen=True)
class ClassifierScores:
    name: str
    scores: ClassScores
    masked: Masked | None  # None if no leaf was found
    cautions: list[str]
    unreadable: dict[str, str]  # the cause, by photo
    answers: list[Answer] = field(repr=False)
    cases: list[ClassCase] = field(repr=False)  # one for each answer
    features: NDArray[np.float32] = field(repr=False)  # likewise

    def describe(self) -> str:
        text, masked = self.scores.describe(), self.masked
        if masked:
            text += (
                f". Leaf alone {masked.leaf_only_accuracy:.1%}, background alone {masked.background_only_accuracy:.1%}"
            )
        return text

    def as_json(self) -> dict[str, Any]:
        more = {"masked": self.masked, "unreadable": self.unreadable, "photos": self.answers}
        return {"model": self.name, "cautions": self.cautions, **msgspec.to_builtins(self.scores), **more}


@dataclass(frozen=True)
class _Views:
    """Of the whole photo and, if it was masked, of its leaf and of its background."""

    case: ClassCase
    answers: list[Answer]
    features: list[NDArray[np.float32]]
    is_unfamiliar: bool


def assess_classifier(
    name: str, classifier: Classifier, cases: Sequence[ClassCase], leaf_model: Model
) -> ClassifierScores:
    unreadable: dict[str, str] = {}
    to_mask = {case.photo.name for case in cases[:: -(-len(cases) // MAX_MASKED_PHOTOS)]}

    def looked_at(case: ClassCase) -> _Views | None:
        try:
            pictures = [classifier.seen(case.photo)]
            if case.photo.name in to_mask and (leaf := leaf_mask(leaf_model, case.photo, classifier.size)).any():
                pictures += parted(pictures[0], leaf)
        except UnreadablePhotoError as error:
            unreadable[case.photo.name] = str(error)
            return None
        verdicts = list(map(classifier.judge, pictures))
        answers = [answer_of(classifier, case, verdict) for verdict in verdicts]
        return _Views(case, answers, [verdict.outputs.features for verdict in verdicts], verdicts[0].is_unfamiliar)

    views = list(filter(None, each(looked_at, cases, "Scoring")))
    if not views:
        raise InputError(f"No photo could be read. {min(unreadable)}: {unreadable[min(unreadable)]}.")
    answers, masked = [own.answers[0] for own in views], None
    if with_leaf := [own for own in views if own.answers[1:]]:
        whole, leaf, background = zip(*(own.answers for own in with_leaf), strict=True)
        masked = Masked.of(whole, leaf, background, np.stack([own.features[2] for own in with_leaf]))

    learned = read_digests(classifier.folder) if classifier.folder else set()
    counts = {
        "The model, or one that it builds on, learned from {} here, so these scores may flatter it.": sum(
            digest(own.case.photo) in learned for own in views
        ),
        "The model is unsure of {} for being unlike those that it learned from.": sum(
            own.is_unfamiliar for own in views
        ),
        "No leaf was found in {}, which the masked figures leave out.": len(to_mask - unreadable.keys())
        - len(with_leaf),
        "{} could not be read.": len(unreadable),
    }
    cautions = [text.format(counted(count, "photo")) for text, count in counts.items() if count]
    if unknown := sorted({answer.true_label for answer in answers} - set(classifier.class_names)):
        cautions.append(f"The model does not know {some_of(unknown)}, so all of those count as wrong.")
    return ClassifierScores(
        name,
        ClassScores.of(answers, classifier.class_names),
        masked,
        cautions + (masked.cautions() if masked else []),
        dict(sorted(unreadable.items())),
        answers,
        [own.case for own in views],
        np.stack([own.features[0] for own in views]),
    )
