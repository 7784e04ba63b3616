"""Looking through labelled photos for faults and leaks. `check` reports what is found, and `train` acts on it."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from lesionkit.curation.copies import Sketch, sketch_of
from lesionkit.data.labels.label_set import Effect, Fault, LabelledPhoto
from lesionkit.errors import UnreadablePhotoError
from lesionkit.roles import IGNORED_NAMES, name_key

TINY_SPAN_PX = 4


@dataclass
class Examined:
    entry: LabelledPhoto
    sketch: Sketch | None = None
    problem: str | None = None  # why the photo cannot be read
    faults: list[Fault] = field(default_factory=list)
    sizes: list[tuple[str, int | None, float]] = field(default_factory=list)  # class, area if any, and span


def examine(entry: LabelledPhoto) -> Examined:
    result, seen = Examined(entry), set()
    try:
        result.sketch = sketch_of(entry.photo)
    except UnreadablePhotoError as error:
        result.problem = str(error)
    with suppress(UnreadablePhotoError):
        for outcome in entry.drawn():
            if isinstance(outcome, Fault):
                result.faults.append(outcome)
                continue
            label, region = outcome
            area_px = region.area_px if region.is_outlined else None
            if (shape := (region.class_name, region.box, area_px)) in seen:
                result.faults.append(entry.fault(label, "it repeats another label, and counts twice", Effect.KEPT))
            seen.add(shape)
            result.sizes.append((region.class_name, area_px, math.sqrt(region.box.size.area_px)))
    return result


@dataclass(frozen=True)
class ClassSummary:
    name: str
    label_count: int
    box_count: int  # of those, the ones that are only a box
    photo_count: int
    labels_by_split: dict[str, int]
    area_px: int  # of the outlined labels, added up
    span_px: list[float]  # the 5th, 50th and 95th percentile of the root of a box's area
    tiny_count: int


def summarise_classes(examined: Sequence[Examined], class_names: Sequence[str]) -> list[ClassSummary]:
    splits = dict.fromkeys(own.entry.split for own in examined if own.entry.split)
    by_class = defaultdict(list)
    for own in examined:
        for name, area_px, span_px in own.sizes:
            by_class[name].append((own.entry, area_px, span_px))

    def summary(name: str) -> ClassSummary:
        entries, areas_px, spans_px = zip(*by_class[name], strict=True) if by_class[name] else ((), (), ())
        return ClassSummary(
            name,
            len(entries),
            areas_px.count(None),
            len(set(map(id, entries))),
            {split: sum(entry.split == split for entry in entries) for split in splits},
            sum(filter(None, areas_px)),
            np.percentile(spans_px, (5, 50, 95)).round(1).tolist() if spans_px else [],
            sum(span_px < TINY_SPAN_PX for span_px in spans_px),
        )

    return [summary(name) for name in class_names if by_class[name] or name_key(name) not in IGNORED_NAMES]


def boxes_among_masks(examined: Sequence[Examined], classes: Sequence[ClassSummary]) -> list[Fault]:
    mixed = [own.name for own in classes if 0 < own.box_count < own.label_count]
    problem = "it is only a box, so its photo gives no areas"
    return [own.entry.fault(label, problem, Effect.KEPT) for own in examined for label in own.entry.boxes_among(mixed)]
