"""Faster R-CNN and Mask R-CNN from detectron2's parts: as a lab's config lays them out, or over a timm encoder."""

from collections.abc import Sequence
from typing import Any

import segmentation_models_pytorch as smp
import torch
from detectron2.config import CfgNode, get_cfg
from detectron2.layers import ShapeSpec
from detectron2.modeling import FPN, Backbone, build_backbone, build_proposal_generator, build_roi_heads
from detectron2.modeling.proposal_generator.proposal_utils import find_top_rpn_proposals
from detectron2.structures import BitMasks, Boxes, ImageList, Instances
from detectron2.utils.events import EventStorage
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from lesionkit.detect.detector import Detector, Features, Target, score_at
from lesionkit.detect.instances import MIN_SCORE
from lesionkit.models.card import Design

LEFT_OUT = -1
# Beyond the config's own numbers, every anchor that scores this much is looked at, up to these limits.
MIN_PROPOSAL_SCORE, ANCHORS_PER_LESION, PROPOSALS_PER_LESION = 0.5, 30, 6  # the heads are poor judges of weaker ones


class Rcnn(Detector):
    """Its weights have the names that they have in detectron2's `GeneralizedRCNN`."""

    def __init__(self, cfg: CfgNode, class_indices: Sequence[int], max_count: int, backbone: Any = None) -> None:
        """`class_indices` gives the card's index for each class of the config, or `LEFT_OUT`."""
        super().__init__()
        cfg = cfg.clone()
        cfg.MODEL.ROI_HEADS.SCORE_THRESH_TEST, cfg.TEST.DETECTIONS_PER_IMAGE = MIN_SCORE, max_count
        self.max_count, self.is_bgr = max_count, cfg.INPUT.FORMAT == "BGR"
        self.encoder = nn.Identity()
        self.backbone = backbone or build_backbone(cfg)
        self.proposal_generator = build_proposal_generator(cfg, self.backbone.output_shape())
        self.roi_heads = build_roi_heads(cfg, self.backbone.output_shape())
        self.class_indices = nn.Buffer(torch.tensor(class_indices), persistent=False)
        self.pixel_mean, self.pixel_spread = (
            nn.Buffer(torch.tensor(values).view(3, 1, 1), persistent=False)
            for values in (cfg.MODEL.PIXEL_MEAN, cfg.MODEL.PIXEL_STD)
        )

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        images, features = self._encode(pixels)
        proposals, lost_some = self._propose(images, features)
        with _OnePicture():
            [found], _ = self.roi_heads(images, features, [proposals])
        cut_score = torch.maximum(lost_some.float(), score_at(found.scores, self.max_count))
        classes = self.class_indices[found.pred_classes]
        kept = classes != LEFT_OUT
        masks = [found.pred_masks[kept][:, 0]] if self.roi_heads.mask_on else []
        return found.pred_boxes.tensor[kept], found.scores[kept], classes[kept], cut_score, *masks

    def loss(self, pixels: Tensor, targets: Sequence[Target]) -> Tensor:
        images, features = self._encode(pixels)
        truth = [self._instances(size, target) for size, target in zip(images.image_sizes, targets, strict=True)]
        with EventStorage(), torch.autocast(pixels.device.type, enabled=False):  # bf16 would round coordinates
            proposals, proposing = self.proposal_generator(images, features, truth)
            _, finding = self.roi_heads(images, features, proposals, truth)
        return torch.stack([*proposing.values(), *finding.values()]).sum()

    def _encode(self, pixels: Tensor) -> tuple[ImageList, Features]:
        planes = (pixels[..., [2, 1, 0]] if self.is_bgr else pixels).permute(0, 3, 1, 2).float()
        normalised = (planes - self.pixel_mean) / self.pixel_spread
        images = ImageList.from_tensors(normalised.unbind(), self.backbone.size_divisibility)
        return images, {name: maps.float() for name, maps in self.backbone(self.encoder(images.tensor)).items()}

    def _propose(self, images: ImageList, features: Features) -> tuple[Instances, Tensor]:
        """The config's proposals, more if the photo is crowded, and whether a likely one was lost even so."""
        rpn, max_anchors = self.proposal_generator, ANCHORS_PER_LESION * self.max_count
        maps = [features[name] for name in rpn.in_features]
        logits, shifts = ([level.permute(0, 2, 3, 1).flatten(1) for level in part] for part in rpn.rpn_head(maps))
        boxes = [
            rpn.box2box_transform.apply_deltas(shift.reshape(-1, 4), anchors.tensor)[None]
            for shift, anchors in zip(shifts, rpn.anchor_generator(maps), strict=True)
        ]
        likely_count = torch.stack([(level.sigmoid() >= MIN_PROPOSAL_SCORE).sum() for level in logits]).max()
        anchor_count = likely_count.clamp(max=max_anchors).clamp(min=rpn.pre_nms_topk[False])
        max_proposals = max(rpn.post_nms_topk[False], PROPOSALS_PER_LESION * self.max_count)
        [proposals] = find_top_rpn_proposals(
            boxes, logits, images.image_sizes, rpn.nms_thresh, anchor_count, max_proposals, rpn.min_box_size, False
        )
        scores = proposals.objectness_logits.sigmoid()
        lost_some = (likely_count > anchor_count) | (score_at(scores, max_proposals) >= MIN_PROPOSAL_SCORE)
        wanted = (scores >= MIN_PROPOSAL_SCORE) | (torch.ones_like(scores).cumsum(0) <= rpn.post_nms_topk[False])
        return proposals[wanted], lost_some

    def _instances(self, size: tuple[int, int], target: Target) -> Instances:
        classes = (self.class_indices == target["labels"][:, None] - 1).int().argmax(dim=1)
        masks = {"gt_masks": BitMasks(target["masks"] >= 128)} if self.roi_heads.mask_on else {}
        return Instances(size, gt_boxes=Boxes(target["boxes"]), gt_classes=classes, **masks)


