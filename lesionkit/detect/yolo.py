"""YOLO, from Ultralytics' layers and losses. Ultralytics is AGPL, and this is the only file that imports it.

Its trainer, data loader and predictor are never used: they rewrite JPEGs, report to its servers and stop at 300 boxes.
"""

import math
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import cv2
import numpy as np
import segmentation_models_pytorch as smp
import torch
from PIL import Image
from torch import Tensor, nn
from torchvision.ops import batched_nms, box_convert, roi_align

from lesionkit.detect.detector import Detector, Target, score_at
from lesionkit.detect.instances import MIN_SCORE
from lesionkit.models.card import Design


@contextmanager
def _quarantine() -> Iterator[None]:
    """Left alone, the import looks up hosts, writes to the home folder, and patches Pillow to install packages."""
    patched = [(Image, "open"), (torch, "save"), (cv2, "imread"), (cv2, "imwrite"), (cv2, "imshow")]
    originals, threads = [getattr(*place) for place in patched], cv2.getNumThreads()
    with tempfile.TemporaryDirectory() as folder, np.printoptions():
        switches = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "YOLO_VERBOSE": "0", "YOLO_CONFIG_DIR": folder}
        with patch.dict(os.environ, switches):
            yield
    for place, original in zip(patched, originals, strict=True):
        setattr(*place, original)
    cv2.setNumThreads(threads)


with _quarantine():
    from ultralytics.nn.modules import Conv
    from ultralytics.nn.tasks import parse_model, yaml_model_load
    from ultralytics.utils.loss import v8DetectionLoss, v8SegmentationLoss
    from ultralytics.utils.tal import dist2bbox, make_anchors

# A design's encoder is one of these, for Ultralytics' own network, or a timm model under YOLO11's neck.
STOCK_NETWORKS = tuple(f"{family}{size}" for size in "nsmlx" for family in ("yolo11", "yolov8", "yolo26"))

STRIDES_PX = (8, 16, 32)
LOSS_GAINS = SimpleNamespace(box=7.5, cls=1.5, dfl=1.5, overlap_mask=False)
DISEASED_GAIN, DICE_SMOOTHING = 7.5, 8
FIRST_SCORE = 0.01
MAX_DUPLICATE_IOU = 0.4
PROTOTYPE_STRIDE_PX, MASK_GRID = 4, 64


class Yolo(Detector):
    layout_suffix = ""
    criterion: Any = v8DetectionLoss
    args = LOSS_GAINS  # the loss reads this and `model`

    def __init__(self, design: Design, class_count: int, pretrained: bool) -> None:
        super().__init__()
        assert design.max_count
        self.max_count = design.max_count
        if design.encoder in STOCK_NETWORKS:
            self.encoder, layout = nn.Identity(), self._layout(design.encoder)
            mean, spread = [0.0] * 3, [255.0] * 3
        else:
            assert design.head_channels
            encoder = smp.encoders.get_encoder(f"tu-{design.encoder}", weights=pretrained or None)
            self.encoder, layout = encoder, self._layout_over(encoder.out_channels, design.head_channels)
            mean, spread = [123.7, 116.3, 103.5], [58.4, 57.1, 57.4]
        self.pixel_mean, self.pixel_spread = (nn.Buffer(torch.tensor(rgb).view(3, 1, 1)) for rgb in (mean, spread))
        self.model: Any = _layers(layout, class_count)
        self._start_small()

    @classmethod
    def stock_name_of(cls, weights: Mapping[str, Tensor]) -> str | None:
        """Told by the shapes, the head apart, since the layout that a checkpoint states can name code to run."""
        for name in STOCK_NETWORKS:
            with torch.device("meta"):
                body = _layers(cls._layout(name), 1)[:-1].state_dict(prefix="model.")
            if all(key in weights and weights[key].shape == tensor.shape for key, tensor in body.items()):
                return name
        return None

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        raw, head = self._raw(pixels), self.model[-1]
        centres, strides = make_anchors(raw["feats"], head.stride)
        boxes = dist2bbox(head.dfl(raw["boxes"])[0].T, centres, xywh=False) * strides
        chances = raw["scores"][0].sigmoid()
        classes, cells = (chances >= MIN_SCORE).nonzero().unbind(1)
        scores = chances[classes, cells]
        positive_boxes = boxes[cells] - boxes.min()  # batched_nms parts the classes by shifting them
        kept = batched_nms(positive_boxes, scores, classes, MAX_DUPLICATE_IOU)[: self.max_count]
        cells, scores = cells[kept], scores[kept]
        return boxes[cells], scores, classes[kept], score_at(scores, self.max_count), *self._masks(raw, boxes, cells)

    def loss(self, pixels: Tensor, targets: Sequence[Target]) -> Tensor:
        raw = self._raw(pixels)
        with torch.autocast(pixels.device.type, enabled=False):  # bf16 would round coordinates to 2 pixels
            return self._loss(raw, pixels, targets)

    @classmethod
    def _layout(cls, name: str) -> dict[str, Any]:
        return {**yaml_model_load(f"{name}{cls.layout_suffix}.yaml"), "end2end": False}

    def _layout_over(self, encoder_channels: Sequence[int], head_channels: int) -> dict[str, Any]:
        """YOLO11n, with the encoder's last three maps in the place of its backbone's."""
        layout = self._layout("yolo11n")
        depth, _, max_channels = layout["scales"]["n"]
        layout["scales"]["n"] = depth, head_channels / 256, max_channels
        backbone = layout["backbone"]
        backbone[:9] = [[-1, 1, "nn.Identity", []]] * 8 + [[-1, 1, "Conv", [1024, 1]]]
        for layer, index in {4: -3, 6: -2, 7: -1}.items():  # the neck reads layers 4 and 6, and 7 leads to the rest
            backbone[layer] = [0, 1, "Index", [encoder_channels[index], index]]
        return layout

    @torch.no_grad()
    def _start_small(self) -> None:
        """Stock YOLO starts with boxes 15 cells wide. They barely overlap a lesion, and its loss goes by overlap."""
        head = self.model[-1]
        for boxes, scores in zip(head.cv2, head.cv3, strict=True):
            cells = torch.arange(head.reg_max).repeat(4)
            boxes[-1].bias.copy_(-0.5 * cells if head.reg_max > 1 else torch.tensor(1.5))
            scores[-1].bias.fill_(math.log(FIRST_SCORE))

    def _raw(self, pixels: Tensor) -> dict[str, Any]:
        """The head's maps. Its own decoding keeps state, which threads would share."""
        *body, head = self.model
        outputs = [body[0](self.encoder((pixels.permute(0, 3, 1, 2).float() - self.pixel_mean) / self.pixel_spread))]
        for layer in body[1:]:
            outputs.append(layer(outputs[layer.f] if isinstance(layer.f, int) else [outputs[i] for i in layer.f]))
        raw = head.forward_head([outputs[index] for index in head.f], **head.one2many)
        return {
            key: [maps.float() for maps in value] if key == "feats" else value.float() for key, value in raw.items()
        }

    def _loss(self, raw: dict[str, Any], pixels: Tensor, targets: Sequence[Target]) -> Tensor:
        losses, _ = self.criterion(self)(raw, self._truth(pixels, targets))
        return torch.div(losses.sum(), len(pixels))

    def _truth(self, pixels: Tensor, targets: Sequence[Target]) -> dict[str, Tensor]:
        boxes = box_convert(torch.cat([target["boxes"] for target in targets]), "xyxy", "cxcywh")
        return {
            "batch_idx": torch.cat([torch.full_like(target["labels"], crop) for crop, target in enumerate(targets)]),
            "cls": torch.cat([target["labels"] for target in targets]) - 1,
            "bboxes": boxes / boxes.new_tensor([pixels.shape[2], pixels.shape[1]] * 2),
        }

    def _masks(self, raw: dict[str, Any], boxes: Tensor, cells: Tensor) -> tuple[Tensor, ...]:
        return ()


