"""What a classifier learns from, is checked on and is scored on. Each class is split alike, before any augmenting."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from lesionkit.classify.outputs import UNSURE
from lesionkit.curation.copies import Sketch, sketch_of
from lesionkit.data.class_folders import LAYOUT, ClassCase, class_key, read_class_folders
from lesionkit.data.finding import short_names
from lesionkit.errors import InputError, UnreadablePhotoError
from lesionkit.models.provenance import digest
from lesionkit.parallel import each
from lesionkit.report.run_record import warn_of_left_out
from lesionkit.training.config import Config
from lesionkit.training.data.split import copy_groups, groups_of, keep_back, plot_in, warn_of_leaks
from lesionkit.wording import counted, some_of

log = logging.getLogger(__name__)

MIN_PHOTOS_TO_SPLIT = 3  # of one class
MAX_CHECK_PHOTOS = 400
FEW_PHOTOS = 5


@dataclass(frozen=True)
class Item:
    case: ClassCase
    source: str
    is_val: bool
    group: int = 0  # photos with one number are never parted


@dataclass(frozen=True)
class ClassCorpus:
    class_names: tuple[str, ...]
    train: list[Item]
    val: dict[str, list[ClassCase]]  # by folder
    check: list[Item] = field(default_factory=list)  # never learned from: they choose settings, and calibrate

    def labels_of(self, items: Sequence[Item]) -> list[int]:
        return [self.class_names.index(item.case.label) for item in items]

    def with_check_photos(self, share: float, seed: int, learned_before: set[str]) -> "ClassCorpus":
        """What a base model has learned from cannot check it."""
        spent = {item.group for item in self.train if digest(item.case.photo) in learned_before}
        fresh = [item for item in self.train if item.group not in spent]
        chosen = _kept_back(fresh, min(share, MAX_CHECK_PHOTOS / max(1, len(fresh))), seed)
        check = [item for item in self.train if item.group in chosen]
        return replace(self, train=[item for item in self.train if item.group not in chosen], check=check)

    def describe(self) -> Iterator[str]:
        learned, checked = (Counter(item.case.label for item in own) for own in (self.train, self.check))
        scored = Counter(case.label for cases in self.val.values() for case in cases)
        for name in self.class_names:
            yield f"{name}: {learned[name]:,} to learn from, {checked[name]:,} to check, {scored[name]:,} to score"


def gather_classes(config: Config, learned_before: set[str]) -> ClassCorpus:
    """`learned_before` holds the digests of the photos that a base model has seen, which cannot score it."""
    if not config.data:
        raise InputError(f"There is nothing to learn from. {LAYOUT}")
    items = _examined(_read(config))
    own = [item for item in items if not item.is_val]
    class_names = tuple(sorted({item.case.label for item in own}, key=class_key))
    _refuse_if_unlearnable(class_names, items)
    plots = [plot_in(item.case.photo.name) for item in own]
    by_plot = groups_of([item.group for item in own], plots)
    grouped = [replace(item, group=group) for item, group in zip(own, by_plot, strict=True)]
    if len(own) == len(items) and not config.val:
        chosen = _kept_back(grouped, config.val_share, config.seed)
        items = [replace(item, is_val=own.group in chosen) for item, own in zip(items, grouped, strict=True)]
        grouped = [item for item in grouped if item.group not in chosen]

    seen = {item.group for item in items if not item.is_val or digest(item.case.photo) in learned_before}
    warn_of_leaks([item.case.photo.name for item in items if item.is_val and item.group in seen])
    val = defaultdict(list)
    for item in items:
        if item.group not in seen:
            val[item.source].append(item.case)
    counts = Counter(item.case.label for item in grouped)
    if scarce := [name for name in class_names if counts[name] < FEW_PHOTOS]:
        log.warning("Fewer than %d photos teach %s. Add more, or expect mistakes there.", FEW_PHOTOS, some_of(scarce))
    return ClassCorpus(class_names, grouped, dict(val))


def _read(config: Config) -> list[Item]:
    """A data set's own splits are kept. Its test photos are neither learned from nor scored."""
    given = dict.fromkeys([*((own.labels, False) for own in config.data), *((own.labels, True) for own in config.val)])
    items: list[Item] = []
    for (path, is_val), name in zip(given, short_names([Path(path) for path, _ in given], depth=2), strict=True):
        cases = read_class_folders(path, list({item.case.label for item in items}))
        if "train" not in {case.split for case in cases}:
            items += [Item(case, name, is_val) for case in cases]
            continue
        wanted = {"val"} if is_val else {"train", None} if config.val else {"train", None, "val"}
        counts = Counter(case.split for case in cases if case.split)
        log.info("%s has splits of its own: %s.", path, ", ".join(f"{split} {n}" for split, n in counts.items()))
        items += [Item(case, name, case.split == "val") for case in cases if case.split in wanted]
    return items


def _examined(items: list[Item]) -> list[Item]:
    """Those that can be read, each in the group of its near copies."""
    unreadable = {}

    def sketched(item: Item) -> Sketch | None:
        try:
            return sketch_of(item.case.photo)
        except UnreadablePhotoError as error:
            unreadable[item.case.photo.name] = str(error)
            return None

    sketches = list(each(sketched, items, "Checking"))
    warn_of_left_out(unreadable)
    items = [item for item, sketch in zip(items, sketches, strict=True) if sketch is not None]
    numbers = copy_groups([item.case.photo for item in items], [own for own in sketches if own is not None])
    labels = defaultdict(set)
    for item, number in zip(items, numbers, strict=True):
        labels[number].add(item.case.label)
    if torn := [item.case.photo.name for item, number in zip(items, numbers, strict=True) if len(labels[number]) > 1]:
        message = "%s in more than one class, as it is or as a near copy: %s. Keep each in one."
        log.warning(message, counted(len(torn), "photo is", "photos are"), some_of(torn))
    return [replace(item, group=number) for item, number in zip(items, numbers, strict=True)]


def _refuse_if_unlearnable(class_names: tuple[str, ...], items: list[Item]) -> None:
    if len(class_names) < 2:
        found = f"only one class, '{class_names[0]}'" if class_names else "no photo that can be read"
        raise InputError(f"The data has {found}, so there is nothing to tell apart. {LAYOUT}")
    if UNSURE in map(class_key, class_names):
        raise InputError(f"'{UNSURE}' is what the model says when it cannot tell. Rename that folder, or move it out.")
    if unknown := sorted({item.case.label for item in items} - set(class_names)):
        raise InputError(
            f"The validation photos have a class that no training photo has: {some_of(unknown)}. "
            f"Give it training photos, or one of these names: {', '.join(class_names)}."
        )


def _kept_back(items: Sequence[Item], share: float, seed: int) -> set[int]:
    """Whole groups, with about that share of each class. No class loses all of its photos."""
    by_class = defaultdict(list)
    for item in items:
        by_class[item.case.label].append(item.group)
    chosen: set[int] = set()
    for groups in sorted(by_class.values(), key=len):
        free = [group for group in groups if group not in chosen]
        wanted_count = max(1, round(share * len(groups))) - (len(groups) - len(free))
        if share and len(groups) >= MIN_PHOTOS_TO_SPLIT and wanted_count > 0:
            more = chosen | keep_back(free, wanted_count, seed)
            chosen = chosen if any(more.issuperset(own) for own in by_class.values()) else more
    return chosen
