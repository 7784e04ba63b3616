"""The architectures that lesionkit trains."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, Literal

from lesionkit.errors import InputError

# A map for each class; or one box for each lesion; or one box and one mask for each lesion; or a photo's class.
Output = Literal["pixels", "boxes", "masks", "classes"]


@dataclass(frozen=True)
class Architecture:
    name: str
    backend: str
    output: Output
    # These two are "module:class" within lesionkit, and are imported only to train, since they need PyTorch.
    network: str
    trainer: str
    needs: tuple[str, ...] = ("torch", "segmentation_models_pytorch", "albumentations")
    install: str = 'the train extra. In the lesionkit folder, run: pip install ".[train]"'
    # Which of `weights` and `backend_config` it reads. The others are refused.
    files: tuple[str, ...] = ()


_PIXELS, _INSTANCES = "training.pixels.trainer:PixelTrainer", "training.instances.trainer:InstanceTrainer"
_CLASSES = "training.classes.trainer:ClassTrainer"
_YOLO: dict[str, Any] = {
    "trainer": "training.instances.yolo:YoloTrainer",
    "needs": (*Architecture.needs, "ultralytics"),
    "install": 'the yolo extra, which is AGPL. In the lesionkit folder, run: pip install ".[yolo]"',
    "files": ("weights",),
}
_DETECTRON2: dict[str, Any] = {
    "trainer": "training.instances.detectron:DetectronTrainer",
    "needs": (*Architecture.needs, "detectron2"),
    "install": "detectron2. In the lesionkit folder, run: conda env create -f configs/detectron2-environment.yml "
    '&& conda activate lesionkit-detectron2 && pip install ".[train]"',
    "files": ("weights", "backend_config"),
}

# Of the entries with one name, the first is the default.
ARCHITECTURES = (
    Architecture("unet", "smp", "pixels", "segment.unet:UNet", _PIXELS),
    Architecture("segnet", "lesionkit", "pixels", "segment.segnet:SegNet", _PIXELS),
    Architecture("mask-rcnn", "torchvision", "masks", "segment.mask_rcnn:MaskRcnn", _INSTANCES),
    Architecture("faster-rcnn", "torchvision", "boxes", "detect.faster_rcnn:FasterRcnn", _INSTANCES),
    Architecture("ssd", "torchvision", "boxes", "detect.ssd:Ssd", _INSTANCES),
    Architecture("yolo", "ultralytics", "boxes", "detect.yolo:Yolo", **_YOLO),
    Architecture("yolo-seg", "ultralytics", "masks", "detect.yolo:YoloSeg", **_YOLO),
    Architecture("faster-rcnn", "detectron2", "boxes", "detect.detectron:FasterRcnn", **_DETECTRON2),
    Architecture("mask-rcnn", "detectron2", "masks", "detect.detectron:MaskRcnn", **_DETECTRON2),
    Architecture("classifier", "timm", "classes", "classify.networks:Transfer", _CLASSES),
    Architecture("dcnn", "lesionkit", "classes", "classify.networks:Dcnn", _CLASSES),
)
NAMES = tuple(dict.fromkeys(entry.name for entry in ARCHITECTURES))

# Short names for a small member of each family. Any other backbone goes by its name in timm.
BACKBONES = {
    "mobilenet": "mobilenetv4_conv_small.e2400_r224_in1k",
    "resnet": "resnet18.a1_in1k",
    "densenet": "densenet121.ra_in1k",
    "vgg": "vgg11_bn.tv_in1k",
    "inception": "inception_v3.tv_in1k",
    "efficientnet": "efficientnet_b0.ra_in1k",
    "dinov2-small": "vit_small_patch14_dinov2.lvd142m",
}


def find_architecture(name: str, backend: str | None = None) -> Architecture:
    by_backend = {entry.backend: entry for entry in ARCHITECTURES if entry.name == name}
    if not by_backend:
        raise InputError(f"There is no architecture '{name}'. Choose from: {', '.join(NAMES)}.")
    if backend and backend not in by_backend:
        raise InputError(f"{name} has no backend '{backend}'. Choose from: {', '.join(by_backend)}.")
    return by_backend[backend or next(iter(by_backend))]


def named(reference: str) -> Any:
    """The class that an entry in `ARCHITECTURES` refers to."""
    return resolve_name(f"lesionkit.{reference}")
