"""The values in one mask picture, and where each lies."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lesionkit.data.labels.shapes import Runs
from lesionkit.data.photos import opened
from lesionkit.regions import Size

Colour = tuple[int, int, int]

BLACK, WHITE = (0, 0, 0), (255, 255, 255)
MAX_VALUES, MAX_CRISP_VALUES = 255, 6  # with more than these, the edges may have been smoothed
MAX_NOISE = 24  # what JPEG adds to black
MAX_HUE_NOISE = 110  # and to a colour at an edge; more is a second colour
MAX_SOLID_GREY_SHARE = 0.02  # of the foreground


@dataclass(frozen=True)
class Value:
    index: int | None  # in the palette, or the grey level
    colour: Colour
    runs: Runs
    border_share: float


@dataclass(frozen=True)
class MaskPicture:
    size: Size
    values: list[Value]
    has_palette: bool
    was_thresholded: bool


def read_mask(path: Path) -> MaskPicture:
    """Raises ValueError or UnreadablePhotoError with the cause."""
    with opened(path) as image:
        palette, is_lossy = _palette(image), image.format in ("JPEG", "MPO")
        codes, is_colour = _codes(image)
    runs = _runs(codes)
    blended = palette is None and (is_lossy or len(runs) > MAX_CRISP_VALUES) and _as_two_values(codes, is_colour)
    if blended:
        codes, is_colour = blended
        runs = _runs(codes)
    elif is_lossy or len(runs) > MAX_VALUES:
        raise ValueError(
            "its values are blended, and it is not plainly of one class. Save the masks as PNG, unsmoothed"
        )
    border = np.concatenate([codes[0], codes[-1], codes[:, 0], codes[:, -1]])
    size, values = Size.of(codes), []
    for code, (starts, ends) in runs.items():
        colour = _colour(code) if is_colour else palette.get(code, BLACK) if palette is not None else (code,) * 3
        index = (colour[0] if len(set(colour)) == 1 else None) if is_colour else code
        counts = np.diff(np.column_stack([starts, ends]).ravel(), prepend=0, append=size.area_px)
        values.append(Value(index, colour, Runs(counts, size, one_instance=False), float(np.mean(border == code))))
    return MaskPicture(size, values, palette is not None, bool(blended))


def _palette(image: Image.Image) -> dict[int, Colour] | None:
    if image.mode != "P":
        return None
    return {index: (r, g, b) for index, (r, g, b) in enumerate(np.reshape(image.getpalette() or [], (-1, 3)).tolist())}


def _codes(image: Image.Image) -> tuple[NDArray[np.int32], bool]:
    """One number for each pixel, and whether it packs a colour. Transparent pixels are 0."""
    if image.mode in ("P", "L") or image.mode.startswith("I"):
        return np.asarray(image).astype(np.int32), False
    if image.mode == "1":
        return np.asarray(image.convert("L")).astype(np.int32), False
    pixels = np.asarray(image.convert("RGBA"))
    codes, alpha = pixels.view("<i4")[..., 0] & 0xFFFFFF, pixels[..., 3]
    if alpha.min() == 0:  # so black is paint
        codes = np.where(alpha <= alpha.max() // 2, 0, np.where(codes == 0, 0xFFFFFF, codes))
    return codes, True


def _colour(code: int) -> Colour:
    return code & 255, code >> 8 & 255, code >> 16


def _runs(codes: NDArray[np.int32]) -> dict[int, tuple[NDArray[np.intp], NDArray[np.intp]]]:
    """Where each code's runs start and end, down the columns. Past the limit, the rest are not gathered."""
    flat = codes.T.ravel()
    edges = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1, [flat.size]])
    own = flat[edges[:-1]]
    return {
        code: (edges[:-1][own == code], edges[1:][own == code]) for code in np.unique(own)[: MAX_VALUES + 1].tolist()
    }


def _as_two_values(codes: NDArray[np.int32], is_colour: bool) -> tuple[NDArray[np.int32], bool] | None:
    """Cut halfway between black and the one foreground colour, if all else lies only along the edges."""
    planes = np.stack([codes & 255, codes >> 8 & 255, codes >> 16], -1) if is_colour else codes[..., None]
    brightness = planes.max(axis=-1)
    if brightness.max() <= MAX_NOISE or brightness.max() > 255:
        return None if brightness.any() else (codes, is_colour)
    painted = np.median(planes[brightness >= 0.8 * brightness.max()], axis=0)
    inside = brightness > painted.max() / 2
    shades = (planes @ painted / (painted @ painted))[..., None] * painted
    if np.abs(planes - shades).max() > MAX_HUE_NOISE:
        return None
    unlike = (np.abs(planes - painted * inside[..., None]).max(axis=-1) > painted.max() / 5).view(np.uint8)
    if cv2.erode(unlike, np.ones((5, 5), np.uint8)).sum() > MAX_SOLID_GREY_SHARE * inside.sum():
        return None
    # Rounded, so that the same colour is one class in every file.
    code = sum(min(255, 128 * round(level / 128)) << 8 * plane for plane, level in enumerate(painted.tolist()))
    return (inside * np.int32(code), is_colour) if code else None
