"""A photo's rows as a person's edit makes them, with the model's values beside."""

from dataclasses import replace

from lesionkit.data.results.edits import ACCEPTED, EXCLUDED, Edit
from lesionkit.data.results.outlines import unpacked_regions
from lesionkit.regions import Box, Regions
from lesionkit.severity.flags import Flag
from lesionkit.severity.measure import Measurement
from lesionkit.severity.one_photo import Measured, measured_regions, tabulated
from lesionkit.severity.rows import OK, Row, Tabulator, packed, rounded

# The other flags are doubts about the outlines, which a person has now looked at.
LASTING_FLAGS = (Flag.CARD_UNUSABLE, Flag.SCALE_CONFLICT, Flag.BLURRED, Flag.TOO_DARK, Flag.TOO_BRIGHT)
GAP_FLAGS = (Flag.BOX_LABELS, Flag.NOT_OUTLINED)


def marks(model_row: Row, verdict: str | None = None, reason: str | None = None) -> Row:
    """The columns that review adds."""
    return {
        "review": verdict,
        "review_reason": reason,
        "model_severity_pct": model_row.get("severity_pct"),
        "model_lesion_count": model_row.get("lesion_count"),
    }


def corrected(own: Measured, edit: Edit, tabulator: Tabulator) -> Measured:
    result, reasons = own, {}
    if edit.outlines:
        regions = unpacked_regions(edit.outlines)
        measurement = measured_regions(regions, own.size)
        reasons = excluded_leaves(edit, measurement)
        result = _on_regions(own, regions, measurement, tabulator, reasons)
    if edit.rating_pct is not None:
        result = _rated(result, edit.rating_pct, tabulator)

    nothing = tabulator.amounts(Measurement([], []))
    lasting = LASTING_FLAGS + GAP_FLAGS * (result.row["severity_pct"] is None)
    flags: Row = {"flags": ";".join(flag for flag in str(own.row["flags"]).split(";") if flag in lasting) or None}
    row, leaves = result.row | flags | marks(own.row, edit.verdict), []
    for leaf in result.leaves:
        original, reason = _same_leaf(leaf, own.leaves), edit.exclusion or reasons.get(int(leaf["leaf"] or 0))
        blanks = nothing if reason else {}
        verdict = EXCLUDED if reason else edit.verdict if edit.is_corrected or edit.rating_pct is not None else ACCEPTED
        leaves.append(original | leaf | flags | blanks | marks(original, verdict, reason))
    if reason := edit.exclusion or ("; ".join(reasons.values()) if len(reasons) == len(leaves) else None):
        row |= nothing | {"status": EXCLUDED, "leaf_count": None} | marks(own.row, EXCLUDED, reason)
        result = replace(result, lesions=packed([]), lesion_count=0)
    return replace(result, row=row, leaves=leaves)


def excluded_leaves(edit: Edit, measurement: Measurement) -> dict[int, str]:
    """The reasons, by the leaves' numbers."""
    size, reasons = measurement.zoom.reduced, dict[int, str]()
    for own in edit.excluded_leaves:
        x, y = int(own.point[0] * size.width), int(own.point[1] * size.height)
        reasons |= {number: own.reason for number, leaf in enumerate(measurement.leaves, 1) if leaf.covers(x, y)}
    return reasons


def _on_regions(
    own: Measured, regions: Regions, measurement: Measurement, tabulator: Tabulator, left_out: dict[int, str]
) -> Measured:
    result = tabulated(own, measurement, tabulator, left_out)
    # A class that came with a later model was not reviewed, so it is unknown and not absent.
    unknown = tuple(f" ({name})" for name in tabulator.lesion_classes if name not in regions.class_names)
    for row in (result.row, *result.leaves):
        row |= dict.fromkeys([column for column in row if column.endswith(unknown)])
    return result


def _rated(own: Measured, rating_pct: float, tabulator: Tabulator) -> Measured:
    """A typed percent stands for each of the photo's leaves, and says nothing of single lesions."""
    nothing, severity_pct = tabulator.amounts(Measurement([], [])), round(rating_pct, 4)
    rated: Row = {column: None for column in nothing if not column.startswith("leaf_")}
    rated |= {"severity_pct": rounded(rating_pct), "stage": tabulator.scale.stage(severity_pct, tabulator.healthy_pct)}
    unfound: Row = {"photo": own.clues.photo, "leaf": 1, **nothing, "flags": None, **dict.fromkeys(Box._fields)}
    leaves = [leaf | rated for leaf in own.leaves or [unfound]]
    row = own.row | rated | {"status": OK, "leaf_count": own.row["leaf_count"] or 1}
    return replace(own, row=row, leaves=leaves, lesions=packed([]), lesion_count=0)


def _same_leaf(leaf: Row, originals: list[Row]) -> Row:
    """The model's leaf whose box is most like this one's."""

    def likeness(other: Row) -> float:
        a, b = (Box(*(int(row[side] or 0) for side in Box._fields)) for row in (leaf, other))
        return a.overlap(b).size.area_px / Box.around([a, b]).size.area_px

    return max((own for own in originals if likeness(own)), key=likeness, default={})
