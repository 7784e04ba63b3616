"""A classifier's settings, from what is stated, the architecture and the number of photos."""

import logging
from collections import Counter

import timm
from msgspec import to_builtins
from msgspec.structs import replace

from lesionkit.architectures import BACKBONES, find_architecture
from lesionkit.data.class_folders import class_key
from lesionkit.errors import InputError
from lesionkit.models.card import Card
from lesionkit.models.provenance import is_known_to_shipped
from lesionkit.training.classes.corpus import ClassCorpus
from lesionkit.training.config import Config, Settings, config_of

log = logging.getLogger(__name__)

COMMON: Settings = {"minutes": 5, "check_share": 0.15, "sure_accuracy": 0.95}
FINE_TUNED: Settings = {
    "frozen": False,
    "batch_size": 16,
    "optimiser": "muon",
    "learning_rate": 2e-3,
    "dropout": 0.1,
    "design": {"side_px": 256, "guided": True},
}
FROZEN: Settings = {"frozen": True, "design": {"encoder": BACKBONES["dinov2-small"], "side_px": 224, "guided": True}}
TRANSFORMER: Settings = {"optimiser": "adamw", "learning_rate": 1e-3, "design": {"side_px": 224}}
DCNN: Settings = {
    "batch_size": 32,
    "optimiser": "adam",
    "learning_rate": 1e-3,
    "dropout": 0.2,
    "pretrained": False,
    "design": {"encoder": "dcnn", "side_px": 128, "stages": 5},
}


def planned(stated: Settings, corpus: ClassCorpus, base: Card | None) -> Config:
    asked, own_design = config_of(stated), stated.get("design") or {}
    if asked.arch == "dcnn":
        if own_design.get("encoder", "dcnn") != "dcnn" or (base and base.architecture != "dcnn"):
            raise InputError("A dcnn learns from scratch. Leave out --backbone and --from, or use --arch classifier.")
        layers = [COMMON, DCNN, stated]
    elif base and base.architecture == "dcnn":
        raise InputError("A dcnn has no backbone to lend. Leave out --arch, or --from.")
    else:
        layers = [COMMON, FROZEN if asked.frozen else FINE_TUNED, stated]
    if base:
        layers.append(
            {"design": to_builtins(base.design) if base.output == "classes" else {"encoder": base.design.encoder}}
        )
    scored = (case.photo for cases in corpus.val.values() for case in cases)
    if config_of(*layers).design.guided and is_known_to_shipped(scored):
        log.info("The shipped model learned from some validation photos, so it does not guide this classifier.")
        layers.append({"design": {"guided": False}})
    encoder = config_of(*layers).design.encoder
    if asked.arch != "dcnn" and is_transformer(encoder) and not asked.frozen:
        layers.insert(2, TRANSFORMER)
    config = replace(config_of(*layers), backend=find_architecture(asked.arch).backend)
    if config.frozen:
        config = replace(config, steps=None)
    elif config.steps is not None:
        config = replace(config, minutes=asked.minutes)
    if unknown := {class_key(name) for name in config.class_weights} - set(map(class_key, corpus.class_names)):
        raise InputError(f"No training photo has the class '{min(unknown)}'. Take it out of class_weights.")
    return config


def photo_weights(corpus: ClassCorpus, config: Config) -> list[float]:
    """Every class counts alike, however many photos it has, unless `class_weights` favours some."""
    counts = Counter(item.case.label for item in corpus.train)
    favour = {class_key(name): weight for name, weight in config.class_weights.items()}
    return [favour.get(class_key(item.case.label), 1) / counts[item.case.label] for item in corpus.train]


def is_transformer(encoder: str) -> bool:
    try:
        stock = timm.get_pretrained_cfg(encoder)
    except RuntimeError:  # it knows the network, but not those weights
        stock = None
    if not stock:
        raise InputError(f"There is no backbone '{encoder}'. Give {', '.join(BACKBONES)}, or a name in timm.")
    return bool(stock.fixed_input_size)
