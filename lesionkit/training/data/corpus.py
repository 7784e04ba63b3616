"""What a run learns from and what it is scored on. The split is made here, before any augmenting."""

import logging
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path

from lesionkit.curation.findings import Examined, examine
from lesionkit.data.cases import Case, MaskedCase, RatedCase, announce, read_cases
from lesionkit.data.class_folders import hinting_at_classes
from lesionkit.data.finding import short_names
from lesionkit.data.labels.label_set import LabelledPhoto
from lesionkit.data.results.reviewed import is_results
from lesionkit.errors import InputError
from lesionkit.models.provenance import digest
from lesionkit.parallel import each
from lesionkit.roles import LEAF, Roles, name_key
from lesionkit.training.config import Config, Source
from lesionkit.training.data.split import copy_groups, groups_of, keep_back, plots_of, warn_of_leaks

log = logging.getLogger(__name__)

MIN_PHOTOS_TO_SPLIT = 5
MIN_REVIEWED_TO_SPLIT = 15  # their score decides whether a run is measured again, which one or two photos should not
MIN_CHECK_PHOTOS, MAX_CHECK_PHOTOS = 8, 24


@dataclass(frozen=True)
class Corpus:
    train: list[Case]
    weights: list[float]  # one for each training case
    digests: list[str]  # likewise
    groups: list[int]  # likewise: photos with one number are never parted
    val: dict[str, list[Case]]  # by file
    files: dict[str, int]  # how many training photos each file gave
    check: list[Case] = field(default_factory=list)  # neither learned from nor scored: they choose the checkpoint

    def keeping(self, kept: list[bool]) -> "Corpus":
        return replace(
            self,
            train=list(compress(self.train, kept)),
            weights=list(compress(self.weights, kept)),
            digests=list(compress(self.digests, kept)),
            groups=list(compress(self.groups, kept)),
        )

    def with_check_photos(self, share: float, seed: int) -> "Corpus":
        """Set some training photos aside. A set that cannot spare about that many keeps them all."""
        wanted_count = self._check_count(share)
        if wanted_count < MIN_CHECK_PHOTOS:
            return self
        parted = self._checking(self.groups, keep_back(self.groups, wanted_count, seed))
        return parted if MIN_CHECK_PHOTOS <= len(parted.check) <= 2 * wanted_count else self

    def with_photos_to_search_by(self, share: float, seed: int) -> "Corpus":
        """A search needs check photos however small the set is, so a lone plot is parted, and not all are healthy."""
        wanted_count = max(self._check_count(share), min(MIN_CHECK_PHOTOS, len(self.train) // 4), 1)
        ranks = [len(case.labels.labels) if isinstance(case, MaskedCase) else case.severity_pct for case in self.train]
        for groups in (self.groups, [self.digests.index(own) for own in self.digests]):
            if chosen := keep_back(groups, wanted_count, seed, ranks):
                return self._checking(groups, chosen)
        raise InputError("There are too few photos to spare any for a search. Leave out --search.")

    def _check_count(self, share: float) -> int:
        return min(MAX_CHECK_PHOTOS, int(share * len(set(self.digests))))

    def _checking(self, groups: list[int], chosen: set[int]) -> "Corpus":
        check = [case for case, group in zip(self.train, groups, strict=True) if group in chosen]
        return replace(self.keeping([group not in chosen for group in groups]), check=check)


@dataclass
class _Item:
    source: Source
    case: Case
    is_val: bool
    digest: str = ""
    copy_group: int = 0
    group: int = 0

    @property
    def can_score(self) -> bool:
        return not (isinstance(self.case, MaskedCase) and self.case.is_by_model)


def gather(config: Config, learned_before: set[str]) -> Corpus:
    """`learned_before` holds the digests of the photos that a base model has seen, which cannot score it."""
    if not config.data:
        raise InputError("There is nothing to learn from. Give a label file or a ratings table.")
    items = [item for source in dict.fromkeys(config.data) for item in _read(source, config, is_val=False)]
    items += [item for source in config.val for item in _read(source, config, is_val=True)]
    _check(items)
    own = [item for item in items if not item.is_val]
    plots = [
        plot for source in dict.fromkeys(config.data) for plot in plots_of([i.case for i in own if i.source == source])
    ]
    for item, group in zip(own, groups_of([item.copy_group for item in own], plots), strict=True):
        item.group = group
    if len(own) == len(items) and not config.val:
        _split(own, config)

    train = [item for item in items if not item.is_val]
    sources = list(dict.fromkeys(item.source for item in items))
    names = dict(zip(sources, short_names([Path(source.labels) for source in sources], depth=2), strict=True))
    seen = {item.copy_group for item in items if not item.is_val or item.digest in learned_before}
    val: dict[str, list[Case]] = defaultdict(list)
    for item in items:
        if item.copy_group not in seen and item.can_score:
            val[names[item.source]].append(item.case)
    warn_of_leaks([item.case.photo.name for item in items if item.is_val and item.copy_group in seen])
    counts = Counter(item.source for item in train)
    return Corpus(
        train=[item.case for item in train],
        weights=[(item.source.share or counts[item.source]) / counts[item.source] for item in train],
        digests=[item.digest for item in train],
        groups=[item.group for item in train],
        val=dict(val),
        files={names[source]: count for source, count in counts.items()},
    )


def _read(source: Source, config: Config, is_val: bool) -> list[_Item]:
    """A data set's own splits are kept. Its test photos are neither learned from nor scored."""
    with hinting_at_classes(source.labels, "add --arch classifier"):
        cases = read_cases(source.labels, source.photos, source.leaf_classes, source.lesion_classes, source.unlabelled)
    splits = {case.split for case in cases}
    if "train" not in splits:
        return [_Item(source, case, is_val) for case in cases]
    wanted = {"val"} if is_val else {"train", None} if config.val else {"train", None, "val"}
    counts = Counter(case.split for case in cases if case.split)
    log.info("%s has splits of its own: %s.", source.labels, ", ".join(f"{name} {n}" for name, n in counts.items()))
    return [_Item(source, case, case.split == "val") for case in cases if case.split in wanted]


def _check(items: list[_Item]) -> None:
    """What `lesionkit check` does. It fills in each item's digest and its group of near copies."""

    def examined(item: _Item) -> Examined:
        case = item.case
        result = examine(case.labels if isinstance(case, MaskedCase) else LabelledPhoto(case.photo, "", []))
        if result.problem:
            raise InputError(f"{case.photo.name} in {item.source.labels} cannot be read: {result.problem}.")
        item.digest = digest(case.photo)
        return result

    results = list(each(examined, items, "Checking"))
    announce([fault for result in results for fault in result.faults])
    numbers = copy_groups([item.case.photo for item in items], [result.sketch for result in results])
    for item, number in zip(items, numbers, strict=True):
        item.copy_group = number


def _split(items: list[_Item], config: Config) -> None:
    """Keep back a share of each file. Rated photos are taken from across the range of severity."""
    chosen: set[int] = set()
    for source in config.data:
        own = [item for item in items if item.source == source and item.can_score]
        least_count = MIN_REVIEWED_TO_SPLIT if is_results(Path(source.labels)) else MIN_PHOTOS_TO_SPLIT
        wanted_count = max(1, round(config.val_share * len(own))) - sum(item.group in chosen for item in own)
        free = [item for item in own if item.group not in chosen]
        if config.val_share and len(own) >= least_count and wanted_count > 0:
            ranks = [item.case.severity_pct if isinstance(item.case, RatedCase) else 0 for item in free]
            chosen |= keep_back([item.group for item in free], wanted_count, config.seed, ranks)
    for item in items:
        item.is_val = item.group in chosen
    if all(item.is_val for item in items):
        raise InputError("No photo is left to learn from. Give more photos, or a lower val_share.")


def merge_roles(cases: list[Case], base: Roles | None) -> Roles:
    """The classes of the model to be trained. One name, in any letter case, is one class across files."""
    stated = list(dict.fromkeys(case.roles for case in cases if isinstance(case, MaskedCase)))
    if base and (any(isinstance(case, RatedCase) for case in cases) or not any(roles.non_leaf for roles in stated)):
        stated.append(base)
    spelling: dict[str, str] = {}
    names = dict.fromkeys(spelling.setdefault(name_key(name), name) for roles in stated for name in roles.non_leaf)
    lesion_keys = {name_key(name) for roles in stated for name in roles.lesion or ()}
    undecided = any(roles.lesion is None for roles in stated)
    lesion = None if undecided else tuple(name for name in names if name_key(name) in lesion_keys)
    leaf = (LEAF,) if any(roles.leaf for roles in stated) or (base and base.leaf) else ()
    if not leaf and not names:
        raise InputError("The labels have no class to learn.")
    return Roles(leaf, lesion, tuple(names))
