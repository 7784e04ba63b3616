"""Putting a classifier to photos whose class is known."""

from collections.abc import Sequence

from lesionkit.classify.classifier import Classifier, Verdict
from lesionkit.data.class_folders import ClassCase, class_key
from lesionkit.evaluation.classes.scores import Answer
from lesionkit.parallel import each


def answer_of(classifier: Classifier, case: ClassCase, verdict: Verdict) -> Answer:
    """The true label takes the classifier's spelling."""
    own = next((name for name in classifier.class_names if class_key(name) == class_key(case.label)), case.label)
    return Answer(case.photo.name, own, verdict.best_label, verdict.label, verdict.score)


def answers_of(classifier: Classifier, cases: Sequence[ClassCase]) -> list[Answer]:
    def answer(case: ClassCase) -> Answer:
        return answer_of(classifier, case, classifier.judge(classifier.seen(case.photo)))

    return list(each(answer, cases, "Scoring"))


def worst_first(answers: Sequence[Answer]) -> list[int]:
    """Their places: the surest mistakes, and then the least sure of the right answers."""
    ranks = [(own.is_right, own.score if own.is_right else -own.score) for own in answers]
    return sorted(range(len(answers)), key=ranks.__getitem__)
