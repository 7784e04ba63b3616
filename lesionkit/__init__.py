"""Measure plant disease from photos."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

# These libraries call home unless told otherwise before their first import.
os.environ.update(
    RAY_USAGE_STATS_ENABLED="0", ORT_DISABLE_TELEMETRY="1", NO_ALBUMENTATIONS_UPDATE="1", HF_HUB_DISABLE_TELEMETRY="1"
)

if TYPE_CHECKING:
    from lesionkit.card.command import print_cards as print_cards
    from lesionkit.classify.classifier import load_classifier as load_classifier
    from lesionkit.classify.command import classify_photos as classify_photos
    from lesionkit.curation.check import check_labels as check_labels
    from lesionkit.curation.convert import convert_labels as convert_labels
    from lesionkit.detect.command import detect_lesions as detect_lesions
    from lesionkit.errors import InputError as InputError
    from lesionkit.evaluation.command import evaluate_model as evaluate_model
    from lesionkit.models.model import load_model as load_model
    from lesionkit.mosaic.command import measure_mosaic as measure_mosaic
    from lesionkit.regions import Region as Region
    from lesionkit.regions import Regions as Regions
    from lesionkit.review.command import review_results as review_results
    from lesionkit.segment.command import segment_photos as segment_photos
    from lesionkit.severity.command import measure_severity as measure_severity
    from lesionkit.training.command import train_model as train_model
    from lesionkit.trial.command import analyse_trial as analyse_trial

# Imported on first use, so that `lesionkit --help` answers at once.
_HOMES = {
    "InputError": "errors",
    "Region": "regions",
    "Regions": "regions",
    "analyse_trial": "trial.command",
    "check_labels": "curation.check",
    "classify_photos": "classify.command",
    "convert_labels": "curation.convert",
    "detect_lesions": "detect.command",
    "evaluate_model": "evaluation.command",
    "load_classifier": "classify.classifier",
    "load_model": "models.model",
    "measure_mosaic": "mosaic.command",
    "measure_severity": "severity.command",
    "print_cards": "card.command",
    "review_results": "review.command",
    "segment_photos": "segment.command",
    "train_model": "training.command",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'lesionkit' has no attribute '{name}'")
    return getattr(import_module(f"lesionkit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
