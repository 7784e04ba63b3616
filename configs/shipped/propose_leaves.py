"""Step 1: have SAM 2.1 tiny propose leaf outlines for the photos that have none.

usage: propose_leaves.py DATA_FOLDER WORK_FOLDER

SAM draws good edges but does not know which object is the leaf, so every proposal is kept and the next step picks.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torchvision.transforms.functional import normalize, to_tensor
from tqdm import tqdm
from transformers import Sam2Config, Sam2Model

CHECKPOINT = "facebook/sam2.1-hiera-tiny"
SETS = ["beans", "blackgram", "chilli", "sugarcane", "grape"]
SIDE_PX = 512  # half of SAM's own size: four times as fast, and these photos are hardly larger
POINTS = [(0.5, 0.5), (0.5, 0.7), (0.35, 0.5), (0.65, 0.5), (0.5, 0.3)]


def load_sam() -> Sam2Model:
    config = Sam2Config.from_pretrained(CHECKPOINT)
    config.prompt_encoder_config.image_size = SIDE_PX
    config.vision_config.backbone_feature_sizes = [[SIDE_PX // stride] * 2 for stride in (4, 8, 16)]
    return Sam2Model.from_pretrained(CHECKPOINT, config=config).eval()


@torch.inference_mode()
def main(data: Path, work: Path) -> None:
    sam = load_sam()
    points = SIDE_PX * torch.tensor(POINTS).view(1, -1, 1, 2)
    for path in tqdm([path for name in SETS for path in sorted((data / name / "train").rglob("*.jpg"))]):
        target = work / "proposals" / f"{path.relative_to(data)}.npy"
        if target.exists():
            continue
        pixels = to_tensor(Image.open(path).convert("RGB").resize((SIDE_PX, SIDE_PX)))
        pixels = normalize(pixels, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
        logits = sam(pixel_values=pixels[None], input_points=points, multimask_output=True).pred_masks
        target.parent.mkdir(parents=True, exist_ok=True)
        np.save(target, logits.flatten(0, 2).half().numpy())


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
