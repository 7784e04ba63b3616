import io
import json
import struct

import cv2
import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps

from lesionkit import measure_severity, segment_photos
from lesionkit.data import photos as photo_reader
from lesionkit.data.finding import find_photos
from lesionkit.data.photos import Photo
from lesionkit.errors import InputError, UnreadablePhotoError
from lesionkit.regions import Box, union
from tests.support import EXAMPLE, SHARED, needs_shared

SPOTS = Image.open(EXAMPLE / "photos/plot-1/spots.jpg").copy()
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


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("ending", [b"", bytes(30_000)], ids=["cut", "zeros"])
def test_a_half_copied_jpeg_is_not_half_measured(tmp_path, progressive, ending):
    SPOTS.save(path := tmp_path / "half.jpg", progressive=progressive)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2] + ending)
    with pytest.raises(UnreadablePhotoError, match="cut short"):
        read(path)


def test_a_cut_jpeg_that_was_closed_again_is_told_from_one_that_is_grey(tmp_path):
    Image.new("RGB", (64, 64), (128, 128, 128)).save(tmp_path / "grey.jpg")
    assert (read(tmp_path / "grey.jpg") == 128).all()
    SPOTS.save(path := tmp_path / "half.jpg")
    path.write_bytes(path.read_bytes()[:9000] + b"\xff\xd9")
    with pytest.raises(UnreadablePhotoError, match="cut short"):
        read(path)


def display_p3():
    """An sRGB profile with Display P3's primaries in the place of its own. The two share their tone curve."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    primaries = {b"rXYZ": (0.5151, 0.2412, -0.001), b"gXYZ": (0.292, 0.6922, 0.0419), b"bXYZ": (0.1571, 0.0666, 0.7841)}
    for tag, xyz in primaries.items():
        [offset] = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, offset + 8, *(round(65536 * value) for value in xyz))
    return bytes(profile).replace("sRGB".encode("utf-16-be"), "P3  ".encode("utf-16-be"))


def test_one_leaf_has_one_severity_in_every_form(tmp_path):
    srgb, p3 = ImageCms.createProfile("sRGB"), ImageCms.ImageCmsProfile(io.BytesIO(display_p3()))
    wide = ImageCms.profileToProfile(SPOTS, srgb, p3)
    assert difference(np.asarray(wide), np.asarray(SPOTS)) > 2
    deep = np.asarray(SPOTS)[..., ::-1].astype(np.uint16)
    SPOTS.save(tmp_path / "a.png")
    SPOTS.save(tmp_path / "progressive.jpg", quality=95, progressive=True)
    SPOTS.save(tmp_path / "two.jpg", "MPO", quality=95, save_all=True, append_images=[SPOTS.rotate(90)])
    SPOTS.save(tmp_path / "b.webp", quality=95)
    SPOTS.convert("CMYK").save(tmp_path / "cmyk.jpg", quality=95)
    wide.save(tmp_path / "p3.jpg", quality=95, icc_profile=display_p3())
    wide.save(tmp_path / "p3.heic", quality=80, icc_profile=display_p3(), enc_params={"preset": "ultrafast"})
    cv2.imwrite(tmp_path / "16.tif", deep * 257)
    cv2.imwrite(tmp_path / "12.tif", deep * 16)
    cv2.imwrite(tmp_path / "10.png", deep * 4)
    (tmp_path / "motion.jpg").write_bytes((tmp_path / "two.jpg").read_bytes() + b"\0\0\0\x18ftypmp42" + bytes(900))
    assert max(difference(read(path), np.asarray(SPOTS)) for path in tmp_path.iterdir()) < 2
    severities = [row["severity_pct"] for row in measure_severity(tmp_path).photos]
    assert len(severities) == 11
    assert max(severities) - min(severities) < 0.5


def test_transparent_pixels_are_neither_leaf_nor_lesion(tmp_path):
    SPOTS.save(tmp_path / "whole.png")
    [leaf] = segment_photos(tmp_path).regions["whole.png"].of(["leaf"])
    x, y, alpha = leaf.box.x + leaf.box.width // 2, leaf.box.y + leaf.box.height // 2, Image.new("L", SPOTS.size, 255)
    alpha.paste(0, (x, y, x + 20, y + 20))
    Image.merge("RGBA", (*SPOTS.split(), alpha)).save(tmp_path / "holed.png")
    regions = segment_photos(tmp_path).regions["holed.png"]
    assert union(regions.items, Box(x - 5, y - 5, 30, 30)).sum() == 30 * 30 - 20 * 20


@pytest.mark.parametrize("exif", [b"Exif\0\0II*\0", b"Exif\0\0junk and more"])
def test_damaged_exif_data_cost_no_photo(tmp_path, exif):
    SPOTS.save(tmp_path / "a.jpg", exif=exif)
    assert [row["status"] for row in measure_severity(tmp_path).photos] == ["ok"]


def test_a_picture_of_measurements_is_refused(tmp_path):
    Image.fromarray(np.full((4, 4), 0.5, np.float32)).save(tmp_path / "a.tif")
    with pytest.raises(UnreadablePhotoError, match="not colours"):
        read(tmp_path / "a.tif")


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
