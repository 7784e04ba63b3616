"""Choosing where a model runs, and making sure that a GPU gives the CPU's answer."""

import logging
import re
import shutil
from collections.abc import Sequence
from importlib.util import find_spec

from lesionkit.architectures import find_architecture
from lesionkit.data.photos import Photo
from lesionkit.errors import InputError, UnreadablePhotoError
from lesionkit.models.model import Model, ModelLike, load_model
from lesionkit.regions import union
from lesionkit.tiles import View

log = logging.getLogger(__name__)

AUTO = "auto"
MIN_PHOTOS_FOR_GPU = 50  # fewer are done on the CPU before PyTorch has started
TRIAL_PHOTOS = 3
MAX_AREA_CHANGE = 0.005  # as a share of all that is outlined in a photo


def refuse_if_no_device(name: str) -> None:
    if not re.fullmatch(r"auto|cpu|mps|(cuda|xpu)(:\d+)?", name):
        raise InputError(f"There is no device '{name}'. Choose from: auto, cpu, cuda, cuda:N, mps, xpu.")


def device_for(device: str, ray: str | None) -> str:
    if ray and device not in (AUTO, "cpu"):
        raise InputError("--ray works on a cluster's CPUs. Leave out --device.")
    return "cpu" if ray else device


def set_up(model: ModelLike, photos: Sequence[Photo], device: str, view: View, photo_count: int = 0) -> Model:
    """The model for a job of these photos, or of `photo_count` that are like them."""
    refuse_if_no_device(device)
    on_cpu = load_model(model).changed(view=view)
    needs = find_architecture(on_cpu.card.architecture, on_cpu.card.backend).needs
    is_large = max(photo_count, len(photos)) >= MIN_PHOTOS_FOR_GPU
    if device == "cpu" or (
        device == AUTO and not (is_large and shutil.which("nvidia-smi") and all(map(find_spec, needs)))
    ):
        return on_cpu
    try:
        return moved(on_cpu, "cuda" if device == AUTO else device, photos)
    except InputError as error:
        if device != AUTO:
            raise
        log.warning("Using the CPU. %s", error)
        return on_cpu


def moved(on_cpu: Model, device: str, photos: Sequence[Photo]) -> Model:
    architecture = find_architecture(on_cpu.card.architecture, on_cpu.card.backend)
    if not all(map(find_spec, architecture.needs)):
        raise InputError(f"--device {device} needs {architecture.install}")
    from lesionkit.models.accelerated import on_device  # PyTorch takes seconds to import

    try:
        model = on_device(on_cpu, device)
        change = max((_area_change(on_cpu, model, photo) for photo in photos[:TRIAL_PHOTOS]), default=0)
    except (RuntimeError, AssertionError, NotImplementedError) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise InputError(f"The model does not run on {device}: {cause}. --device cpu always works.") from error
    if not change <= MAX_AREA_CHANGE:
        raise InputError(f"On {device}, the model's areas differ from the CPU's by {change:.1%}. Use --device cpu.")
    return model


def _area_change(expected: Model, model: Model, photo: Photo) -> float:
    try:
        both = expected.predict(photo).decoded, model.predict(photo).decoded
    except UnreadablePhotoError:
        return 0
    shares = [[float(union(own.of([name]), own.frame).mean()) for name in own.class_names] for own in both]
    return max(abs(a - b) for a, b in zip(shares[0], shares[1], strict=True)) / max(1e-3, *shares[0])
