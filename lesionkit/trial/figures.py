"""What the trial's page draws: progress curves, the field map, example leaves and the standard area diagram."""

import base64
import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import cv2
import numpy as np
from natsort import natsorted

from lesionkit.data.finding import safe_name
from lesionkit.data.output import named_after
from lesionkit.data.photos import Photo
from lesionkit.errors import UnreadablePhotoError
from lesionkit.geometry import resize
from lesionkit.regions import Box, Size
from lesionkit.report.pages import axis_ticks
from lesionkit.trial.analysis import Analysis
from lesionkit.trial.evidence import Observation
from lesionkit.trial.layout import Plot

# Okabe and Ito's colours. Each line has a dash of its own too, for colour-blind readers and for grey prints.
STROKES = tuple(
    zip(
        ("#000000", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#666666"),
        ("none", "9 4", "2 4", "12 4 2 4", "5 5", "16 6", "2 8", "10 3 2 3 2 3"),
        strict=True,
    )
)
MAX_EXAMPLE_TREATMENTS, EXAMPLES_EACH, DIAGRAM_STEPS = 12, 3, 8
LEAF_PICTURE_PX = 420


class Curve(NamedTuple):
    treatment: str
    colour: str
    dash: str
    points: list[tuple[float, float]]  # days from the first visit, and severity


class Cell(NamedTuple):
    plot: Plot
    value: float | None
    x: float  # a column and row from 1, or shares of the map's side
    y: float


class FieldMap(NamedTuple):
    cells: list[Cell]
    is_grid: bool
    side_m: float = 0


class LeafPicture(NamedTuple):
    leaf: Observation
    jpeg_base64: str


def shown_treatments(analysis: Analysis, count: int) -> list[str]:
    """The control first; of too many others, the best and the worst."""
    assert analysis.main
    main, control = analysis.main, analysis.control
    ranked = sorted(
        (name for name in main.by_treatment if name != control), key=lambda name: main.mean(name).value or 0
    )
    first = [control] if control and control in main.by_treatment else []
    room = count - len(first)
    return first + (ranked if len(ranked) <= room else ranked[: room - room // 2] + ranked[-(room // 2) :])


def curves_of(analysis: Analysis) -> list[Curve]:
    def points(name: str) -> list[tuple[float, float]]:
        means = ((day, own.mean(name).value if own else None) for day, own in analysis.severities.items())
        return [(day.number - analysis.days[0].number, mean) for day, mean in means if mean is not None]

    names = shown_treatments(analysis, len(STROKES)) if analysis.days[1:] else []
    return [Curve(name, *stroke, points(name)) for name, stroke in zip(names, STROKES, strict=False)]


def field_map(analysis: Analysis) -> FieldMap | None:
    """By the layout's rows and columns, or else by the mean GPS position of each plot's photos."""
    plots, values = [*analysis.layout.plots.values()], analysis.main_values
    if all(plot.row and plot.column for plot in plots):
        rows, columns = (_ranks([getattr(plot, side) for plot in plots]) for side in ("row", "column"))
        return FieldMap([Cell(p, values.get(p), columns[p.column], rows[p.row]) for p in plots], is_grid=True)
    fixes = defaultdict(list)
    for own in analysis.observations:
        if own.clues and own.clues.latitude is not None and own.clues.longitude is not None:
            fixes[own.plot].append((own.clues.longitude, own.clues.latitude))
    if len(fixes) < 2:
        return None
    degrees = np.array([np.median(own, axis=0) for own in fixes.values()])
    metres = (degrees - degrees.mean(axis=0)) * 111_320 * (math.cos(math.radians(degrees[0, 1])), -1)
    side_m = max(1.0, 2 * float(np.abs(metres).max()))
    shares = (metres / side_m + 0.5).tolist()
    return FieldMap([Cell(p, values.get(p), x, y) for p, (x, y) in zip(fixes, shares, strict=True)], False, side_m)


def _ranks(levels: list[str]) -> dict[str | None, int]:
    return {level: rank for rank, level in enumerate(natsorted(set(levels)), 1)}


def examples_of(analysis: Analysis) -> dict[str, list[LeafPicture]]:
    """For each treatment at the last visit, the leaves at the quartiles and the median."""
    examples = {}
    for name in shown_treatments(analysis, MAX_EXAMPLE_TREATMENTS):
        visits = (own for plot, own in analysis.by_day[analysis.days[-1]].items() if plot.treatment == name)
        leaves = sorted(
            (leaf for own in visits for leaf in own.leaves if leaf.results), key=lambda leaf: leaf.severity_pct
        )
        places = {len(leaves) * part // (EXAMPLES_EACH + 1) for part in range(1, EXAMPLES_EACH + 1)} if leaves else ()
        examples[name] = _pictures([leaves[place] for place in sorted(places)])
    return {name: pictures for name, pictures in examples.items() if pictures}


def area_diagram(analysis: Analysis) -> list[LeafPicture]:
    """The leaf nearest to each of some even steps of severity. A step with no leaf near it is left empty."""
    pictured = [leaf for leaf in analysis.observations if leaf.results]
    leaves = [leaf for leaf in pictured if not leaf.is_flagged] or pictured
    if not leaves:
        return []
    highest_pct = max(leaf.severity_pct for leaf in leaves)
    step_pct = axis_ticks(highest_pct, step_count=DIAGRAM_STEPS + 2)[1]
    by_step = defaultdict(list)
    for leaf in leaves:
        by_step[round(leaf.severity_pct / step_pct)].append(leaf)
    return _pictures(
        [min(own, key=lambda leaf: abs(leaf.severity_pct - n * step_pct)) for n, own in sorted(by_step.items())]
    )


def _pictures(leaves: Sequence[Observation]) -> list[LeafPicture]:
    """Cut from the overlays, so that the photos themselves are not needed. Overlays that are gone are passed over."""
    pictures = []
    for leaf in leaves:
        assert leaf.results and leaf.clues
        try:
            pixels = Photo("", named_after(leaf.results / "overlays", safe_name(leaf.name), ".jpg")).read()
        except UnreadablePhotoError:
            continue
        if leaf.box and leaf.clues.width and leaf.clues.height:
            box = leaf.box.rescaled(Size(leaf.clues.width, leaf.clues.height), Size.of(pixels))
            pixels = pixels[box.grown(round(0.04 * fmean(box.size))).overlap(Box(0, 0, *Size.of(pixels))).slices]
        small = resize(pixels, Size.of(pixels).times(LEAF_PICTURE_PX / max(pixels.shape[:2])))
        jpeg = cv2.imencode(".jpg", small[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()
        pictures.append(LeafPicture(leaf, base64.b64encode(jpeg).decode()))
    return pictures
