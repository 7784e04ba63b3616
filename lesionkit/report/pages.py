"""Filling in a page's template. Everything that the page needs ends up inside it."""

import math
from functools import cache
from pathlib import Path

import jinja2

from lesionkit import __version__


def write_page(path: Path, template: str, **content: object) -> None:
    _environment().get_template(template).stream(content).dump(str(path), "utf-8")


def axis_ticks(highest: float, whole: bool = False, step_count: int = 5) -> list[float]:
    """Round values from zero to `highest` or just past it."""
    rough = max(highest, 1) / step_count
    magnitude = 10.0 ** math.floor(math.log10(rough))
    step = max(whole, next(magnitude * factor for factor in (1, 2, 5, 10) if magnitude * factor >= rough))
    return [round(step * index, 6) for index in range(math.ceil(max(highest, 1) / step) + 1)]


def _number(value: float | None, decimals: int = 0) -> str:
    return "\N{EN DASH}" if value is None else f"{value:,.{decimals}f}"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = _number
    environment.globals.update(axis_ticks=axis_ticks, version=__version__)
    return environment
