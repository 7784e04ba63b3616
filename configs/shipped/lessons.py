"""The recipe's photos, as batches of augmented crops."""

import multiprocessing
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import msgspec
import numpy as np
import torch
from torch.utils.data import DataLoader

from lesionkit.data.labels.formats import read_labels
from lesionkit.data.labels.label_set import LabelledPhoto
from lesionkit.data.photos import Photo
from lesionkit.geometry import connected_regions
from lesionkit.models.card import Card, Design
from lesionkit.parallel import each
from lesionkit.regions import Region, Regions, Size
from lesionkit.roles import Roles
from lesionkit.training.crew import best_device
from lesionkit.training.data.crops import WIDE, Cropper
from lesionkit.training.data.examples import Example
from lesionkit.training.loop import Batch

RECIPE = msgspec.yaml.decode(Path(__file__).with_name("recipe.yaml").read_bytes())
CARD = Card(design=Design(), roles=Roles(("leaf",), ("lesion",), ("lesion",)), **RECIPE["reading"])
DATA, WORK = Path("data"), Path("work")


@dataclass(frozen=True)
class Composed:
    """Stands in for an Example. There are too many to prepare ahead."""

    detail = None

    path: Path

    def pixels(self) -> np.ndarray:
        return cv2.imread(self.path, cv2.IMREAD_COLOR_RGB)

    @property
    def regions(self) -> Regions:
        classes = cv2.imread(self.path.with_suffix(".png"), cv2.IMREAD_GRAYSCALE)
        found = [*connected_regions("leaf", classes > 0), Region.from_mask("lesion", classes == 2)]
        return Regions(Size.of(classes), CARD.class_names, tuple(filter(None, found)))


def photos_of(source: str) -> list[LabelledPhoto | Photo]:
    if source.endswith(".json"):
        return read_labels(Path(source), DATA if source.startswith("work") else None).photos
    return [Photo(path.name, path) for path in sorted(Path().glob(source))] if source.endswith(".jpg") else []


def examples_of(source: str) -> list:
    def prepared(entry: LabelledPhoto | Photo) -> Example:
        if isinstance(entry, Photo):
            return Example.of(entry, Regions(entry.size, (), ()), CARD.design)
        return Example.of(entry.photo, entry.regions(), CARD.design)

    if Path(source).is_dir():
        return [Composed(path) for path in sorted(Path(source).glob("*.jpg"))]
    return list(each(prepared, photos_of(source), source))


class Lessons(torch.utils.data.Dataset):
    def __init__(self, pupil: str, seed: int) -> None:
        cv2.setNumThreads(0)
        self.batch_size = RECIPE[pupil]["batch_size"]
        self._seed, self._sources, weights = seed, [], []
        for source, shares in RECIPE["shares"].items():
            if share := shares[pupil == "student"]:
                examples = examples_of(source)
                crop = Cropper(examples, [1] * len(examples), CARD, RECIPE["crop_px"], seed, WIDE)
                self._sources.append((crop, isinstance(examples[0], Composed)))
                weights.append(share)
        self._chances = np.divide(weights, sum(weights))

    def __getitem__(self, number: int) -> tuple:
        """A crop, and whether its labels are exact."""
        random = np.random.default_rng([self._seed, number, 1])
        crop, exact = self._sources[random.choice(len(self._sources), p=self._chances)]
        return *crop(number), exact

    def batches_from(self, step: int) -> Iterator[Batch]:
        """Cut in other processes, since threads cannot keep a GPU fed."""
        numbers, device = range(step * self.batch_size, 2**40), best_device()
        workers = max(1, multiprocessing.cpu_count() - 1)
        loader = DataLoader(
            self, self.batch_size, sampler=numbers, num_workers=workers, pin_memory=device.type == "cuda"
        )
        for batch in loader:
            yield [part.to(device, non_blocking=True) for part in batch]
