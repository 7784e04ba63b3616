"""What a run learns from and what it is scored on. The split is made here, before any augmenting."""

import logging
from dataclasses import dataclass, field, replace
from itertools import compress, count
from pathlib import Path

import numpy as np

from lesionkit.data.cases import Case, MaskedCase, RatedCase, read_cases
from lesionkit.errors import InputError, needing_photo
from lesionkit.models.provenance import digest
from lesionkit.roles import LEAF, Roles, name_key
from lesionkit.training.config import Config, Source

log = logging.getLogger(__name__)

MIN_PHOTOS_TO_SPLIT = 5
MIN_CHECK_PHOTOS, MAX_CHECK_PHOTOS = 8, 24


@dataclass(frozen=True)
class Corpus:
    train: list[Case]
    weights: list[float]  # one for each training case
    digests: list[str]  # likewise
    val: dict[str, list[Case]]  # by file
    files: dict[str, int]  # how many training photos each file gave
    check: list[Case] = field(default_factory=list)  # neither learned from nor scored: they choose the checkpoint

    def keeping(self, kept: list[bool]) -> "Corpus":
        train, weights, digests = self.train, self.weights, self.digests
        return replace(
            self,
            train=list(compress(train, kept)),
            weights=list(compress(weights, kept)),
            digests=list(compress(digests, kept)),
        )

    def with_check_photos(self, share: float, seed: int) -> "Corpus":
        """Set some training photos aside. A set too small to spare enough of them keeps them all."""
        distinct = sorted(set(self.digests))
        check_count = min(MAX_CHECK_PHOTOS, int(share * len(distinct)))
        if check_count < MIN_CHECK_PHOTOS:
            return self
        chosen = set(np.random.default_rng(seed).choice(distinct, check_count, replace=False))
        check = [case for case, key in zip(self.train, self.digests, strict=True) if key in chosen]
        return replace(self.keeping([key not in chosen for key in self.digests]), check=check)


def gather(config: Config, learned_before: set[str]) -> Corpus:
    """`learned_before` holds the digests of the photos that a base model has seen, which cannot score it."""
    if not config.data:
        raise InputError("There is nothing to learn from. Give a label file or a ratings table.")
    read = {source: _read(source) for source in config.data}
    if config.val:
        candidates = {source: _read(source) for source in config.val}
    else:
        kept_back = {key for cases in read.values() for key in _keep_back(cases, config)}
        candidates = {source: [pair for pair in cases if pair[0] in kept_back] for source, cases in read.items()}
        read = {source: [pair for pair in cases if pair[0] not in kept_back] for source, cases in read.items()}
    digests = [key for cases in read.values() for key, _ in cases]
    if not digests:
        raise InputError("No photo is left to learn from. Give more photos, or a lower val_share.")
    names = _short_names([*read, *candidates])
    seen = learned_before.union(digests)
    val = {names[source]: [case for key, case in cases if key not in seen] for source, cases in candidates.items()}
    if leaked := sum(map(len, candidates.values())) - sum(map(len, val.values())):
        log.warning("%d validation photos are also training photos, so they are not scored.", leaked)
    return Corpus(
        train=[case for cases in read.values() for _, case in cases],
        weights=[(source.share or len(cases)) / len(cases) for source, cases in read.items() for _ in cases],
        digests=digests,
        val={name: cases for name, cases in val.items() if cases},
        files={names[source]: len(cases) for source, cases in read.items()},
    )


def _short_names(sources: list[Source]) -> dict[Source, str]:
    """Enough of each path to tell the files apart, and no more of the user's disk than that."""
    paths = {source: Path(source.labels).absolute().parts for source in sources}
    depth = next(n for n in count(2) if len({path[-n:] for path in paths.values()}) == len(set(paths.values())))
    return {source: "/".join(path[-depth:]) for source, path in paths.items()}


def _read(source: Source) -> list[tuple[str, Case]]:
    cases = read_cases(source.labels, source.photos, source.leaf_classes, source.lesion_classes)
    for case in cases:
        with needing_photo(f"{case.photo.name} in {source.labels}"):
            _ = case.photo.size
    return [(digest(case.photo), case) for case in cases]


def _keep_back(cases: list[tuple[str, Case]], config: Config) -> list[str]:
    """A random share of the photos. Rated ones are taken from across the range of severity."""
    distinct = list(dict(cases).items())
    if len(distinct) < MIN_PHOTOS_TO_SPLIT or not config.val_share:
        return []
    random = np.random.default_rng(config.seed)
    distinct = [distinct[index] for index in random.permutation(len(distinct))]
    distinct.sort(key=lambda pair: pair[1].severity_pct if isinstance(pair[1], RatedCase) else 0)
    kept = max(1, round(config.val_share * len(distinct)))
    return [distinct[int((part + 0.5) * len(distinct) / kept)][0] for part in range(kept)]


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
