"""Finding near copies: one picture that was resized, saved again, recoloured, mirrored, turned or slightly cropped."""

import re
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from lesionkit.data.photos import Photo
from lesionkit.geometry import resize, upright
from lesionkit.groups import Groups
from lesionkit.regions import Size

Sketch = NDArray[np.uint8]

SKETCH_PX, OUTLINE_PX = 96, 12
NEIGHBOURS, MIN_OUTLINE_MATCH = 3, 0.6
MIN_SHARED = 0.5
MIN_DETAIL_MATCH = 0.75  # different coffee leaves on white reach 0.57, and few copies fall under 0.87
# Roboflow names each augmented copy after its source. Those can differ too much for their pixels to tell.
ROBOFLOW_NAME = re.compile(r"([^/]+)\.rf\.\w+\.\w+$")


def sketch_of(photo: Photo) -> Sketch:
    """A small, square, grey copy."""
    grey = cv2.cvtColor(photo.read((2 * SKETCH_PX) ** 2), cv2.COLOR_RGB2GRAY)
    return np.asarray(cv2.resize(grey, (SKETCH_PX, SKETCH_PX), interpolation=cv2.INTER_AREA), np.uint8)


def near_copies(names: Sequence[str], sketches: Sequence[Sketch | None]) -> list[int]:
    """A number for each photo, which its near copies share. Blank pictures have nothing to compare."""
    known = {index: sketch for index, sketch in enumerate(sketches) if sketch is not None and sketch.std() > 1}
    groups = Groups(len(names))
    groups.join_alike([match and match[1] for match in map(ROBOFLOW_NAME.search, names)])
    groups.join_alike([known[index].tobytes() if index in known else None for index in range(len(names))])
    distinct = {index: sketch for index, sketch in known.items() if groups.of(index) == index}
    for first, turn, second in _candidates(distinct):
        if groups.of(first) != groups.of(second) and _is_copy(upright(known[first], turn), known[second]):
            groups.join(first, second)
    return groups.numbers()


def _candidates(sketches: dict[int, Sketch]) -> Iterator[tuple[int, int, int]]:
    """Pairs that look alike from afar, and how to turn the first. An index spares comparing all with all."""
    if len(sketches) < 2:
        return
    items = list(sketches)
    small = [cv2.resize(sketch, (OUTLINE_PX, OUTLINE_PX), interpolation=cv2.INTER_AREA) for sketch in sketches.values()]
    outlines = np.stack([_standardised(own) / OUTLINE_PX for own in small])
    cv2.setRNGSeed(0)
    index = cv2.flann.Index(outlines.reshape(len(items), -1), {"algorithm": 1, "trees": 4})  # k-d trees
    turned = (np.stack([upright(own, turn).ravel() for own in outlines]) for turn in range(1, 9))
    count = min(NEIGHBOURS + 1, len(items))
    found = [index.knnSearch(queries, count, params={"checks": 128}) for queries in turned]
    nearest, distances = (np.hstack(part) for part in zip(*found, strict=True))
    matches = np.where(nearest == np.arange(len(items))[:, None], 0, 1 - distances / 2)
    for row, columns in enumerate(np.argsort(-matches)[:, :NEIGHBOURS].tolist()):
        for column in columns:
            if matches[row, column] > MIN_OUTLINE_MATCH:
                yield items[row], 1 + column // count, items[nearest[row, column]]


def _is_copy(first: Sketch, second: Sketch) -> bool:
    """Two leaves on white look alike from afar, so once they are lined up, their fine detail must match too."""
    warp = np.eye(2, 3, dtype=np.float32)
    fixed, moving = (resize(own, Size.of(own).times(0.5)) for own in (first, second))
    try:
        criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 15, 1e-3)
        cv2.findTransformECC(fixed, moving, warp, cv2.MOTION_AFFINE, criteria)
    except cv2.error:  # they cannot be lined up
        return False
    warp[:, 2] = 2 * warp[:, 2] + 0.5 - warp[:, :2].sum(axis=1) / 2  # from the halves to the sketches
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
    moved = cv2.warpAffine(_detail(second), warp, Size.of(first), flags=flags, borderValue=(np.nan,))
    shared = np.isfinite(moved)
    if shared.mean() < MIN_SHARED:
        return False
    return bool(np.mean(_standardised(_detail(first)[shared]) * _standardised(moved[shared])) > MIN_DETAIL_MATCH)


def _detail(sketch: Sketch) -> NDArray[np.float32]:
    """Fine texture, with strong edges such as a leaf's rim counting for no more than faint ones."""
    grey = sketch.astype(np.float32)
    fine = cv2.GaussianBlur(grey, (0, 0), 0.8) - cv2.GaussianBlur(grey, (0, 0), 2)
    return np.asarray(fine / (cv2.GaussianBlur(np.abs(fine), (0, 0), 3) + 0.7), np.float32)


def _standardised(values: NDArray[np.generic]) -> NDArray[np.float32]:
    floats = values.astype(np.float32)
    return np.asarray((floats - floats.mean()) / (floats.std() + 1e-6), np.float32)