class FasterRcnn(Rcnn):
    has_masks = False

    def __init__(self, design: Design, class_count: int, pretrained: bool) -> None:
        assert design.anchor_sizes_px and design.max_count
        encoder = smp.encoders.get_encoder(f"tu-{design.encoder}", weights=pretrained or None)
        stages = _Stages(encoder.out_channels, len(design.anchor_sizes_px))
        pyramid = FPN(stages, list(stages.output_shape()), design.head_channels, norm="BN")
        cfg = _light_config(design, class_count, list(pyramid.output_shape()), self.has_masks)
        super().__init__(cfg, range(class_count), design.max_count, pyramid)
        self.encoder = encoder
        nn.init.constant_(self.proposal_generator.rpn_head.objectness_logits.bias, -2)  # most anchors are background


class MaskRcnn(FasterRcnn):
    has_masks = True


class _OnePicture(TorchFunctionMode):
    """The heads split their answers by picture, and tracing would fix the number of boxes at the sample's."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return args[:1] if func is Tensor.split and len(args[1]) == 1 else func(*args, **(kwargs or {}))


class _Stages(Backbone):  # type: ignore[misc]
    """Hands an encoder's last maps to detectron2's pyramid. Each has twice the stride of the one before."""

    def __init__(self, channels: Sequence[int], count: int) -> None:
        super().__init__()
        self._shapes = {str(i): ShapeSpec(channels=width, stride=2**i) for i, width in [*enumerate(channels)][-count:]}

    def output_shape(self) -> dict[str, ShapeSpec]:
        return self._shapes

    def forward(self, maps: Sequence[Tensor]) -> Features:
        return {name: maps[int(name)] for name in self._shapes}


def _light_config(design: Design, class_count: int, levels: list[str], has_masks: bool) -> CfgNode:
    assert design.head_channels
    model = {
        "MASK_ON": has_masks,
        "PIXEL_MEAN": [123.7, 116.3, 103.5],
        "PIXEL_STD": [58.4, 57.1, 57.4],
        "ANCHOR_GENERATOR": {"SIZES": design.anchor_sizes_px, "ASPECT_RATIOS": [design.anchor_ratios], "OFFSET": 0.5},
        "RPN": {
            "IN_FEATURES": levels,
            "IOU_THRESHOLDS": [0.25, 0.42],
            "NMS_THRESH": 0.6,
            "PRE_NMS_TOPK_TRAIN": 150,
            "POST_NMS_TOPK_TRAIN": 200,
            "PRE_NMS_TOPK_TEST": 20,
            "POST_NMS_TOPK_TEST": 20,
        },
        "ROI_HEADS": {
            "NAME": "StandardROIHeads",
            "IN_FEATURES": levels,
            "NUM_CLASSES": class_count,
            "BATCH_SIZE_PER_IMAGE": 64,
            "POSITIVE_FRACTION": 0.35,
            "NMS_THRESH_TEST": 0.4,
        },
        "ROI_BOX_HEAD": {
            "NAME": "FastRCNNConvFCHead",
            "NUM_FC": 2,
            "FC_DIM": 4 * design.head_channels,
            "POOLER_RESOLUTION": 5,
            "POOLER_SAMPLING_RATIO": 2,
        },
        "ROI_MASK_HEAD": {"NUM_CONV": 2, "CONV_DIM": design.head_channels // 2, "POOLER_SAMPLING_RATIO": 1},
    }
    cfg = get_cfg()
    cfg.merge_from_other_cfg(CfgNode({"MODEL": model, "INPUT": {"FORMAT": "RGB"}}))
    return cfg
