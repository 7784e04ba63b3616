"""Giving a box detector's lesions their pixels, from a model that outlines. A box is never an area."""

from dataclasses import replace

from lesionkit.regions import Box, Region, union

MIN_FILLED_SHARE = 0.05  # of a box, for its lesion to be taken as outlined


def outlined(boxes: list[Region], outlines: list[Region], frame: Box) -> list[Region]:
    """Each keeps its box. Its mask is empty where there is no outline."""
    diseased = union(outlines, frame)
    return [replace(region, mask=diseased[region.box.slices].copy()) for region in boxes]


def mostly_outlined(lesions: list[Region], leaves: list[Region]) -> bool:
    """False if most boxes on the leaves, by number or by area, are empty: the outlining model lacks this disease."""
    on_leaves = [lesion for lesion in lesions if union(leaves, lesion.box).any()]
    all_px = [lesion.box.size.area_px for lesion in on_leaves]
    empty_px = [px for lesion, px in zip(on_leaves, all_px, strict=True) if lesion.area_px < MIN_FILLED_SHARE * px]
    return 2 * len(empty_px) <= len(all_px) and 2 * sum(empty_px) <= sum(all_px)
