"""Scales that turn a severity into a stage. Each class is open below and closed above."""

import re
from bisect import bisect_left
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from lesionkit.data import tables
from lesionkit.data.finding import PathLike
from lesionkit.errors import InputError

HEALTHY_PCT, DEFAULT_SCALE = 0.1, "stages"
OTHER_NAMES = {"stage": ("class", "grade", "name"), "upper_pct": ("upper_limit_pct", "upper", "max_pct", "limit_pct")}


class Scale(msgspec.Struct, frozen=True):
    name: str
    source: str
    stages: tuple[str, ...]  # the first is the healthy one
    upper_limits_pct: tuple[float, ...]  # of every stage after the first

    @property
    def citation(self) -> str:
        return f"the scale '{self.name}' ({self.source})"

    @property
    def scores(self) -> list[float]:
        """The number that each stage's name ends in, or else its place from 0."""
        endings = [re.search(r"\d+(\.\d+)?$", stage) for stage in self.stages[1:]]
        numbers = [0, *(float(ending[0]) for ending in endings if ending)]
        is_rising = len(numbers) == len(self.stages) and numbers == sorted(set(numbers))
        return numbers if is_rising else list(range(len(self.stages)))

    def index(self, severity_pct: float, healthy_pct: float) -> int:
        return 0 if severity_pct <= healthy_pct else 1 + bisect_left(self.upper_limits_pct, severity_pct)

    def stage(self, severity_pct: float, healthy_pct: float = HEALTHY_PCT) -> str:
        return self.stages[self.index(severity_pct, healthy_pct)]

    def ranges(self, healthy_pct: float) -> dict[str, str]:
        """Each stage that can be reached, with its limits in words."""
        ranges, lower = {self.stages[0]: f"up to {healthy_pct:g}%"}, healthy_pct
        for stage, upper in zip(self.stages[1:], self.upper_limits_pct, strict=True):
            if upper > lower:
                ranges[stage] = "100%" if round(lower, 6) == 100 else f"over {lower:g} to {upper:g}%"
                lower = upper
        return ranges


@cache
def _shipped() -> dict[str, Scale]:
    scales = msgspec.json.decode(Path(__file__).with_suffix(".json").read_bytes(), type=list[Scale])
    return {scale.name: scale for scale in scales}


def find_scale(name: PathLike) -> Scale:
    """A shipped scale by its name, or a table of the user's own."""
    if scale := _shipped().get(str(name).casefold()):
        return scale
    if Path(name).is_file():
        return _read_scale(Path(name))
    raise InputError(f"There is no scale or file called '{name}'. Choose from: {', '.join(_shipped())}.")


def scale_of_run(record: Mapping[str, Any]) -> Scale:
    """The first results gave only the scale's name."""
    stated = record.get("scale_classes")
    return msgspec.convert(stated, Scale) if stated else find_scale(record.get("scale", DEFAULT_SCALE))


def refuse_if_no_percentage(healthy_pct: float) -> None:
    if not 0 <= healthy_pct < 100:
        raise InputError("--healthy-pct must be from 0 to under 100.")


def _read_scale(path: Path) -> Scale:
    rows = tables.read_table(path, ("stage", "upper_pct"), ("source",), OTHER_NAMES)
    stages = [row["stage"] for row in rows.values()]
    limits = [
        tables.number(row["upper_pct"], f"Line {line} of {path}", "upper_pct", 100) or 0 for line, row in rows.items()
    ]
    if limits[0] > HEALTHY_PCT:
        stages, limits = ["healthy", *stages], [0, *limits]
    if limits != sorted(set(limits)) or limits[-1] != 100 or len(set(filter(None, stages))) < len(stages):
        raise InputError(
            f"In {path}, each stage needs a name of its own, and upper_pct must rise to 100 from 0.1 or less."
        )
    source = next(filter(None, (row.get("source") for row in rows.values())), "the user's own")
    return Scale(path.stem, source, tuple(stages), tuple(limits[1:]))
