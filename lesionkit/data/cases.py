"""Photos with their truth, which is either masks or a rated severity. Training and evaluation both start here."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from lesionkit.data.finding import PathLike
from lesionkit.data.labels.formats import read_labels
from lesionkit.data.labels.label_set import Effect, Fault, LabelledPhoto, LabelSet
from lesionkit.data.labels.whole_leaves import Drawing, drawing_of, whole_leaves
from lesionkit.data.photos import Photo
from lesionkit.data.ratings import RatedCase as RatedCase
from lesionkit.data.ratings import is_table, read_ratings
from lesionkit.data.results.reviewed import is_results, read_reviewed
from lesionkit.errors import InputError
from lesionkit.regions import Regions
from lesionkit.roles import LEAF, Roles
from lesionkit.wording import counted, some_of

log = logging.getLogger(__name__)

HEALTHY, SKIP = UNLABELLED_CHOICES = ("healthy", "skip")


@dataclass(frozen=True)
class MaskedCase:
    roles: Roles  # in the file's names
    labels: LabelledPhoto
    drawing: Drawing
    only_boxes: bool = False  # some label here lacks a mask, or every one in the file does
    is_by_model: bool = False  # accepted in review as the model drew it, so it cannot score that model

    @property
    def photo(self) -> Photo:
        return self.labels.photo

    @property
    def split(self) -> str | None:
        return self.labels.split

    def boxes(self, with_others: bool = False) -> Regions:
        """The lesions' boxes, whether or not they have masks."""
        names, regions = self.roles.non_leaf if with_others else self.roles.lesion or (), self.labels.regions()
        return Regions(regions.size, names, tuple(replace(region, mask=None) for region in regions.of(names)))

    def regions(self, with_others: bool = False) -> Regions:
        """The masks, with every leaf class called `leaf` and every leaf whole."""
        roles = self.roles
        names = roles.non_leaf if with_others else roles.lesion or ()
        self.refuse_boxes((*roles.leaf, *names))
        regions = self.labels.regions()
        leaves = whole_leaves(regions, roles, self.drawing)
        return Regions(regions.size, (LEAF, *names) if roles.leaf else names, (*leaves, *regions.of(names)))

    def refuse_boxes(self, class_names: Sequence[str]) -> None:
        for label in self.labels.boxes_among(class_names):
            raise InputError(
                f"A '{label.class_name}' in {self.photo.name} is only a box, and a box is not an area. "
                "Export the labels with polygons or masks."
            )


Case = MaskedCase | RatedCase


def read_cases(
    data: PathLike,
    photo_folder: PathLike | None = None,
    leaf_classes: Sequence[str] = (),
    lesion_classes: Sequence[str] = (),
    unlabelled: str | None = None,
) -> list[Case]:
    """Read labels, ratings or reviewed results. Faults that would make a figure wrong are raised, others logged."""
    path, folder = Path(data), Path(photo_folder) if photo_folder else None
    if is_table(path):
        return list(read_ratings(path, folder))
    if is_results(path):
        labels, rated, accepted = read_reviewed(path, folder)
        announce((), labels.notes)
        masked = cases_of(labels, (), lesion_classes or ["all"]) if labels.photos else ()
        return [*(replace(case, is_by_model=case.photo.name in accepted) for case in masked), *rated]
    labels = read_labels(path, folder)
    if path.is_dir():
        log.info("Reading %s as %s.", path, labels.format)
    announce(labels.faults, labels.notes)
    if not any(entry.photo.exists for entry in labels.photos):
        where = f"under {folder}" if folder else "beside it"
        raise InputError(f"No photo of {path} was found {where}. Give their folder as --photos.")
    settle_unlabelled(labels, unlabelled)
    return list(cases_of(labels, leaf_classes, lesion_classes))


