"""Outlining a leaf or a lesion from one click, with SAM 2.1 tiny. Needs the `train` extra."""

import threading
from functools import cache, lru_cache
from importlib.util import find_spec
from typing import Any

import cv2
import numpy as np

from lesionkit.data.photos import Photo
from lesionkit.data.results.edits import Stroke
from lesionkit.errors import InputError
from lesionkit.geometry import connected_regions, outlines, resize
from lesionkit.regions import Box, Size
from lesionkit.review.views import part_of
from lesionkit.roles import LEAF

MODEL = "facebook/sam2.1-hiera-tiny"
INPUT_PX = 1024
# SAM offers a part, a whole and something between. Of those that it rates nearly best, a leaf is the largest.
SCORE_MARGIN, MAX_SHARE_OF_VIEW = 0.15, 0.9
MAX_LESION_SHARE_OF_VIEW = 0.15


class Outliner:
    def __init__(self) -> None:
        self.is_installed = all(map(find_spec, ("torch", "transformers")))
        self._turn = threading.Lock()

    def stroke(self, photo: Photo, view: Box, point: tuple[float, float], class_name: str) -> Stroke:
        """SAM sees what is on screen, so zooming in gives a finer outline."""
        if not self.is_installed:
            raise InputError(
                'One-click outlines need the train extra. In the lesionkit folder, run: pip install ".[train]"'
            )
        if not view.holds(Box(int(point[0]), int(point[1]), 1, 1)):
            raise InputError("Click on the photo.")
        to_input = INPUT_PX / np.array(view.size)
        x, y = (np.subtract(point, view[:2]) * to_input).tolist()
        with self._turn:
            logits, scores = _masks(_embedding(photo, view), x, y)
        offers = [
            (part, float(score))
            for plane, score in zip(logits, scores, strict=True)
            for part in connected_regions(class_name, resize(plane, Size(INPUT_PX, INPUT_PX)) > 0)
            if part.covers(int(x), int(y)) and part.area_px < MAX_SHARE_OF_VIEW * INPUT_PX**2
        ]
        if not offers:
            raise InputError("Nothing stands out there. Zoom in or out and click again, or paint it.")
        if class_name != LEAF:
            offers = [own for own in offers if own[0].area_px < MAX_LESION_SHARE_OF_VIEW * INPUT_PX**2] or offers
        best = max(score for _, score in offers)
        good = [part for part, score in offers if score > best - SCORE_MARGIN]
        [ring, *_], _ = outlines((max if class_name == LEAF else min)(good, key=lambda part: part.area_px))
        corners = cv2.approxPolyDP(ring, 0.7, True)[:, 0] / to_input + view[:2]
        return Stroke("paint", class_name, [(x, y) for x, y in corners.round(1).tolist()])


@cache
def _network() -> Any:
    from transformers import Sam2Model

    try:
        return Sam2Model.from_pretrained(MODEL).requires_grad_(False)
    except OSError as error:
        raise InputError(f"{MODEL} could not be downloaded from huggingface.co, which is needed once.") from error


@lru_cache(maxsize=2)
def _embedding(photo: Photo, view: Box) -> Any:
    import torch

    pixels = resize(part_of(photo, view), Size(INPUT_PX, INPUT_PX))
    normalised = (pixels / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    return _network().get_image_embeddings(torch.from_numpy(normalised).float().permute(2, 0, 1)[None])


def _masks(embedding: Any, x: float, y: float) -> tuple[Any, Any]:
    import torch

    prompt = {"input_points": torch.tensor([[[[x, y]]]]), "input_labels": torch.ones(1, 1, 1, dtype=torch.long)}
    found = _network()(image_embeddings=embedding, multimask_output=True, **prompt)
    return found.pred_masks[0, 0].numpy(), found.iou_scores[0, 0].numpy()
