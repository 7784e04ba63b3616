"""The one way in for pixels: upright, sRGB, 8-bit RGB, decoded no larger than the work needs."""

import hashlib
import io
import logging
import math
import os
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pillow_heif
import simplejpeg
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from lesionkit.errors import InputError, UnreadablePhotoError
from lesionkit.geometry import resize, upright
from lesionkit.regions import Mask, Pixels, Size

log = logging.getLogger(__name__)

MAX_PHOTO_PX = 250_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "AVIF", "HEIF")
DIM_LEVEL = 64  # a 16-bit picture that stays under this holds a camera's 14 bits or fewer
STRIP_PX = 1_000_000
GEO_KEYS_TAG = 34735
HUGE_PX = 50_000_000
_decoding_huge = threading.Lock()  # one at a time, since only a JPEG can be decoded small

pillow_heif.register_heif_opener()
# Pillow's own guard would refuse a 200-megapixel phone photo.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PHOTO_PX)


class _Header(NamedTuple):
    size: Size
    orientation: int = 1
    has_transparency: bool = False
    is_map: bool = False


@dataclass(frozen=True, eq=False)
class Photo:
    """A named file, a file's content, or an array. Nothing is decoded until asked for."""

    name: str
    source: Path | bytes | Pixels
    hidden: Mask | None = None  # what counts as transparent, on a copy of any size

    def __post_init__(self) -> None:
        array = self.source
        if isinstance(array, Path | bytes):
            return
        if not isinstance(array, np.ndarray) or array.dtype != np.uint8 or array.shape[2:] != (3,) or not array.size:
            raise InputError(f"'{self.name}' must be a NumPy array of uint8 RGB, with the shape (height, width, 3).")

    @property
    def size(self) -> Size:
        """The full upright size."""
        return self._header.size

    @property
    def orientation(self) -> int:
        """EXIF's number for how the stored pixels are turned."""
        return self._header.orientation

    @property
    def is_map(self) -> bool:
        """Whether it is a GeoTIFF."""
        return self._header.is_map

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.content()).hexdigest()

    @property
    def exists(self) -> bool:
        return not isinstance(self.source, Path) or os.path.isfile(self.source)

    def content(self) -> bytes:
        with _as_unreadable():
            return self.source.read_bytes() if isinstance(self.source, Path) else bytes(self.source)

    def read(self, min_area_px: float = math.inf) -> Pixels:
        """The pixels, halved as often as still leaves `min_area_px` of them."""
        size = self.size
        reduction = 2 ** int(math.log2(max(1, math.sqrt(size.area_px / min_area_px))))
        target = Size(math.ceil(size.width / reduction), math.ceil(size.height / reduction))
        pixels = self.source if isinstance(self.source, np.ndarray) else self._decode(self.source, reduction)
        pixels = np.ascontiguousarray(pixels) if Size.of(pixels) == target else resize(pixels, target)
        return pixels if self.hidden is None else np.where(self._shown(target)[..., None], pixels, np.uint8(255))

    def opaque(self, size: Size) -> Mask | None:
        """Which pixels of a copy of this size are not transparent. None is all of them."""
        if isinstance(self.source, np.ndarray) or not self._header.has_transparency:
            return None if self.hidden is None else self._shown(size)
        with opened(self.source) as image, self._one_at_a_time(image):
            alpha = np.asarray((image if "A" in image.getbands() else image.convert("RGBA")).getchannel("A"))
            return (resize(upright(alpha, _turn_left_to_do(image)), size) > 127) & self._shown(size)

    def _shown(self, size: Size) -> Mask:
        if self.hidden is None:
            return np.ones(size[::-1], bool)
        return resize(self.hidden.view(np.uint8) * np.uint8(255), size) < 128

    @cached_property
    def _header(self) -> _Header:
        if isinstance(self.source, np.ndarray):
            return _Header(Size.of(self.source))
        with opened(self.source) as image:
            size = Size(*image.size).swapped() if _turn_left_to_do(image) > 4 else Size(*image.size)
            return _Header(
                size, _orientation(image), image.has_transparency_data, GEO_KEYS_TAG in getattr(image, "tag_v2", ())
            )

    def _decode(self, source: Path | bytes, reduction: int) -> Pixels:
        with opened(source) as stored, self._one_at_a_time(stored):
            turn, profile, is_deep = _turn_left_to_do(stored), stored.info.get("icc_profile"), _has_16_bits(stored)
            stored.decodermaxblock = 2**23  # type: ignore[attr-defined]  # few, long calls let other threads run
            is_drafted = stored.draft(None, (max(1, stored.width // reduction), max(1, stored.height // reduction)))
            image = _in_8_bits(stored)
            if is_deep and np.max(image.convert("RGB").getextrema()) < DIM_LEVEL:
                image = self._brightened()
            pixels = _as_array(_to_srgb(image if is_drafted else _reduced(image, reduction), profile))
            if is_drafted and (pixels[-1, -8:] == 128).all() | self._ends_in_zeros():
                # A decoder fills what a cut file lacks with grey, and only warns. Its warnings are worth a second look.
                simplejpeg.decode_jpeg(
                    self.content(), "GRAY" if stored.mode != "CMYK" else "CMYK", min_width=1, strict=True
                )
            return upright(pixels, turn)

    def _ends_in_zeros(self) -> bool:
        """As a copy does that was given its full length and then broken off."""
        with self.source.open("rb") if isinstance(self.source, Path) else io.BytesIO(self.content()) as file:
            file.seek(-64, io.SEEK_END)
            return not any(file.read())

    def _brightened(self) -> Image.Image:
        """Scaled by the bits that are in use. Pillow keeps only the upper 8 of a colour picture's 16."""
        deep = cv2.imdecode(np.frombuffer(self.content(), np.uint8), cv2.IMREAD_UNCHANGED)
        if deep is None:
            raise ValueError("its 16-bit pixels cannot be decoded")
        colours = np.asarray(deep if deep.ndim == 2 else deep[..., 2::-1], np.uint16)
        bits = next(bits for bits in (8, 10, 12, 14, 16) if colours.max() < 2**bits)
        log.warning("%s uses %d of its 16 bits, and is brightened to fit. Check its colours.", self.name, bits)
        return Image.fromarray((colours >> (bits - 8)).astype(np.uint8))

    def _one_at_a_time(self, image: Image.Image) -> "threading.Lock | nullcontext[None]":
        return _decoding_huge if self.size.area_px > HUGE_PX and image.format not in ("JPEG", "MPO") else nullcontext()


@contextmanager
def opened(source: Path | bytes) -> Iterator[Image.Image]:
    """Whatever goes wrong with the picture within the block is raised as UnreadablePhotoError."""
    with _as_unreadable(), source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
        if not file.read(1):
            raise UnreadablePhotoError("the file is empty")
        with Image.open(file, formats=FORMATS) as image:
            if image.width * image.height > MAX_PHOTO_PX:
                raise Image.DecompressionBombError
            yield image


@contextmanager
def _as_unreadable() -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError as error:
        raise UnreadablePhotoError(
            f"larger than the limit of {MAX_PHOTO_PX // 10**6} megapixels; `lesionkit mosaic` reads larger GeoTIFFs"
        ) from error
    except MemoryError as error:
        raise UnreadablePhotoError("too large for this computer's free memory") from error
    except FileNotFoundError as error:
        raise UnreadablePhotoError("there is no such photo") from error
    except UnidentifiedImageError as error:
        raise UnreadablePhotoError("not a picture, or of a kind that lesionkit cannot open") from error
    except (
        OSError,
        ValueError,
        SyntaxError,
        EOFError,
        RuntimeError,
        TypeError,
        struct.error,
        ImageCms.PyCMSError,
    ) as error:
        raise UnreadablePhotoError(getattr(error, "strerror", None) or f"damaged or cut short ({error})") from error


def _orientation(image: Image.Image) -> int:
    # The base class reads the header alone; a PNG's own method would decode the whole picture to search it.
    try:
        stated = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError, struct.error):  # viewers show a photo with damaged EXIF data as it is stored
        return 1
    return stated if isinstance(stated, int) and 1 <= stated <= 8 else 1


def _turn_left_to_do(image: Image.Image) -> int:
    return 1 if image.format == "TIFF" else _orientation(image)  # Pillow turns a TIFF itself


def _has_16_bits(image: Image.Image) -> bool:
    return image.format in ("PNG", "TIFF") and any(";16" in str(tile.args) for tile in getattr(image, "tile", ()))


def _in_8_bits(image: Image.Image) -> Image.Image:
    if image.mode in ("F", "I"):
        raise UnreadablePhotoError("its pixels are measurements, not colours. Save it with 8 or 16 bits a channel")
    if image.mode.startswith("I"):  # `convert` would clip 16-bit grey at 255
        return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image


def _reduced(image: Image.Image, reduction: int) -> Image.Image:
    return (
        image.reduce(reduction)
        if reduction > 1 and image.mode in ("RGB", "RGBA", "CMYK", "L") and "transparency" not in image.info
        else image
    )


def _as_array(image: Image.Image) -> Pixels:
    """In strips, since NumPy's own conversion holds two more copies of the whole picture."""
    pixels, step = np.empty((image.height, image.width, 3), np.uint8), max(1, STRIP_PX // image.width)
    for top in range(0, image.height, step):
        pixels[top : top + step] = np.asarray(image.crop((0, top, image.width, min(top + step, image.height))))
    return pixels


def _to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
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
