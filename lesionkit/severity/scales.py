"""Scales that turn a severity into a stage. Each class is open below and closed above."""

import math
from bisect import bisect_left
from dataclasses import dataclass

from lesionkit.errors import InputError

HEALTHY_PCT = 0.1


@dataclass(frozen=True)
class Scale:
    source: str
    stages: tuple[str, ...]  # the first is the healthy one
    upper_limits_pct: tuple[float, ...]  # of every stage after the first

    def stage(self, severity_pct: float, healthy_pct: float = HEALTHY_PCT) -> str:
        if severity_pct <= healthy_pct:
            return self.stages[0]
        return self.stages[1 + bisect_left(self.upper_limits_pct, severity_pct)]

    def ranges(self, healthy_pct: float) -> dict[str, str]:
        """Each stage that can be reached, with its limits in words."""
        ranges, lower = {self.stages[0]: f"up to {healthy_pct:g}%"}, healthy_pct
        for stage, upper in zip(self.stages[1:], self.upper_limits_pct, strict=True):
            if upper > lower:
                ranges[stage] = "100%" if round(lower, 6) == 100 else f"over {lower:g} to {upper:g}%"
                lower = upper
        return ranges


def _numbered(source: str, *upper_limits_pct: float) -> Scale:
    return Scale(source, tuple(map(str, range(len(upper_limits_pct) + 1))), upper_limits_pct)


_R4PDE = "Del Ponte, R for Plant Disease Epidemiology"
SCALES = {
    "stages": Scale("lesionkit's own convention", ("healthy", "early", "middle", "late"), (5, 25, 100)),
    "horsfall-barratt": _numbered(_R4PDE, 3, 6, 12, 25, 50, 75, 88, 94, 97, math.nextafter(100, 0), 100),
    "chiang": _numbered(_R4PDE, 0.1, 0.5, 1, 2, 5, *range(10, 101, 10)),
    "bracol": Scale("the BRACOL data set", ("healthy", "very low", "low", "high", "very high"), (5, 10, 15, 100)),
    "irri-bacterial-blight": Scale(
        "IRRI SES, Crop Ontology CO_320:0000933; class 0 is lesionkit's addition",
        ("0", "1", "3", "5", "7", "9"),
        (5, 12, 25, 50, 100),
    ),
    "irri-brown-spot": _numbered("IRRI SES, Crop Ontology CO_320:0000343", 1, 3, 5, 10, 15, 25, 50, 75, 100),
}


def find_scale(name: str) -> Scale:
    if name.casefold() not in SCALES:
        raise InputError(f"There is no scale called '{name}'. Choose from: {', '.join(SCALES)}.")
    return SCALES[name.casefold()]
