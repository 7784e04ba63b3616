"""The one way in for pixels: upright, sRGB, 8-bit RGB, decoded no larger than the work needs."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError

from lesionkit.errors import InputError, UnreadablePhotoError
from lesionkit.geometry import resize
from lesionkit.regions import Pixels, Size

MAX_PHOTO_PX = 250_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "AVIF", "HEIF")

pillow_heif.register_heif_opener()
# Pillow's own guard would refuse a 200-megapixel phone photo.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PHOTO_PX)


@dataclass(frozen=True, eq=False)
class Photo:
    """A named file or array. Nothing is decoded until asked for."""

    name: str
    source: Path | Pixels

    def __post_init__(self) -> None:
        array = self.source
        if isinstance(array, Path):
            return
        if not isinstance(array, np.ndarray) or array.dtype != np.uint8 or array.shape[2:] != (3,) or not array.size:
            raise InputError(f"'{self.name}' must be a NumPy array of uint8 RGB, with the shape (height, width, 3).")

    @cached_property
    def size(self) -> Size:
        """The full upright size."""
        if not isinstance(self.source, Path):
            return Size.of(self.source)
        with _opened(self.source) as image:
            turned = image.format != "TIFF" and _orientation(image) in (5, 6, 7, 8)
            return Size(*image.size[::-1]) if turned else Size(*image.size)  # Pillow turns a TIFF's size itself

    def read(self, min_area_px: float = math.inf) -> Pixels:
        """The pixels, halved as often as still leaves `min_area_px` of them."""
        size = self.size
        reduction = 2 ** int(math.log2(max(1, math.sqrt(size.area_px / min_area_px))))
        target = Size(math.ceil(size.width / reduction), math.ceil(size.height / reduction))
        pixels = _decode(self.source, reduction) if isinstance(self.source, Path) else self.source
        return np.ascontiguousarray(pixels) if Size.of(pixels) == target else resize(pixels, target)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    too_large = f"larger than the limit of {MAX_PHOTO_PX // 10**6} megapixels"
    try:
        with Image.open(path, formats=FORMATS) as image:
            if image.width * image.height > MAX_PHOTO_PX:
                raise UnreadablePhotoError(too_large)
            yield image
    except Image.DecompressionBombError as error:
        raise UnreadablePhotoError(too_large) from error
    except UnidentifiedImageError as error:
        cause = "not a picture, or of a kind that lesionkit cannot open" if path.stat().st_size else "the file is empty"
        raise UnreadablePhotoError(cause) from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, ImageCms.PyCMSError) as error:
        raise UnreadablePhotoError(getattr(error, "strerror", None) or f"damaged or cut short ({error})") from error


def _orientation(image: Image.Image) -> object:
    # The base class reads the header alone; a PNG's own method would decode the whole picture to search it.
    return Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)


def _decode(path: Path, reduction: int) -> Pixels:
    with _opened(path) as image:
        image.decodermaxblock = 2**23  # type: ignore[attr-defined]  # few, long calls let other threads run
        image.draft(None, (max(1, image.width // reduction), max(1, image.height // reduction)))
        if _orientation(image) != 1:
            ImageOps.exif_transpose(image, in_place=True)
        return np.asarray(_to_srgb(image))


def _to_srgb(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    if image.mode.startswith("I"):  # `convert` would clip 16-bit grey at 255
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
    if image.mode not in ("RGB", "CMYK"):
        image = image.convert("RGBA").convert("RGB")
    if profile and (transform := _srgb_transform(profile, image.mode)):
        image = transform.apply(image)
    if image.mode != "RGB":
        image = image.convert("RGB")
    return image if alpha is None else Image.composite(image, Image.new("RGB", image.size, "white"), alpha)


@lru_cache(maxsize=8)
def _srgb_transform(profile_bytes: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None where there is nothing to convert, or the profile is broken: viewers then show the photo as sRGB too."""
    with suppress(OSError, ImageCms.PyCMSError):
        profile = ImageCms.ImageCmsProfile(io.BytesIO(profile_bytes))
        is_srgb = (profile.profile.profile_description or "").startswith("sRGB")
        if profile.profile.xcolor_space.strip() == mode and not is_srgb:
            return ImageCms.buildTransform(profile, ImageCms.createProfile("sRGB"), mode, "RGB")
    return None
