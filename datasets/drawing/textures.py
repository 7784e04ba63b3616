"""Noise and colour helpers. Pictures here are float32 RGB from 0 to 255."""

import cv2
import numpy as np

from lesionkit.regions import Size

Random = np.random.Generator


def noise(random: Random, size: Size, grain_px: float, octaves: int = 1, stretch: float = 1) -> np.ndarray:
    """Smooth noise of about unit spread, with features `grain_px` wide and `stretch` times as tall."""
    total = np.zeros(size[::-1], np.float32)
    for octave in range(octaves):
        cell_px = max(1.0, grain_px / 2.5**octave)
        cells = (int(size.height / cell_px / stretch) + 2, int(size.width / cell_px) + 2)
        layer = cv2.resize(random.standard_normal(cells, np.float32), size, interpolation=cv2.INTER_CUBIC)
        total += layer * 0.55**octave
    return total


def log_uniform(random: Random, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def near(random: Random, colour: tuple[int, int, int], spread: float = 7) -> np.ndarray:
    return np.clip(np.array(colour) * random.uniform(0.85, 1.12) + random.normal(0, spread, 3), 0, 255).astype("f4")


def pick(random: Random, options: list):
    return options[random.integers(len(options))]


def blend(under: np.ndarray, over: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    alpha = np.clip(alpha, 0, 1).astype(np.float32)
    over = np.ascontiguousarray(np.broadcast_to(over, under.shape), np.float32)
    return cv2.blendLinear(under.astype(np.float32, copy=False), over, 1 - alpha, alpha)


def blur(image: np.ndarray, sigma_px: float) -> np.ndarray:
    width = 2 * round(1.7 * sigma_px) + 1
    image = image.astype(np.float32, copy=False)
    return cv2.GaussianBlur(image, (0, 0), sigma_px) if sigma_px < 3 else cv2.blur(image, (width, width))
