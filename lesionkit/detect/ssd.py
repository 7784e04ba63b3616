"""torchvision's SSD, with default boxes that come from the data, and a loss that learns from healthy photos."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.ssd import SSD, SSDHead
from torchvision.ops import box_iou

from lesionkit.detect.detector import Features, PyramidDetector, Target, score_at
from lesionkit.detect.instances import MIN_SCORE
from lesionkit.models.card import Design

HEALTHY_NEGATIVES = 16  # in each crop with no lesion
CANDIDATES_PER_LESION = 8


class Ssd(PyramidDetector):
    def __init__(self, design: Design, class_count: int, pretrained: bool) -> None:
        super().__init__(design, pretrained)
        widths = [self.out_channels] * len(self.levels)
        self.ssd = SSD(
            # In the backbone's place, and shared by the levels. The pyramid and SSD's own heads are all but linear.
            nn.Sequential(nn.ReLU(), nn.Conv2d(self.out_channels, self.out_channels, 3, padding=1), nn.ReLU()),
            self.anchors,
            size=(0, 0),  # only its transform would use this
            num_classes=class_count + 1,
            head=SSDHead(widths, self.anchors.num_anchors_per_location(), class_count + 1),
            score_thresh=MIN_SCORE,
            nms_thresh=0.35,
            iou_thresh=0.35,  # at the usual 0.5, a small lesion has one default box, and teaches little
            positive_fraction=1 / 7,
            topk_candidates=CANDIDATES_PER_LESION * self.max_count,
            detections_per_img=self.max_count,
        )
        for layer in self.ssd.head.classification_head.module_list:
            nn.init.zeros_(layer.weight)
            layer.bias.data[:: class_count + 1] = 4.5  # nearly every default box is background

    def losses(self, images: ImageList, features: Features, targets: Sequence[Target]) -> dict[str, Tensor]:
        outputs, anchors = self._heads(images, features)
        matches = [
            self.ssd.proposal_matcher(box_iou(target["boxes"], own))
            if len(target["boxes"])
            else torch.full((len(own),), -1, device=own.device)
            for target, own in zip(targets, anchors, strict=True)
        ]
        # SSD takes a few negatives for each positive in the same picture, and so none from a healthy one.
        healthy = [index for index, target in enumerate(targets) if not len(target["boxes"])]
        surprise = -outputs["cls_logits"][healthy].log_softmax(-1)[..., 0]
        positive_count = (torch.stack(matches) >= 0).sum().clamp(min=HEALTHY_NEGATIVES)
        on_healthy = surprise.topk(HEALTHY_NEGATIVES).values.sum() / positive_count
        return {**self.ssd.compute_loss(targets, outputs, anchors, matches), "healthy": on_healthy}

    def detect(self, images: ImageList, features: Features) -> tuple[Tensor, ...]:
        outputs, anchors = self._heads(images, features)
        [found] = self.ssd.postprocess_detections(outputs, anchors, images.image_sizes)
        cut_before = score_at(outputs["cls_logits"].softmax(-1)[..., 1:], self.ssd.topk_candidates)
        cut_score = torch.maximum(cut_before, score_at(found["scores"], self.max_count))
        return found["boxes"], found["scores"], found["labels"] - 1, cut_score

    def _heads(self, images: ImageList, features: Features) -> tuple[dict[str, Tensor], list[Tensor]]:
        maps = [self.ssd.backbone(level) for level in features.values()]
        return self.ssd.head(maps), self.anchors(images, maps)
