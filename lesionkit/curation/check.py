"""`lesionkit check`."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from lesionkit.curation.copies import near_copies
from lesionkit.curation.findings import ClassSummary, Examined, boxes_among_masks, examine, summarise_classes
from lesionkit.data.finding import PathLike, one_or_more, short_names
from lesionkit.data.labels.formats import read_labels
from lesionkit.data.labels.label_set import Effect, Fault, LabelledPhoto, LabelSet
from lesionkit.data.output import output_folder
from lesionkit.data.ratings import is_table, read_ratings
from lesionkit.parallel import each
from lesionkit.regions import Regions
from lesionkit.report.pages import write_page
from lesionkit.report.pictures import Picture, Thumbnail, class_colours
from lesionkit.report.tables import Table, write_csv
from lesionkit.roles import LEAF, LEAF_NAMES, name_key
from lesionkit.wording import counted, some_of

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
RATINGS = "ratings"
MAX_PICTURES, MAX_ROWS, MAX_PRINTED = 60, 1000, 20  # of each kind; the files have them all
PICTURE_PX = 400_000
RARE_SHARE = 0.1  # of the commonest class's labels


@dataclass(frozen=True)
class Copy:
    photo: str
    split: str | None


@dataclass(frozen=True)
class Findings:
    formats: list[str]
    photo_count: int
    classes: list[ClassSummary]
    faults: list[Fault]
    unreadable: dict[str, str]  # the cause, by photo
    without_labels: list[str]
    unlisted: list[str]
    leaks: list[list[Copy]]  # near copies in several splits
    near_copies: list[list[Copy]]  # and within one
    notes: list[str]

    @property
    def stopping(self) -> list[Fault]:
        return [fault for fault in self.faults if fault.effect == Effect.STOPS]


def check_labels(
    data: PathLike | Sequence[PathLike], out: PathLike | None = None, *, photo_folder: PathLike | None = None
) -> Findings:
    """Find faulty labels, unlabelled photos and leaks between splits. Several files are taken as splits of one set."""
    paths = [Path(path) for path in one_or_more(data)]
    sets = [_read(path, Path(photo_folder) if photo_folder else None) for path in paths]
    for labels, name in zip(sets, short_names(paths, depth=1), strict=True):
        for entry in labels.photos if sets[1:] else ():
            entry.split = f"{name}: {entry.split}" if entry.split else name
    examined = list(each(examine, [entry for labels in sets for entry in labels.photos], "Checking"))
    groups = defaultdict(list)
    for own, number in zip(
        examined, near_copies([e.entry.photo.name for e in examined], [e.sketch for e in examined]), strict=True
    ):
        groups[number].append(own)
    copies = [group for group in groups.values() if group[1:]]
    leaks = [group for group in copies if len({own.entry.split for own in group}) > 1]
    findings = _findings(sets, examined, copies, leaks)
    summary = _summary(findings)
    if out:
        with output_folder(Path(out), "check", paths) as folder:
            _write(folder, findings, summary, examined, leaks)
    log.info("\n".join(summary))
    for fault in findings.faults[:MAX_PRINTED]:
        log.warning("%s (%s)", fault, fault.effect)
    if out:
        log.info("Open %s", Path(out, "report.html"))
    return findings


def _read(path: Path, photo_folder: Path | None) -> LabelSet:
    if is_table(path):
        return LabelSet(
            RATINGS, [LabelledPhoto(case.photo, path.name, []) for case in read_ratings(path, photo_folder)]
        )
    return read_labels(path, photo_folder)


def _findings(
    sets: list[LabelSet], examined: list[Examined], copies: list[list[Examined]], leaks: list[list[Examined]]
) -> Findings:
    def named(groups: list[list[Examined]]) -> list[list[Copy]]:
        return [[Copy(own.entry.photo.name, own.entry.split) for own in group] for group in groups]

    classes = summarise_classes(examined, list(dict.fromkeys(name for own in sets for name in own.class_names)))
    faults = [fault for labels in sets for fault in labels.faults]
    faults += [fault for own in examined for fault in own.faults] + boxes_among_masks(examined, classes)
    listed = {own.entry.photo.source for own in examined if isinstance(own.entry.photo.source, Path)}
    listed = {path.absolute() for path in listed}
    leaking = set(map(id, leaks))
    return Findings(
        list(dict.fromkeys(labels.format for labels in sets)),
        len(examined),
        classes,
        sorted(faults, key=lambda fault: list(Effect).index(fault.effect)),
        {own.entry.photo.name: own.problem for own in examined if own.problem},
        [entry.photo.name for own in sets if own.format != RATINGS for entry in own.photos if not entry.labels],
        list(dict.fromkeys(photo.name for own in sets for photo in own.unlisted if photo.source not in listed)),
        named(leaks),
        named([group for group in copies if id(group) not in leaking]),
        list(dict.fromkeys(note for labels in sets for note in labels.notes)),
    )


def _summary(findings: Findings) -> list[str]:
    classes = findings.classes
    used = ", ".join(f"{own.name} {own.label_count:,}" for own in classes if own.label_count)
    lines = [f"Read {counted(findings.photo_count, 'photo')} as {' and '.join(findings.formats)}."]
    lines += [f"Labels by class: {used}."] * bool(used)
    if all(own.box_count == own.label_count for own in classes) and used:
        lines.append("All are only boxes: they can train a detector, but give no areas.")
    if findings.faults:
        stopping = len(findings.stopping)
        lines.append(f"{counted(len(findings.faults), 'fault')} found, of which {stopping:,} would stop a run.")
    leaks = [" = ".join(f"{copy.photo} ({copy.split})" for copy in group[:3]) for group in findings.leaks]
    outlined = [own for own in classes if name_key(own.name) not in LEAF_NAMES]
    commonest = max((own.label_count for own in outlined), default=0)
    lists = {
        "Missing or unreadable photos ({}): {}.": list(findings.unreadable),
        "Near copies that leak across splits and flatter a score ({}): {}.": leaks,
        "Photos with no labels ({}): {}. Are they healthy, or not yet labelled?": findings.without_labels,
        "Photos in no label file ({}): {}.": findings.unlisted,
        "Classes with no labels ({}): {}.": [own.name for own in classes if not own.label_count],
        "Rare classes ({}): {}.": [own.name for own in outlined if 0 < own.label_count < RARE_SHARE * commonest],
    }
    concerns = [text.format(f"{len(names):,}", some_of(names)) for text, names in lists.items() if names]
    return [*lines, *(concerns or ["Nothing wrong was found."] * (not findings.faults)), *findings.notes]


def _write(
    folder: Path, findings: Findings, summary: list[str], examined: list[Examined], leaks: list[list[Examined]]
) -> None:
    faults = [fault._asdict() for fault in findings.faults]
    content = {"format": FORMAT_VERSION, **msgspec.to_builtins(findings), "faults": faults}
    (folder / "findings.json").write_bytes(msgspec.json.format(msgspec.json.encode(content)))
    write_csv(folder / "faults.csv", Table(Fault._fields, faults))

    readable = [own for own in examined if not own.problem]
    places = {word for fault in findings.faults for word in (fault.label, fault.label.partition(" on ")[2])}
    photo_counts, bare = Counter(own.entry.file for own in examined), set(findings.without_labels)
    files = {fault.file for fault in findings.faults if photo_counts[fault.file] == 1}
    galleries = {
        "Photos with faults": [own for own in readable if own.entry.photo.name in places or own.entry.file in files],
        "Near copies across splits": [own for group in leaks for own in group if not own.problem],
        "Photos with no labels": [own for own in readable if own.entry.photo.name in bare],
        "A sample of the labels": [own for own in readable if own.sizes][:: len(readable) // MAX_PICTURES + 1],
    }
    names = tuple(dict.fromkeys(_drawn_as(own.name) for own in findings.classes))

    def pictured(own: Examined) -> tuple[LabelledPhoto, Thumbnail]:
        drawn = (outcome[1] for outcome in own.entry.drawn() if not isinstance(outcome, Fault))
        items = tuple(replace(region, class_name=_drawn_as(region.class_name)) for region in drawn)
        picture = Picture(own.entry.photo.read(PICTURE_PX), Regions(own.entry.size, names, items), numbered=False)
        return own.entry, picture.thumbnail()

    write_page(
        folder / "report.html",
        "check.html",
        findings=findings,
        summary=summary,
        max_rows=MAX_ROWS,
        colours={name: colour for name, colour in class_colours(names).items() if name in names},
        galleries={title: list(each(pictured, own[:MAX_PICTURES], "Drawing")) for title, own in galleries.items()},
    )


def _drawn_as(class_name: str) -> str:
    return LEAF if name_key(class_name) == LEAF else class_name
