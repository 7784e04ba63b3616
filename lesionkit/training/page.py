"""training.html: the learning curves, and a few photos with the model's answer beside their labels."""

from dataclasses import replace
from pathlib import Path

from lesionkit.architectures import Output
from lesionkit.data.cases import Case, MaskedCase
from lesionkit.evaluation.scoring import Scores, truth_of
from lesionkit.evaluation.wording import describe
from lesionkit.models.model import Model
from lesionkit.parallel import each
from lesionkit.regions import Regions
from lesionkit.report.pages import write_page
from lesionkit.report.pictures import Picture, Thumbnail, class_colours
from lesionkit.roles import name_key
from lesionkit.training.data.corpus import Corpus
from lesionkit.training.history import Point

SAMPLE_COUNT = 6
CHECK_MEASURES = {"pixels": "Mean IoU", "boxes": "Box AP50", "masks": "Mask AP50", "classes": "Balanced accuracy"}


def write_training_page(
    folder: Path, model: Model, corpus: Corpus, points: list[Point], scores: dict[str, Scores], recipe: str
) -> None:
    unseen = [case for cases in corpus.val.values() for case in cases]
    cases = unseen or corpus.train
    samples = cases[:: -(-len(cases) // SAMPLE_COUNT)]
    write_page(
        folder / "training.html",
        "training.html",
        card=model.card,
        scores={name: (own.photo_count, describe(own)) for name, own in scores.items()},
        **curves_of(points, model.card.output),
        samples=list(each(lambda case: (case.photo.name, *_pictures(case, model, folder)), samples, "Drawing")),
        samples_are_unseen=bool(unseen),
        colours=class_colours(model.class_names),
        recipe=recipe,
    )


def curves_of(points: list[Point], output: Output) -> dict[str, object]:
    return {
        "losses": [(point.step, point.loss) for point in points],
        "checks": [(point.step, point.check_score) for point in points if point.check_score is not None],
        "check_measure": CHECK_MEASURES[output],
    }


def _pictures(case: Case, model: Model, folder: Path) -> tuple[Thumbnail, Thumbnail]:
    """The labels and the model's answer, in the same colours. The answer is saved as an overlay too."""
    prediction = model.predict(case.photo)
    items = prediction.decoded.items
    if model.card.output == "boxes":
        items = tuple(replace(r, mask=None) if r.class_name in model.card.class_names else r for r in items)
    answer = Picture(prediction.pixels, replace(prediction.decoded, items=items))
    answer.save_overlay(folder, case.photo.name)
    spelling = {name_key(name): name for name in model.class_names}
    truth = truth_of(case).items if isinstance(case, MaskedCase) else ()
    known = tuple(replace(r, class_name=spelling[key]) for r in truth if (key := name_key(r.class_name)) in spelling)
    labelled = Picture(prediction.pixels, Regions(case.photo.size, model.class_names, known))
    return labelled.thumbnail(), answer.thumbnail()
