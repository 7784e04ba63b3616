"""Choosing what YOLO starts from: given weights, Ultralytics' own from the hub, or else a timm encoder."""

import logging
from pathlib import Path

from huggingface_hub import hf_hub_download
from msgspec import UNSET

from lesionkit.detect.yolo import STOCK_NETWORKS, Yolo
from lesionkit.errors import InputError
from lesionkit.training.config import Config, Settings, config_of, unless_stated
from lesionkit.training.data.survey import Survey
from lesionkit.training.foreign_weights import load_fitting, read_checkpoint
from lesionkit.training.instances.trainer import InstanceTrainer
from lesionkit.training.trainer import Job

log = logging.getLogger(__name__)

DEFAULT_NETWORK = STOCK_NETWORKS[0]
FINE_TUNING = {"learning_rate": 7e-4}  # a stock network is pretrained throughout, so it learns at an encoder's rate
OVER_TIMM = {"head_channels": 64}  # YOLO11n's own width
HUB_REPOSITORIES = {"yolo11": "Ultralytics/YOLO11", "yolov8": "Ultralytics/YOLOv8", "yolo26": "Ultralytics/YOLO26"}


class YoloTrainer(InstanceTrainer):
    @classmethod
    def backend_settings(cls, stated: Settings, survey: Survey) -> Settings:
        design = {"encoder": _encoder(stated), "anchor_sizes_px": UNSET, "anchor_ratios": UNSET}
        if design["encoder"] in STOCK_NETWORKS:
            return unless_stated(FINE_TUNING, stated) | {"design": design | {"head_channels": UNSET}}
        return {"design": design | unless_stated(OVER_TIMM, stated.get("design") or {})}

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        config, name = job.config, job.card.design.encoder
        if config.weights or (name in STOCK_NETWORKS and config.pretrained and not job.base):
            path = config.weights or _download(name, config.arch)
            if not path:
                raise InputError(f"The weights of {name} could not be downloaded. Give their .pt file as --weights.")
            load_fitting(self.network, read_checkpoint(Path(path)))


def _encoder(stated: Settings) -> str:
    config = config_of(stated)
    if config.weights:
        return _given_network(config, Path(config.weights))
    if config.from_model or not config.pretrained or "encoder" in (stated.get("design") or {}):
        return config.design.encoder
    if _download(DEFAULT_NETWORK, config.arch):
        return DEFAULT_NETWORK
    log.info("Ultralytics' weights could not be downloaded, so YOLO starts from a pretrained timm encoder.")
    return config.design.encoder


def _given_network(config: Config, path: Path) -> str:
    if config.steps == 0:
        raise InputError("YOLO's weights must be trained on your classes before they can be used. Leave out --steps 0.")
    if name := Yolo.stock_name_of(read_checkpoint(path)):
        return name
    raise InputError(f"{path} is not a YOLOv8, YOLO11 or YOLO26 network as Ultralytics builds them. Give one that is.")


def _download(name: str, arch: str) -> str | None:
    try:
        return hf_hub_download(HUB_REPOSITORIES[name[:-1]], f"{name}{arch.removeprefix('yolo')}.pt")
    except OSError:
        return None
