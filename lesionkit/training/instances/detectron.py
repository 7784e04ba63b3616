"""Training on detectron2, or taking over a lab's config and checkpoint."""

import logging
import math
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import IO, Any

from detectron2.config import CfgNode, get_cfg
from msgspec import UNSET

from lesionkit.data.labels.coco import categories_by_id
from lesionkit.detect.detectron import LEFT_OUT, Rcnn
from lesionkit.errors import InputError
from lesionkit.models.card import Card
from lesionkit.roles import name_key
from lesionkit.training.config import Settings, config_of, unless_stated
from lesionkit.training.data.survey import Survey
from lesionkit.training.foreign_weights import load_fitting, read_checkpoint
from lesionkit.training.instances.trainer import InstanceTrainer
from lesionkit.training.weights import read_weights

log = logging.getLogger(__name__)

CONFIG_FILE = "detectron2.yaml"  # in the model's folder, if a lab's config lays its network out
FINE_TUNING = {"optimiser": "adamw", "learning_rate": 1e-4, "batch_size": 2}  # for a large backbone with frozen norms
UNUSED_WEIGHTS = ("cell_anchors", "pixel_mean", "pixel_std", "mask_head", "keypoint_head")
CLASS_WEIGHTS = ("cls_score", "bbox_pred", "mask_head.predictor")
SUPPORTED = {
    "MODEL.META_ARCHITECTURE": ("GeneralizedRCNN",),
    "MODEL.PROPOSAL_GENERATOR.NAME": ("RPN",),
    "MODEL.ROI_BOX_HEAD.USE_SIGMOID_CE": (False,),
    "MODEL.RESNETS.DEFORM_ON_PER_STAGE": ([False] * 4,),
    "INPUT.FORMAT": ("BGR", "RGB"),
}


class DetectronTrainer(InstanceTrainer):
    _lab_config: CfgNode | None = None

    @classmethod
    def backend_settings(cls, stated: Settings, survey: Survey) -> Settings:
        config = config_of(stated)
        if config.pretrained and bool(config.weights) != bool(config.backend_config):
            raise InputError("Give --backend-config and --weights together. lesionkit does not fetch MODEL.WEIGHTS.")
        path = _lab_config_path(config.backend_config, config.from_model)
        if not path:
            return {}
        limits = read_lab_config(path).INPUT
        short_px, long_px = limits.MIN_SIZE_TEST, limits.MAX_SIZE_TEST
        if not short_px:
            raise InputError(f"{path} sets no working size. Set INPUT.MIN_SIZE_TEST to your photos' short side.")
        sizes = [photo.size for photo in survey.photos]
        span_px = median(math.sqrt(size.area_px) * min(short_px / min(size), long_px / max(size)) for size in sizes)
        design = {
            "encoder": "detectron2",
            "photo_span_px": min(2048, round(span_px)),
            "side_limits_px": (short_px, long_px),
            **dict.fromkeys(("head_channels", "anchor_sizes_px", "anchor_ratios"), UNSET),
        }
        return unless_stated(FINE_TUNING, stated) | {"design": design}

    def new_network(self) -> Any:
        config, card = self.job.config, self.job.card
        path = _lab_config_path(config.backend_config, config.from_model)
        if not path:
            return super().new_network()
        assert card.design.max_count
        self._lab_config = cfg = read_lab_config(path)
        if card.output == "masks" and not cfg.MODEL.MASK_ON:
            raise InputError(f"{path} has no mask head. Use --arch faster-rcnn.")
        cfg.MODEL.MASK_ON, cfg.MODEL.KEYPOINT_ON = card.output == "masks", False
        indices = self._class_indices(cfg)
        try:
            network = Rcnn(cfg, indices, card.design.max_count)
        except (KeyError, AssertionError, ValueError) as error:
            raise InputError(f"detectron2 cannot build {path} without its project's own code: {error}.") from error
        if source := config.weights or config.from_model:
            self._load(network, Path(source), path)
        return network

    def finish(self, folder: Path) -> Card:
        if self._lab_config:
            kept = CfgNode({key: self._lab_config[key] for key in ("VERSION", "CLASS_NAMES", "INPUT", "MODEL")})
            kept.MODEL.WEIGHTS = ""
            (folder / CONFIG_FILE).write_text(kept.dump(), "utf-8")
        return super().finish(folder)

    def _class_indices(self, cfg: CfgNode) -> list[int]:
        """A checkpoint has no class names. detectron2 numbers all of a COCO file's categories, by their ids."""
        config, own = self.job.config, [name_key(name) for name in self.job.card.class_names]
        names = [str(name) for name in cfg.CLASS_NAMES or categories_by_id(Path(config.data[0].labels))]
        if len(names) != cfg.MODEL.ROI_HEADS.NUM_CLASSES or not set(own) <= set(map(name_key, names)):
            if config.steps == 0:
                raise InputError(
                    f"The config has {cfg.MODEL.ROI_HEADS.NUM_CLASSES} classes, and the labels {', '.join(names)}. "
                    "Give the COCO file that the model learned from, or add CLASS_NAMES: [...] to the config."
                )
            names = list(self.job.card.class_names)
        cfg.CLASS_NAMES, cfg.MODEL.ROI_HEADS.NUM_CLASSES = names, len(names)
        indices = [own.index(name_key(name)) if name_key(name) in own else LEFT_OUT for name in names]
        listed = (name + " (left out)" * (index == LEFT_OUT) for name, index in zip(names, indices, strict=True))
        log.info("The network's classes, in order: %s.", ", ".join(listed))
        return indices

    def _load(self, network: Rcnn, source: Path, config_path: Path) -> None:
        """Spare tensors count as a misfit too: ResNet-101's weights would fill a ResNet-50, and give nonsense."""
        weights = read_weights(source) if source.is_dir() else read_checkpoint(source)
        relearned = () if self.job.config.steps == 0 else CLASS_WEIGHTS
        missing = [name for name in load_fitting(network, weights) if not any(part in name for part in relearned)]
        spare = [
            name for name in weights.keys() - network.state_dict() if not any(part in name for part in UNUSED_WEIGHTS)
        ]
        if misfits := missing + sorted(spare):
            raise InputError(
                f"{source} does not fit {config_path}: {len(misfits)} tensors differ, such as {misfits[0]}. "
                "Give the config that it was trained with."
            )


