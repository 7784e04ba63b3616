"""Keeping photos back. Near copies, and photos of one plot, stay together, or the score would flatter the model."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from lesionkit.curation.copies import Sketch, near_copies
from lesionkit.data.cases import Case, MaskedCase, RatedCase
from lesionkit.data.photos import Photo
from lesionkit.groups import Groups
from lesionkit.wording import counted, some_of

log = logging.getLogger(__name__)

MIN_PLOT_FOLDERS = 3
MAX_KEPT_SHARE = 0.5
PLOT_IN_NAME = re.compile(r"(?<![a-z])(?:plot|parcela|parcelle|parzelle)[\s_-]*([a-z]?\d+|[a-z](?![a-z]))")
FIELD_BOOK_NAME = re.compile(r"([^/]+)_\d{4}-\d\d-\d\d[ _T]\d\d_\d\d_\d\d[^/]*$")  # plot, trait and time


def copy_groups(photos: Sequence[Photo], sketches: Sequence[Sketch | None]) -> list[int]:
    """A number for each photo, which its copies and near copies share."""
    groups = Groups(len(photos))
    groups.join_alike(near_copies([photo.name for photo in photos], sketches))
    groups.join_alike([photo.digest for photo in photos])
    return groups.numbers()


def warn_of_leaks(names: Sequence[str]) -> None:
    if names:
        message = "%s also in training, as it is or as a near copy, and so not scored: %s."
        log.warning(message, counted(len(names), "validation photo is", "validation photos are"), some_of(names))


def plots_of(cases: Sequence[Case]) -> list[str | None]:
    """By a table's `plot` column, by a name such as `plot 7`, or else by folder, unless folders are classes."""
    named = [(isinstance(case, RatedCase) and case.plot) or plot_in(case.photo.name) for case in cases]
    folders = [case.photo.name.rpartition("/")[0] for case in cases]
    folders_by_class = defaultdict(set)
    for case, folder in zip(cases, folders, strict=True):
        for label in case.labels.labels if isinstance(case, MaskedCase) else ():
            folders_by_class[label.class_name].add(folder)
    class_folders = {folder for own in folders_by_class.values() if len(own) == 1 for folder in own}
    are_plots = len(set(folders)) >= max(MIN_PLOT_FOLDERS, 2 * len(class_folders))
    return [name or (folder if are_plots else None) for name, folder in zip(named, folders, strict=True)]


def plot_in(name: str) -> str | None:
    found = PLOT_IN_NAME.search(name.lower()) or FIELD_BOOK_NAME.search(name)
    return found[1] if found else None


def groups_of(copies: Sequence[int], plots: Sequence[str | None]) -> list[int]:
    """Plots are given up only where they would leave nothing that can be kept back."""
    groups = Groups(len(copies))
    groups.join_alike(copies)
    groups.join_alike(plots)
    numbers = groups.numbers()
    return numbers if min(Counter(numbers).values()) <= MAX_KEPT_SHARE * len(numbers) else list(copies)


def keep_back(groups: Sequence[int], wanted_count: int, seed: int, ranks: Sequence[float] | None = None) -> set[int]:
    """Whole groups, with about that many photos in all, from across the range of `ranks`."""
    sizes, rank = Counter(groups), dict(zip(groups, ranks or [0] * len(groups), strict=True))
    order = np.random.default_rng(seed).permutation(list(sizes)).tolist()
    order.sort(key=rank.__getitem__)
    parts = max(1, round(wanted_count * len(order) / len(groups)))
    spread = [order[int((part + 0.5) * len(order) / parts)] for part in range(parts)]
    chosen: set[int] = set()
    count = 0
    for group in dict.fromkeys([*spread, *order]):
        if abs(count + sizes[group] - wanted_count) < abs(count - wanted_count) and len(chosen) + 1 < len(sizes):
            chosen.add(group)
            count += sizes[group]
    smallest = min(order, key=sizes.__getitem__)
    return chosen or ({smallest} if sizes[smallest] <= MAX_KEPT_SHARE * len(groups) else set())
