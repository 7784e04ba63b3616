"""Scores in a line of plain words."""

from lesionkit.evaluation.scoring import Scores

MIN_GAIN = 0.05  # of the error before; less is within the noise of a few leaves
FEW_PHOTOS = 10


def describe(scores: Scores) -> str:
    severity = scores.severity
    figures = [
        ("severity CCC {:.3f}", severity.ccc),
        ("mean error {:.2f} points", severity.mean_absolute_error),
        ("bias {:+.2f}", severity.bias),
        ("lesion IoU {:.3f}", scores.lesion_iou),
        ("leaf IoU {:.3f}", scores.leaf_iou),
        ("box AP50 {:.3f}", scores.box_ap50),
        ("mask AP50 {:.3f}", scores.mask_ap50),
        ("count error {:.1f}", scores.lesion_count.mean_absolute_error),
        ("no leaf found in {} photos", scores.leaf_missed_count or None),
        ("no severity for {} photos", scores.unmeasured_count or None),
    ]
    return ", ".join(text.format(value) for text, value in figures if value is not None) or "nothing to compare"


def has_helped(before: Scores, after: Scores) -> bool:
    """By severity error where there are severities, and by overlap otherwise."""
    old, new = before.severity.mean_absolute_error, after.severity.mean_absolute_error
    if old is None or new is None:
        old, new = (1 - (scores.lesion_iou or scores.leaf_iou or scores.box_ap50 or 0) for scores in (before, after))
    old_gaps, new_gaps = (scores.leaf_missed_count + scores.unmeasured_count for scores in (before, after))
    return new < (1 - MIN_GAIN) * old and new_gaps <= old_gaps


def verdict(before: Scores, after: Scores) -> str:
    helped = has_helped(before, after)
    text = "Adapting helped." if helped else "Adapting did not help. Keep the model you started from, or add photos."
    return text + (" So few photos make this a rough guide." if after.photo_count < FEW_PHOTOS else "")
