"""Faster R-CNN, from torchvision's parts, with anchors and limits that come from the data."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torchvision.models.detection.faster_rcnn import FasterRCNN, FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import MultiScaleRoIAlign

from lesionkit.detect.detector import Features, PyramidDetector, Target, score_at
from lesionkit.detect.instances import MIN_SCORE
from lesionkit.models.card import Design

POOLED_PX, MARGIN_SHARE = 5, 0.25
ANCHORS_PER_LESION, PROPOSALS_PER_LESION = 32, 8  # as many as a trained network gives in a crowded photo
MIN_PROPOSAL_SCORE = 0.2


class _PoolWithMargin(MultiScaleRoIAlign):  # type: ignore[misc]
    """Whether a box fits its lesion shows in what lies just outside it."""

    def forward(self, features: Features, boxes: list[Tensor], sizes: list[tuple[int, int]]) -> Tensor:
        margins = [MARGIN_SHARE * (own[:, 2:] - own[:, :2]) for own in boxes]
        grown = [own + torch.cat([-margin, margin], 1) for own, margin in zip(boxes, margins, strict=True)]
        pooled: Tensor = super().forward(features, grown, sizes)
        return pooled


class FasterRcnn(PyramidDetector):
    def __init__(self, design: Design, class_count: int, pretrained: bool) -> None:
        super().__init__(design, pretrained)
        width = 4 * self.out_channels
        parts = FasterRCNN(
            self,
            rpn_anchor_generator=self.anchors,
            rpn_pre_nms_top_n_train=150,
            rpn_post_nms_top_n_train=200,
            rpn_pre_nms_top_n_test=ANCHORS_PER_LESION * self.max_count,
            rpn_post_nms_top_n_test=PROPOSALS_PER_LESION * self.max_count,
            rpn_nms_thresh=0.6,
            rpn_fg_iou_thresh=0.42,  # few anchors fit a small lesion any better
            rpn_bg_iou_thresh=0.25,
            box_roi_pool=_PoolWithMargin(self.levels, POOLED_PX, sampling_ratio=1, canonical_scale=64),
            box_head=TwoMLPHead(self.out_channels * POOLED_PX**2, width),
            box_predictor=FastRCNNPredictor(width, class_count + 1),
            box_batch_size_per_image=96,
            box_positive_fraction=0.35,
            box_score_thresh=MIN_SCORE,
            box_nms_thresh=0.4,
            box_detections_per_img=self.max_count,
        )
        self.rpn, self.roi_heads = parts.rpn, parts.roi_heads
        # It starts by proposing nothing, since most anchors are background.
        nn.init.zeros_(self.rpn.head.cls_logits.weight)
        nn.init.constant_(self.rpn.head.cls_logits.bias, -2)

    def losses(self, images: ImageList, features: Features, targets: Sequence[Target]) -> dict[str, Tensor]:
        self.rpn.score_thresh = 0
        proposals, proposing = self.rpn(images, features, targets)
        return {**proposing, **self.roi_heads(features, proposals, images.image_sizes, targets)[1]}

    def detect(self, images: ImageList, features: Features) -> tuple[Tensor, ...]:
        self.rpn.score_thresh = MIN_PROPOSAL_SCORE  # so that the work follows the number of lesions, not the limit
        [proposals], _ = self.rpn(images, features)
        by_level = [score_at(own.sigmoid(), self.rpn.pre_nms_top_n()) for own in self.rpn.head([*features.values()])[0]]
        cut_scores = [
            (torch.stack(by_level).max() >= MIN_PROPOSAL_SCORE).float(),  # a lost proposal could have scored anything
            score_at(torch.ones_like(proposals[:, 0]), self.rpn.post_nms_top_n()),
        ]
        # The heads cannot run in ONNX on no proposals at all, so they always get one in the corner.
        proposals = torch.cat([proposals, proposals.new_tensor([[0, 0, 1, 1]])])
        [found], _ = self.roi_heads(features, [proposals], images.image_sizes)
        masks = [found["masks"][:, 0]] if "masks" in found else []
        cut_score = torch.stack([*cut_scores, score_at(found["scores"], self.max_count)]).max()
        return found["boxes"], found["scores"], found["labels"] - 1, cut_score, *masks
