"""Mask R-CNN: Faster R-CNN with torchvision's mask branch. `detect.instances` pastes the masks."""

from collections.abc import Sequence

from torch import Tensor, nn
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.mask_rcnn import MaskRCNNHeads, MaskRCNNPredictor
from torchvision.models.detection.roi_heads import maskrcnn_inference
from torchvision.ops import MultiScaleRoIAlign

from lesionkit.detect.detector import Features, Target
from lesionkit.detect.faster_rcnn import FasterRcnn, with_spare_box
from lesionkit.models.card import Design

POOLED_PX = 14  # the masks have twice as many


class MaskRcnn(FasterRcnn):
    def __init__(self, design: Design, class_count: int, pretrained: bool) -> None:
        super().__init__(design, class_count, pretrained)
        width = max(24, self.out_channels // 2)
        # Even a large lesion has a fine edge, so all masks are drawn from the finest level.
        self.roi_heads.mask_roi_pool = MultiScaleRoIAlign(self.levels[:1], POOLED_PX, sampling_ratio=1)
        self.roi_heads.mask_head = MaskRCNNHeads(self.out_channels, (width, width), dilation=1)
        self.roi_heads.mask_predictor = MaskRCNNPredictor(width, width, class_count + 1)

    def losses(self, images: ImageList, features: Features, targets: Sequence[Target]) -> dict[str, Tensor]:
        return super().losses(images, features, [target | {"masks": at_corners(target["masks"])} for target in targets])

    def _masks(self, images: ImageList, features: Features, boxes: Tensor, labels: Tensor) -> tuple[Tensor, ...]:
        heads = self.roi_heads
        pooled = heads.mask_roi_pool(features, [with_spare_box(boxes)], images.image_sizes)
        [chances] = maskrcnn_inference(heads.mask_predictor(heads.mask_head(pooled))[:-1], [labels])
        return (chances[:, 0],)


def at_corners(masks: Tensor) -> Tensor:
    """torchvision reads a mask's values as lying at pixel corners, which would shift every target by half a pixel."""
    return nn.functional.avg_pool2d(masks[:, None] / 255, 2, stride=1, padding=1)[:, 0]
