import json

import numpy as np
import pytest
from PIL import Image, ImageOps

from lesionkit.data import photos as photo_reader
from lesionkit.data.finding import find_photos
from lesionkit.data.photos import Photo
from lesionkit.errors import InputError, UnreadablePhotoError
from tests.support import SHARED, needs_shared

UPRIGHT = np.zeros((64, 96, 3), np.uint8)
UPRIGHT[:32, :48] = (200, 60, 30)
UPRIGHT[32:] = (40, 140, 50)


def read(path):
    return Photo(path.name, path).read()


def difference(first, second):
    return np.abs(first.astype(int) - second).mean()


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_exif_turn_reads_upright(tmp_path, orientation, suffix):
    stored = Image.fromarray(UPRIGHT)
    stored.getexif()[0x0112] = {6: 8, 8: 6}.get(orientation, orientation)
    stored, exif = ImageOps.exif_transpose(stored), Image.Exif()
    exif[0x0112] = orientation
    path = tmp_path / f"turned{suffix}"
    stored.save(path, exif=exif)
    assert Photo("", path).size == (96, 64)
    assert difference(read(path), UPRIGHT) < 3


@pytest.mark.parametrize(("mode", "suffix"), [("CMYK", ".jpg"), ("P", ".png"), ("RGB", ".heic"), ("RGBA", ".tif")])
def test_other_modes_and_formats_read_as_rgb(tmp_path, mode, suffix):
    Image.fromarray(UPRIGHT).convert(mode, palette=Image.Palette.ADAPTIVE).save(tmp_path / f"a{suffix}")
    assert difference(read(tmp_path / f"a{suffix}"), UPRIGHT) < 3


def test_sixteen_bits_are_scaled_not_clipped(tmp_path):
    Image.fromarray(np.full((4, 4), 0x8000, np.uint16)).save(tmp_path / "a.png")
    assert (read(tmp_path / "a.png") == 128).all()


def test_transparent_pixels_become_white(tmp_path):
    Image.new("RGBA", (4, 4), (0, 200, 0, 0)).save(tmp_path / "a.png")
    assert (read(tmp_path / "a.png") == 255).all()


def test_a_large_photo_is_decoded_small(tmp_path):
    Image.new("RGB", (4032, 3024)).save(tmp_path / "a.jpg")
    assert Photo("", tmp_path / "a.jpg").read(600_000).shape == (756, 1008, 3)


def test_a_half_copied_jpeg_is_not_half_measured(tmp_path, photos):
    (tmp_path / "half.jpg").write_bytes((photos / "healthy.jpg").read_bytes()[:20_000])
    with pytest.raises(UnreadablePhotoError, match="cut short"):
        read(tmp_path / "half.jpg")


def test_a_photo_past_the_limit_is_refused(photos, monkeypatch):
    monkeypatch.setattr(photo_reader, "MAX_PHOTO_PX", 1000)
    with pytest.raises(UnreadablePhotoError, match="limit"):
        read(photos / "healthy.jpg")


def test_photos_are_found_in_depth_in_natural_order(tmp_path):
    for name in [
        "plot 7/IMG_10.JPG",
        "plot 7/IMG_2.jpeg",
        "plot 7/._IMG_2.jpeg",
        "__MACOSX/a.jpg",
        "notes.txt",
        "葉.png",
    ]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    found = find_photos([tmp_path, tmp_path / "葉.png"])
    assert [photo.name for photo in found.photos] == ["葉.png", "plot 7/IMG_2.jpeg", "plot 7/IMG_10.JPG"]
    assert found.skipped == ["notes.txt"]


def test_the_same_name_in_two_given_folders_stays_apart(tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "1.jpg").touch()
    assert [photo.name for photo in find_photos([tmp_path / "a", tmp_path / "b"]).photos] == ["a/1.jpg", "b/1.jpg"]


def test_an_array_must_be_rgb_bytes():
    with pytest.raises(InputError, match="uint8 RGB"):
        find_photos(np.zeros((8, 8, 3)))


@needs_shared
def test_real_sample_photos_read_at_their_upright_size():
    expected = json.loads((SHARED / "formats/expected.json").read_text())["images"]
    sizes = {name: entry["upright_size"] for name, entry in expected.items() if "upright_size" in entry}
    del sizes["rasterio/RGBA.uint16.tif"]  # a map, in a layout that Pillow cannot open
    assert len(sizes) > 50
    for name, size in sizes.items():
        assert read(SHARED / "formats" / name).shape == (size[1], size[0], 3), name
