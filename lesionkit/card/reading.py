"""Finding the marker card and QR codes in a photo."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import zxingcpp
from numpy.typing import NDArray

from lesionkit.card.design import DICTIONARY, MARKER_CORNERS_MM, OUTLINE_MM
from lesionkit.data.photos import Photo
from lesionkit.regions import Mask, Pixels, Size

CLOSER_PX = 3_000_000  # the least that a photo with a card is decoded at
MIN_MARKERS = 3
MAX_MISFIT_MM = 0.3  # more means a bent card
MIN_COLOUR_LEVELS = 14  # away from any shade of the paper
MAX_SQUASH = 0.6  # the cosine of its tilt


@dataclass(frozen=True)
class Sighting:
    qr_codes: tuple[str, ...] = ()
    pixels: Mask | None = None  # the card's
    to_mm: NDArray[np.float64] | None = (
        None  # a homography from shares of the photo's sides, if the card can be trusted
    )


def look_for_card(photo: Photo, pixels: Pixels, wants_codes: bool) -> Sighting:
    """`pixels` is the photo at any size. With `wants_codes`, a closer look is taken for a small QR code too."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    markers, codes = _markers(grey, thorough=False), _codes(grey)
    first_count = len(markers)
    if markers or (wants_codes and not codes):
        grey = cv2.cvtColor(photo.read(CLOSER_PX), cv2.COLOR_RGB2GRAY)
        markers, codes = _markers(grey, thorough=True), _codes(grey) or codes
    if not markers or (len(markers) == 1 and not first_count):  # one in a single search may be chance
        return Sighting(codes)
    seen = [(corners + 0.5) / Size.of(grey) for _, corners in markers]
    known_mm = [MARKER_CORNERS_MM[number] for number, _ in markers]
    are_of_one_card = len({number for number, _ in markers}) == len(markers) >= MIN_MARKERS
    to_mm = _fitted(np.concatenate(seen), np.concatenate(known_mm)) if are_of_one_card else None
    if to_mm is not None and _squash(markers) > MAX_SQUASH:
        outline = cv2.perspectiveTransform(OUTLINE_MM[None].astype(np.float64), np.linalg.inv(to_mm))[0]
        return Sighting(codes, _paper_and_ink(pixels, [outline]), to_mm)
    # Each marker alone says roughly where its card lies.
    outlines = [
        np.c_[OUTLINE_MM, np.ones(4)] @ np.linalg.lstsq(np.c_[own_mm, np.ones(4)], own)[0]
        for own, own_mm in zip(seen, known_mm, strict=True)
    ]
    return Sighting(codes, _paper_and_ink(pixels, outlines))


def _fitted(seen: NDArray[np.float64], known_mm: NDArray[np.float32]) -> NDArray[np.float64] | None:
    to_mm, _ = cv2.findHomography(seen, known_mm)
    if to_mm is None:
        return None
    misfit_mm = np.sqrt(np.square(cv2.perspectiveTransform(seen[None], to_mm)[0] - known_mm).sum(axis=1).mean())
    return np.asarray(to_mm, np.float64) if misfit_mm < MAX_MISFIT_MM else None


def _paper_and_ink(pixels: Pixels, outlines: Sequence[NDArray[Any]]) -> Mask:
    """What lies within the outlines, but for anything coloured, such as a leaf that reaches over the card."""
    inside = np.zeros(pixels.shape[:2], np.uint8)
    for outline in outlines:
        cv2.fillPoly(inside, [(outline.clip(-9, 9) * Size.of(pixels)).round().astype(np.int32)], (1,))
    if not inside.any():
        return inside.view(bool)
    colours = pixels[inside.view(bool)].astype(np.float32)
    paper = np.median(colours[colours.sum(axis=1) >= np.percentile(colours.sum(axis=1), 70)], axis=0)
    shades = np.outer(colours @ paper / max(1, paper @ paper), paper)
    coloured = np.zeros_like(inside)
    coloured[inside.view(bool)] = np.linalg.norm(colours - shades, axis=1) > MIN_COLOUR_LEVELS
    return np.asarray(inside > cv2.morphologyEx(coloured, cv2.MORPH_OPEN, np.ones((7, 7), np.uint8)))


def _markers(grey: cv2.typing.MatLike, thorough: bool) -> list[tuple[int, NDArray[np.float64]]]:
    settings = cv2.aruco.DetectorParameters()
    settings.errorCorrectionRate = 0
    settings.adaptiveThreshWinSizeMin, settings.adaptiveThreshWinSizeMax = (7, 47) if thorough else (15, 15)
    settings.adaptiveThreshWinSizeStep = 20
    settings.adaptiveThreshConstant = 7 if thorough else 15
    settings.cornerRefinementMethod = cv2.aruco.CORNER_REFINE_SUBPIX if thorough else cv2.aruco.CORNER_REFINE_NONE
    corners, numbers, _ = cv2.aruco.ArucoDetector(DICTIONARY, settings).detectMarkers(grey)
    found = zip(np.ravel(numbers).tolist(), corners, strict=True) if len(corners) else ()
    return [
        (int(number), np.reshape(own, (4, 2)).astype(np.float64))
        for number, own in found
        if number in MARKER_CORNERS_MM
    ]


def _codes(grey: cv2.typing.MatLike) -> tuple[str, ...]:
    found = zxingcpp.read_barcodes(grey, zxingcpp.BarcodeFormats(zxingcpp.QRCode), try_rotate=False, try_invert=False)
    return tuple(sorted({" ".join(code.text.split()) for code in found}))


def _squash(markers: list[tuple[int, NDArray[np.float64]]]) -> float:
    """How flat the square markers look: the short axis over the long."""
    sides = np.mean([(own[1] - own[0], own[3] - own[0]) for _, own in markers], axis=0)
    long, short = np.linalg.svd(sides, compute_uv=False)
    return float(short / long)
