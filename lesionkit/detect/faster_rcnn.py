"""Faster R-CNN, from torchvision's parts, with anchors and limits that come from the data."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torchvision.models.detection.faster_rcnn import FasterRCNN, FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import concat_box_prediction_layers
from torchvision.ops import MultiScaleRoIAlign

from lesionkit.detect.detector import Features, PyramidDetector, Target, score_at
from lesionkit.detect.instances import MIN_SCORE
from lesionkit.models.card import Design

POOLED_PX, MARGIN_SHARE = 5, 0.25
ANCHORS_PER_LESION, PROPOSALS_PER_LESION = 32, 8  # as many as a trained network gives in a crowded photo
MIN_PROPOSAL_SCORE = 0.3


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
        heads, sizes = self.roi_heads, images.image_sizes
        proposals, objectness, proposals_cut = self._propose(images, features)
        logits, shifts = heads.box_predictor(heads.box_head(heads.box_roi_pool(features, [proposals], sizes)))
        # The second stage learns from the best proposals only, and is a poor judge of the others, so both have a say.
        chances = logits.softmax(1)[:, 1:] * objectness[:, None]
        logits = torch.cat([1 - chances.sum(1, keepdim=True), chances], 1).clamp(min=1e-9).log()
        [boxes], [scores], [labels] = heads.postprocess_detections(logits, shifts, [proposals], sizes)
        cut_score = torch.maximum(proposals_cut, score_at(scores, self.max_count))
        return boxes, scores, labels - 1, cut_score, *self._masks(images, features, boxes, labels)

    def _propose(self, images: ImageList, features: Features) -> tuple[Tensor, Tensor, Tensor]:
        """Boxes, their objectness, and the best objectness that a limit on their number may have cut off."""
        rpn, maps = self.rpn, [*features.values()]
        rpn.score_thresh = MIN_PROPOSAL_SCORE  # so that the work follows the number of lesions, not the limit
        by_level, shifts = rpn.head(maps)
        logits, shifts = concat_box_prediction_layers(by_level, shifts)
        boxes = rpn.box_coder.decode(shifts, self.anchors(images, maps)).view(1, -1, 4)
        counts = [own.shape[1] * own.shape[2] * own.shape[3] for own in by_level]
        [boxes], [scores] = rpn.filter_proposals(boxes, logits, images.image_sizes, counts)
        cut_before = torch.stack([score_at(own.sigmoid(), rpn.pre_nms_top_n()) for own in by_level]).max()
        cut = torch.maximum(cut_before * (cut_before >= MIN_PROPOSAL_SCORE), score_at(scores, rpn.post_nms_top_n()))
        return with_spare_box(boxes), torch.cat([scores, scores.new_zeros(1)]), cut

    def _masks(self, images: ImageList, features: Features, boxes: Tensor, labels: Tensor) -> tuple[Tensor, ...]:
        return ()


def with_spare_box(boxes: Tensor) -> Tensor:
    """The heads cannot run in ONNX on no boxes at all, so they always get one in the corner."""
    return torch.cat([boxes, boxes.new_tensor([[0, 0, 1, 1]])])
