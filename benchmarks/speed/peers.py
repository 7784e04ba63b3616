"""What lesionkit is timed against. Each gets every core.

usage: peers.py ultralytics|sahi MODEL PHOTOS, or peers.py training LABELS
"""

import os
import sys
import tempfile
import time
from pathlib import Path

os.environ.update(
    YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_CONFIG_DIR=tempfile.mkdtemp(), NO_ALBUMENTATIONS_UPDATE="1"
)
os.environ["OMP_NUM_THREADS"] = str(os.cpu_count())

import torch

STEPS, WARM_UP_STEPS, BATCH_SIZE = 45, 5, 6


def _yolo(folder: str):
    from safetensors.torch import load_file
    from ultralytics import YOLO
    from ultralytics.nn.tasks import DetectionModel

    model = YOLO("yolo11n.yaml")
    model.model = DetectionModel("yolo11n.yaml", nc=1, verbose=False)
    weights = load_file(Path(folder, "weights.safetensors"))
    model.model.load_state_dict({name: tensor for name, tensor in weights.items() if name.startswith("model.")})
    model.add_callback("on_predict_start", lambda _: torch.set_num_threads(os.cpu_count()))
    return model


def ultralytics(folder: str, photos: str) -> None:
    print(sum(len(found) for found in _yolo(folder).predict(photos, stream=True, verbose=False, device="cpu")))


def sahi(folder: str, photos: str) -> None:
    """6000 x 4000 pixels in the same 7 x 5 tiles of 992 x 928, with no look at the whole photo."""
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    model = AutoDetectionModel.from_pretrained("ultralytics", model=_yolo(folder), image_size=992, device="cpu")
    for path in sorted(Path(photos).iterdir()):
        found = get_sliced_prediction(str(path), model, 928, 992, 0.14, 0.14, perform_standard_pred=False, verbose=0)
        print(len(found.object_prediction_list))


def training(labels: str) -> None:
    """Prints crops a second: of a plain fp32 loop, then of ours with each optimiser. Network and crops are the same."""
    from functools import partial

    from lesionkit.data.cases import read_cases
    from lesionkit.models.card import Card, Design
    from lesionkit.roles import Roles
    from lesionkit.segment.unet import UNet
    from lesionkit.training.checkpoint import Checkpoint
    from lesionkit.training.crew import Crew
    from lesionkit.training.data.crops import WIDE, Cropper
    from lesionkit.training.loop import Schedule, batches_of, fit
    from lesionkit.training.pixels.losses import pixel_loss
    from lesionkit.training.pixels.targets import examples_for

    card, crew = Card(design=Design(), roles=Roles.assign(["leaf", "lesion"])), Crew(torch.device("cpu"))
    crop = Cropper(examples_for(read_cases(labels)[:60], card, None), [1] * 60, card, 256, 0, WIDE)
    network, times = UNet(card.design, 2, pretrained=False), []

    def loss_of(batch):
        return pixel_loss(network(batch[0])[0], *batch[1:])

    def report():
        print(BATCH_SIZE * (STEPS - WARM_UP_STEPS) / (times[-1] - times[WARM_UP_STEPS - STEPS - 1]))

    optimiser = torch.optim.AdamW(network.parameters())
    usual_layout = network.encoder.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())
    for step in range(STEPS):
        optimiser.zero_grad()
        loss_of(torch.utils.data.default_collate([crop(step * BATCH_SIZE + n) for n in range(BATCH_SIZE)])).backward()
        optimiser.step()
        times.append(time.perf_counter())
    report()
    usual_layout.remove()
    for name in ("muon", "adamw"):
        with tempfile.TemporaryDirectory() as folder:
            schedule, checkpoint = Schedule(1e-3, STEPS, None, 1e9, 2, name, crew), Checkpoint(Path(folder, "kept"), "")
            batches = partial(batches_of, crop, BATCH_SIZE, crew)
            fit(network, loss_of, batches, {}, schedule, checkpoint, lambda *_: times.append(time.perf_counter()))
        report()


if __name__ == "__main__":
    {"ultralytics": ultralytics, "sahi": sahi, "training": training}[sys.argv[1]](*sys.argv[2:])
