"""A classifier's report: its figures, its mistakes with their heat maps, and its features in a plane."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lesionkit.classify.classifier import Classifier
from lesionkit.classify.heat import grad_cam, occlusion, painted
from lesionkit.data.photos import Photo
from lesionkit.evaluation.classes.answering import worst_first
from lesionkit.evaluation.classes.assessment import ClassifierScores
from lesionkit.evaluation.classes.background import leaf_mask, parted
from lesionkit.evaluation.classes.scores import Answer
from lesionkit.geometry import resize
from lesionkit.models.model import Model
from lesionkit.parallel import each
from lesionkit.regions import Pixels, Regions, Size
from lesionkit.report.pages import write_page
from lesionkit.report.pictures import Picture, Thumbnail

MAX_MISTAKES, MAX_EXAMPLES = 8, 6
PICTURE_PX = 400
MIN_PLOTTED, MAX_PLOTTED = 5, 1500


@dataclass(frozen=True)
class Explained:
    answer: Answer
    pictures: dict[str, Thumbnail]  # by caption


def write_classifier_page(
    path: Path, data_name: str, entries: list[ClassifierScores], classifiers: list[Classifier], leaf_model: Model
) -> None:
    sections = [_section(entry, classifier, leaf_model) for entry, classifier in zip(entries, classifiers, strict=True)]
    write_page(path, "classifier_evaluation.html", data=data_name, models=entries, sections=sections)


def thumbnail_of(pixels: Pixels) -> Thumbnail:
    return Picture(pixels, Regions(Size.of(pixels), ())).thumbnail(PICTURE_PX)


def with_grad_cam(classifier: Classifier, photo: Photo) -> dict[str, Thumbnail]:
    pixels, verdict = photo.read(PICTURE_PX**2), classifier.judge(classifier.seen(photo))
    return {"Photo": thumbnail_of(pixels), "Grad-CAM": thumbnail_of(painted(pixels, grad_cam(verdict), PICTURE_PX))}


def _section(entry: ClassifierScores, classifier: Classifier, leaf_model: Model) -> dict[str, object]:
    def explained(place: int) -> Explained:
        photo = entry.cases[place].photo
        pixels, seen = photo.read(PICTURE_PX**2), classifier.seen(photo)
        background = parted(seen, leaf_mask(leaf_model, photo, classifier.size))[1]
        more = {
            "Occlusion": painted(pixels, occlusion(classifier, seen, classifier.judge(seen)), PICTURE_PX),
            "Background alone": resize(background, Size.of(pixels)),
        }
        pictures = with_grad_cam(classifier, photo) | {name: thumbnail_of(own) for name, own in more.items()}
        return Explained(entry.answers[place], pictures)

    order = worst_first(entry.answers)
    mistakes = [place for place in order if not entry.answers[place].is_right][:MAX_MISTAKES]
    right = [place for place in order if entry.answers[place].is_right]
    by_class = (
        [place for place in right if entry.answers[place].true_label == name] for name in classifier.class_names
    )
    examples = [own[len(own) // 2] for own in by_class if own][:MAX_EXAMPLES]
    shown = list(each(explained, [*mistakes, *examples], "Explaining"))
    step = -(-len(entry.answers) // MAX_PLOTTED)
    return {
        "entry": entry,
        "unsure_below": classifier.card.unsure_below,
        "mistakes": shown[: len(mistakes)],
        "examples": shown[len(mistakes) :],
        "points": list(zip(entry.answers[::step], tsne(entry.features[::step]), strict=False)),
    }


def tsne(features: NDArray[np.float32]) -> Sequence[Sequence[float]]:
    """A place from 0 to 1 on two axes for each photo; none if they are too few or all alike."""
    if len(np.unique(features, axis=0)) < MIN_PLOTTED:
        return []
    from sklearn.manifold import TSNE

    places = TSNE(perplexity=min(30, (len(features) - 1) / 3), random_state=0).fit_transform(features)
    scaled: list[list[float]] = ((places - places.min(0)) / np.ptp(places, axis=0).clip(1e-9)).tolist()
    return scaled