class _LocalConfig(CfgNode):  # type: ignore[misc]
    @classmethod
    def _open_cfg(cls, filename: str) -> IO[bytes]:
        return open(filename, "rb")  # detectron2 would download a _BASE_ that is a web address


def read_lab_config(path: Path) -> CfgNode:
    """detectron2's own reader runs any Python in the YAML, and refuses the keys of later versions."""
    cfg = get_cfg()
    cfg.CLASS_NAMES = []
    known = {key for key, _ in _settings(cfg)}
    cfg.set_new_allowed(True)
    try:
        cfg.merge_from_other_cfg(CfgNode(_LocalConfig.load_yaml_with_base(str(path), allow_unsafe=False)))
    except OSError as error:
        raise InputError(
            f"{path} builds on {error.filename}, which is not a file here. Copy it there, or give the whole "
            "config.yaml from the training run's output folder."
        ) from error
    except Exception as error:  # YAML's, and those of three layers of config library
        cause = str(error).splitlines()[0]
        raise InputError(f"{path} is not a plain detectron2 YAML config ({cause}). Python is never run.") from error
    settings = dict(_settings(cfg))
    for key, allowed in SUPPORTED.items():
        if settings.get(key, allowed[0]) not in allowed:
            raise InputError(f"{path} sets {key} to {settings[key]}. lesionkit runs only {allowed[0]}.")
    if unknown := sorted(key for key in settings.keys() - known if key.startswith("MODEL.") and settings[key]):
        log.warning("This detectron2 does not know %s, so check the model's answers.", ", ".join(unknown))
    # Batch norm that is shared between GPUs has the same weights as the plain kind.
    cfg.merge_from_list([part for key in known if str(settings[key]).endswith("SyncBN") for part in (key, "BN")])
    return cfg


def _settings(cfg: CfgNode, prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in cfg.items():
        yield from _settings(value, f"{prefix}{key}.") if isinstance(value, dict) else [(f"{prefix}{key}", value)]


def _lab_config_path(given: str | None, from_model: str | None) -> Path | None:
    inherited = Path(from_model, CONFIG_FILE) if from_model else None
    return Path(given) if given else inherited if inherited and inherited.exists() else None