def announce(faults: Sequence[Fault], notes: Sequence[str] = ()) -> None:
    if stopping := [fault for fault in faults if fault.effect == Effect.STOPS]:
        others = f" `lesionkit check` lists this and {len(stopping) - 1:,} more." if stopping[1:] else ""
        raise InputError(f"{stopping[0]}{others}")
    alike: dict[tuple[str, Effect], list[str]] = defaultdict(list)
    for fault in faults:
        alike[fault.problem, fault.effect].append(fault.place)
    for (problem, effect), places in alike.items():
        log.warning("%s: %s%s.", some_of(places, "; "), problem, ", and is left out" * (effect == Effect.LEFT_OUT))
    for note in dict.fromkeys(notes):
        log.info(note)


def settle_unlabelled(labels: LabelSet, choice: str | None) -> None:
    """Unless told, a photo that is listed with no labels is healthy, and one that is not listed is left out."""
    if choice not in (None, *UNLABELLED_CHOICES):
        raise InputError(f"--unlabelled must be {' or '.join(UNLABELLED_CHOICES)}.")
    bare = [entry.photo.name for entry in labels.photos if not entry.labels]
    if choice == HEALTHY:
        labels.photos += [LabelledPhoto(photo, "", [], class_names=labels.class_names) for photo in labels.unlisted]
    elif choice == SKIP:
        labels.photos = [entry for entry in labels.photos if entry.labels]
    elif bare:
        message = "%s no labels, taken to mean healthy: %s. If they are not labelled yet, add --unlabelled skip."
        log.warning(message, counted(len(bare), "photo has", "photos have"), some_of(bare))
    if labels.unlisted and not choice:
        message = "%s in no label file, and left out: %s. If they are healthy, add --unlabelled healthy."
        names = [photo.name for photo in labels.unlisted]
        log.warning(message, counted(len(names), "photo is", "photos are"), some_of(names))
    if not labels.photos:
        raise InputError("No photo has a label, so --unlabelled skip leaves none.")


def cases_of(labels: LabelSet, leaf_classes: Sequence[str], lesion_classes: Sequence[str]) -> list[MaskedCase]:
    roles = Roles.assign(labels.class_names, leaf_classes, lesion_classes)
    kinds = {(label.class_name, label.is_box) for entry in labels.photos for label in entry.labels}

    def are_all_boxes(names: Sequence[str]) -> bool:
        return {is_box for name, is_box in kinds if name in names} == {True}

    lesion_names = roles.lesion or roles.non_leaf
    boxes_alone = are_all_boxes(lesion_names or roles.leaf)
    if are_all_boxes(roles.leaf) and not boxes_alone:
        log.warning("The leaves are only boxes, and a box is not an area, so they are not used.")
        roles = replace(roles, leaf=())
    boxed = [boxes_alone or bool(entry.boxes_among((*roles.leaf, *lesion_names))) for entry in labels.photos]
    if any(boxed) and not boxes_alone:
        places = [place for entry in labels.photos for place in entry.places_of_boxes((*roles.leaf, *lesion_names))]
        log.warning("A box is not an area, so the photos with these labels give no areas: %s.", some_of(places, "; "))

    drawing = Drawing.BY_PIXEL if labels.one_class_per_pixel else Drawing.WHOLE
    if roles.leaf and roles.lesion and drawing == Drawing.WHOLE:
        drawing = drawing_of(
            _drawable([e for e, is_boxed in zip(labels.photos, boxed, strict=True) if not is_boxed]), roles
        )
    if drawing == Drawing.BESIDE:
        log.warning("The lesions lie beside the leaf, not on it, so each leaf is taken to include those it touches.")
    return [MaskedCase(roles, entry, drawing, is_boxed) for entry, is_boxed in zip(labels.photos, boxed, strict=True)]


def _drawable(entries: list[LabelledPhoto]) -> Iterator[Regions]:
    for entry in entries:
        with suppress(InputError):  # it is raised when that photo's turn comes
            yield entry.regions()