class YoloSeg(Yolo):
    """One more map says which pixels are diseased at all. Masks alone teach nothing of what lies outside the boxes."""

    layout_suffix = "-seg"
    criterion = v8SegmentationLoss

    def __init__(self, design: Design, class_count: int, pretrained: bool) -> None:
        super().__init__(design, class_count, pretrained)
        finest_channels = self.model[-1].cv2[0][0].conv.in_channels
        self.diseased = nn.Sequential(Conv(finest_channels, 32, 3), nn.Conv2d(32, 4, 1), nn.PixelShuffle(2))

    def _layout_over(self, encoder_channels: Sequence[int], head_channels: int) -> dict[str, Any]:
        layout = super()._layout_over(encoder_channels, head_channels)
        layout["head"][-1][-1][-1] //= 2  # the prototypes' width, which would take a quarter of each step
        return layout

    def _raw(self, pixels: Tensor) -> dict[str, Any]:
        raw = super()._raw(pixels)
        draw = self.model[-1].proto
        prototypes = draw(raw["feats"], return_semantic=False) if hasattr(draw, "semseg") else draw(raw["feats"][0])
        return raw | {"proto": prototypes.float(), "diseased": self.diseased(raw["feats"][0]).float()}

    def _loss(self, raw: dict[str, Any], pixels: Tensor, targets: Sequence[Target]) -> Tensor:
        cover, logits = _shares(torch.stack([target["diseased"] for target in targets])), raw["diseased"][:, 0]
        chances = logits.sigmoid()
        dice = (2 * (chances * cover).sum((1, 2)) + DICE_SMOOTHING) / ((chances + cover).sum((1, 2)) + DICE_SMOOTHING)
        by_pixel: Tensor = nn.functional.binary_cross_entropy_with_logits(logits, cover) + 1 - dice.mean()
        return super()._loss(raw, pixels, targets) + DISEASED_GAIN * by_pixel

    def _truth(self, pixels: Tensor, targets: Sequence[Target]) -> dict[str, Tensor]:
        return super()._truth(pixels, targets) | {"masks": _shares(torch.cat([target["masks"] for target in targets]))}

    def _masks(self, raw: dict[str, Any], boxes: Tensor, cells: Tensor) -> tuple[Tensor, ...]:
        cells = torch.cat([cells, cells.new_zeros(1)])  # ONNX cannot do this for no boxes at all
        logits = torch.einsum("cn,chw->nhw", raw["mask_coefficient"][0][:, cells], raw["proto"][0]) + raw["diseased"][0]
        own_map = torch.ones_like(cells).cumsum(0)[:, None].float() - 1
        windows = torch.cat([own_map, boxes[cells]], dim=1)
        grids = roi_align(logits[:, None], windows, MASK_GRID, 1 / PROTOTYPE_STRIDE_PX, sampling_ratio=1, aligned=True)
        return (grids[:-1, 0].sigmoid(),)


def _shares(masks: Tensor) -> Tensor:
    """How much of each prototype cell is covered. Ultralytics' own rounding loses small lesions whole."""
    return nn.functional.avg_pool2d(masks[:, None] / 255, PROTOTYPE_STRIDE_PX)[:, 0]


def _layers(layout: dict[str, Any], class_count: int) -> Any:
    layers, _ = parse_model(layout | {"nc": class_count}, ch=3, verbose=False)
    layers[-1].stride = torch.tensor(STRIDES_PX, dtype=torch.float32)
    for module in layers.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.eps = 1e-3  # as Ultralytics' weights were trained
    return layers
