"""What the page can ask to have done to a photo."""

from typing import Annotated

import msgspec

from lesionkit.data.results.edits import Coordinate, Stroke

Reason = Annotated[str, msgspec.Meta(pattern=r"\S", max_length=500)]
Chance = Annotated[float, msgspec.Meta(ge=0.01, le=0.99)]


class _Action(msgspec.Struct, tag=str.lower, tag_field="action", kw_only=True):
    seen: str  # the `version` of the photo that the person was looking at


class Accept(_Action):
    pass


class Undo(_Action):
    pass


class Reset(_Action):
    """Back to the model's answer."""


class Exclude(_Action):
    reason: Reason | None  # None takes it back in
    leaf: int | None = None


class Rate(_Action):
    severity_pct: Annotated[float, msgspec.Meta(ge=0, le=100)] | None


class Draw(_Action):
    stroke: Stroke


class Threshold(_Action):
    threshold: Chance
    is_preview: bool = False


class Outline(_Action):
    """Have SAM outline what is at the point."""

    class_name: str
    point: tuple[Coordinate, Coordinate]
    view: tuple[int, int, int, int]  # the part of the photo that is on screen


Action = Accept | Undo | Reset | Exclude | Rate | Draw | Threshold | Outline
