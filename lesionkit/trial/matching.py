"""Which plot a photo is of, and on which day. Signs that disagree, and no sign at all, are never settled by a guess."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from lesionkit.data.clues import Clues
from lesionkit.trial.days import Day, days_in_names, without_dates
from lesionkit.trial.layout import PLOT_WORD, WORD, Key, Layout, Plot, key_of, words_of

NESTED_DATE = re.compile(r"(?<![^/])20\d\d/(0[1-9]|1[0-2])/[0-3]\d(?![^/])")
CAMERA_FOLDER = re.compile(r"dcim/[^/]+|(?<![^/])\d{3}_(pana|fuji)(?![^/])", re.IGNORECASE)


@dataclass(frozen=True)
class Match:
    plot: Plot | None
    day: Day | None
    problem: str | None = None  # why there is no plot
    camera_disagrees: bool = False  # on the day, which the folder then gives
    folder: str = ""


def match_photos(photos: Sequence[Clues], layout: Layout, date_order: str | None) -> list[Match]:
    folders = list(map(folder_of, photos))
    stems = [PurePosixPath(clues.photo).stem for clues in photos]
    by_folder_day = folder_days(folders, date_order)
    camera_days = days_in_names((clues.taken for clues in photos), None)
    undated = [
        stem
        for stem, own, clues in zip(stems, folders, photos, strict=True)
        if not (clues.taken or own in by_folder_day)
    ]
    name_days = days_in_names(undated, date_order)

    by_folder = {folder: _in_folders(folder, layout) for folder in set(folders)}
    folders_are_plots = any(by_folder.values())
    matches = []
    for clues, folder, stem in zip(photos, folders, stems, strict=True):
        signs = [("folder", plot) for plot in by_folder[folder]] + list(_noted(clues, layout))
        for plot, is_plain in _named_in(stem, layout):
            # `3.jpg` is more often a plot's third leaf than the plot 3.
            if is_plain or not (signs or folders_are_plots):
                signs.append(("file name", plot))
        by_camera, day = camera_days.get(clues.taken), by_folder_day.get(folder)
        agreed, problem = _agreed(signs)
        best_day, disagrees = day or by_camera or name_days.get(stem), bool(day and by_camera and day != by_camera)
        matches.append(Match(agreed, best_day, problem, disagrees, folder))
    return matches


def folder_of(clues: Clues) -> str:
    return str(PurePosixPath(clues.folder, clues.photo).parent)


def folder_days(folders: list[str], date_order: str | None) -> dict[str, Day]:
    """The deepest folder with a date gives it; or else several together, as in 2026/06/01."""
    paths = {
        folder: [*reversed(folder.split("/")), *(match[0] for match in NESTED_DATE.finditer(folder))]
        for folder in set(folders)
    }
    days = days_in_names((part for parts in paths.values() for part in parts), date_order)
    return {folder: day for folder, parts in paths.items() if (day := next(filter(None, map(days.get, parts)), None))}


def _in_folders(folder: str, layout: Layout) -> list[Plot]:
    """A short name, such as `2`, must be the whole of its folder's: `2 weeks` is no plot."""
    parts = map(without_dates, CAMERA_FOLDER.sub("", NESTED_DATE.sub("", folder)).split("/"))
    found = [
        plot
        for part in parts
        for plot, is_plain in _named_in(part, layout)
        if is_plain or layout.by_key.get(key_of(part)) == plot
    ]
    is_block_above = len(found) == 2 and key_of(found[0].name) == key_of(found[1].block or "")
    return found[1:] if is_block_above else found


def _named_in(name: str, layout: Layout) -> Iterator[tuple[Plot, bool]]:
    """The plots that a name holds, and whether each is plainly a plot and no mere count.

    A bare number or word must open the name, or follow `plot` or its own treatment or block: IMG_0101 is no plot.
    """
    name = without_dates(name)
    words, ends, start = words_of(name), [word.end() for word in WORD.finditer(name)], 0
    while start < len(words):
        key: Key = next((own for end in range(len(words), start, -1) if (own := words[start:end]) in layout.by_key), ())
        if key:
            plot, rest = layout.by_key[key], name[ends[start + len(key) - 1] :]
            is_code = any(word.isdigit() for word in key) and not all(word.isdigit() for word in key)
            block = words_of(plot.block or "")
            leads = (PLOT_WORD,), words_of(plot.treatment), ("b", *block), ("block", *block)
            is_marked = is_code or any(lead and words[:start][-len(lead) :] == lead for lead in leads)
            runs_on = re.match(r"[^\W\d_][^\W_]|-\d{3}(?!\d)", rest)  # as in 101APPLE, 14dat or 101-104
            if is_marked or (start == 0 and not runs_on):
                yield plot, is_marked or len("".join(key)) > 2
                start += len(key) - 1
        start += 1


def _noted(clues: Clues, layout: Layout) -> Iterator[tuple[str, Plot | str]]:
    codes = [code for code in clues.qr_codes.splitlines() if "://" not in code]  # a link is a product's, not a plot's
    for source, text in [*(("QR code", code) for code in codes), ("Field Book note", clues.field_book_plot)]:
        if text:
            yield source, layout.by_key.get(key_of(text), text)


def _agreed(signs: Sequence[tuple[str, Plot | str]]) -> tuple[Plot | None, str | None]:
    """A sign that is text names something that the layout lacks."""
    named = {plot for _, plot in signs}
    if len(named) == 1 and isinstance(plot := signs[0][1], Plot):
        return plot, None
    if not signs:
        return None, "nothing ties it to a plot of the layout"
    said = (
        f"its {source} says {own.name if isinstance(own, Plot) else own + ', which the layout lacks'}"
        for source, own in signs
    )
    return None, ("conflict: " if len(named) > 1 else "") + ", but ".join(dict.fromkeys(said))
