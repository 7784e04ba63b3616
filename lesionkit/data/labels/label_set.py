"""What every label format is read into."""

import logging
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple

from lesionkit.data.labels.shapes import Rectangle, Shape
from lesionkit.data.photos import MAX_PHOTO_PX, Photo
from lesionkit.errors import InputError, UnreadablePhotoError
from lesionkit.geometry import turned
from lesionkit.regions import Region, Regions, Size
from lesionkit.roles import name_key

log = logging.getLogger(__name__)


class Effect(StrEnum):
    """What a fault does to a command that reads the labels."""

    STOPS = "stops the run"
    LEFT_OUT = "left out"
    KEPT = "kept"


class Fault(NamedTuple):
    file: str
    label: str  # how to find it there: an id or a line; empty for the whole file
    problem: str
    effect: Effect

    @property
    def place(self) -> str:
        return ", ".join(filter(None, (self.file, self.label)))

    def __str__(self) -> str:
        return f"{self.place}: {self.problem}."


@dataclass(frozen=True, slots=True)
class Label:
    place: str  # such as "id 7" or "line 3"
    class_name: str
    shape: Shape
    score: float | None = None

    @property
    def is_box(self) -> bool:
        return isinstance(self.shape, Rectangle)


@dataclass
class LabelledPhoto:
    photo: Photo
    file: str  # the label file, under the folder that was given
    labels: list[Label]
    stated_size: Size | None = None
    split: str | None = None  # train, val or test
    class_names: tuple[str, ...] = ()  # of the whole set
    turn: int = 1  # the EXIF orientation that the labelling tool ignored
    _was_drawn: bool = False

    @property
    def size(self) -> Size:
        """The photo's upright size. The stated one stands in where the photo is missing."""
        try:
            return self.photo.size
        except UnreadablePhotoError:
            if self.stated_size and min(self.stated_size) > 0 and self.stated_size.area_px <= MAX_PHOTO_PX:
                return self.stated_size
            raise

    def regions(self) -> Regions:
        items: list[Region] = []
        is_first_look = not self._was_drawn
        for outcome in self.drawn():
            if not isinstance(outcome, Fault):
                items.append(outcome[1])
            elif outcome.effect == Effect.STOPS:
                raise InputError(f"{outcome} `lesionkit check` lists every faulty label.")
            elif is_first_look:
                log.warning("%s It is left out.", outcome)
        return Regions(self.size, self.class_names, tuple(items))

    def drawn(self) -> Iterator[tuple[Label, Region] | Fault]:
        """Each label's regions on the upright photo, or what is wrong with it."""
        upright, self._was_drawn = self.size, True
        size = upright.swapped() if self.turn > 4 else upright
        if (stated := self.stated_size or size) != size:
            problem = (
                f"the photo is {upright.width} x {upright.height} upright, but its labels were drawn at "
                f"{stated.width} x {stated.height}. Use the photos that were labelled, as they were then"
            )
            yield Fault(self.file, self.photo.name, problem, Effect.STOPS)
            return
        for label in self.labels:
            try:
                regions = label.shape.draw(label.class_name, size)
            except (ValueError, OverflowError) as error:
                yield self.fault(label, str(error), Effect.STOPS)
                continue
            if not regions:
                yield self.fault(label, "it has no area within the photo", Effect.LEFT_OUT)
            for region in regions:
                region = turned(region, size, self.turn)
                yield label, region if label.score is None else replace(region, score=label.score)

    def boxes_among(self, class_names: Collection[str]) -> list[Label]:
        return [label for label in self.labels if label.is_box and label.class_name in class_names]

    def places_of_boxes(self, class_names: Collection[str]) -> list[str]:
        return [self.fault(box, "", Effect.KEPT).place for box in self.boxes_among(class_names)]

    def fault(self, label: Label, problem: str, effect: Effect) -> Fault:
        return Fault(self.file, f"{label.place} on {self.photo.name}", problem, effect)


@dataclass
class LabelSet:
    format: str
    photos: list[LabelledPhoto] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)  # those that show without drawing the labels
    unlisted: list[Photo] = field(default_factory=list)  # beside the labelled photos, but in no label file
    notes: list[str] = field(default_factory=list)  # choices that the reader made
    one_class_per_pixel: bool = False  # so a leaf's label lacks its lesions
    _spellings: dict[str, str] = field(default_factory=dict)

    @property
    def class_names(self) -> tuple[str, ...]:
        return tuple(self._spellings.values())

    def class_called(self, name: str) -> str:
        """Add a class if it is new. Spellings of one name are one class."""
        return self._spellings.setdefault(name_key(name), name.strip())

    def report(self, file: str, label: str, problem: str, effect: Effect = Effect.STOPS) -> None:
        self.faults.append(Fault(file, label, problem, effect))
