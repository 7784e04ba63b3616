"""A classifier's training.html: the learning curves, its worst answers, and the pictures that were made up."""

from collections.abc import Mapping
from pathlib import Path

from lesionkit.classify.classifier import Classifier
from lesionkit.evaluation.classes.answering import worst_first
from lesionkit.evaluation.classes.page import Explained, thumbnail_of, with_grad_cam
from lesionkit.evaluation.classes.scores import Answer
from lesionkit.parallel import each
from lesionkit.report.pages import write_page
from lesionkit.training.classes.corpus import ClassCorpus
from lesionkit.training.classes.crops import Sample
from lesionkit.training.history import Point
from lesionkit.training.page import SAMPLE_COUNT, curves_of


def write_training_page(
    folder: Path,
    classifier: Classifier,
    corpus: ClassCorpus,
    answers: Mapping[str, list[Answer]],
    points: list[Point],
    generated: Mapping[str, list[Sample]],
    more: Mapping[str, object],
) -> None:
    cases = [case for own in corpus.val.values() for case in own]
    given = [answer for own in answers.values() for answer in own]

    def explained(place: int) -> Explained:
        return Explained(given[place], with_grad_cam(classifier, cases[place].photo))

    made_up = [
        (kind, corpus.class_names[sample.label], thumbnail_of(sample.pixels()))
        for kind, samples in generated.items()
        for sample in samples[:: -(-len(samples) // SAMPLE_COUNT)]
    ]
    samples = list(each(explained, worst_first(given)[:SAMPLE_COUNT], "Drawing"))
    content = {"samples": samples, "made_up": made_up, **curves_of(points, "classes"), **more}
    write_page(folder / "training.html", "classifier_training.html", **content)
