"""Small lesions in large pictures."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import lesionkit
from lesionkit.data.photos import Photo
from lesionkit.detect.stitching import stitched
from lesionkit.models.card import Card, Design
from lesionkit.regions import Box, Regions, Size
from lesionkit.roles import Roles
from lesionkit.tiles import OVERLAP_PX, View
from lesionkit.training.data.crops import NARROW
from lesionkit.training.data.examples import Example
from lesionkit.training.data.survey import Survey, SurveyedPhoto
from lesionkit.training.instances.crops import InstanceCropper
from lesionkit.training.plan import derived_settings
from tests.spotted import GREEN, GROUND, RED, colour_model, spot
from tests.support import EXAMPLE, block, run


@given(st.integers(1, 200), st.integers(1, 200), st.integers(256, 2000))
def test_tiles_cover_the_picture_with_an_overlap(columns, rows, tile_px):
    size = Size(32 * columns, 32 * rows)
    tiles = View(tile_px=tile_px).tiles(size)
    assert Box.around(tiles) == Box(0, 0, *size)
    assert all(max(tile.size) <= tile_px and not any(side % 32 for side in tile) for tile in tiles)
    for axis in (0, 1):
        assert (np.diff(sorted({tile[axis] for tile in tiles})) <= tiles[0].size[axis] - OVERLAP_PX).all()


@pytest.mark.parametrize("kind", ["pixels", "masks"])
def test_tiles_change_neither_count_nor_area(kind):
    """Discs lie on every seam, and a streak runs through a whole row of tiles."""
    pixels = np.full((1280, 1920, 3), GROUND, np.uint8)
    pixels[40:-40, 40:-40] = GREEN
    spots = [spot("lesion", x, y, 24) for x in range(70, 1830, 53) for y in range(170, 1190, 61)]
    spots.append(block("lesion", 100, 80, 1700, 40))
    for own in spots:
        pixels[own.box.slices][own.mask] = RED
    areas_px = []
    for tile_px in (0, 512):
        found = lesionkit.segment_photos({"a": pixels}, model=colour_model(kind), zoom=99, tile_px=tile_px)
        lesions = found.regions["a"].of(["lesion"])
        assert len(lesions) == len(spots)
        areas_px.append(sum(own.area_px for own in lesions))
    assert areas_px[1] == pytest.approx(areas_px[0], rel=0.002)
    assert areas_px[1] == pytest.approx(sum(own.area_px for own in spots), rel=0.02)


def test_a_sliver_goes_and_two_neighbours_stay_two():
    tiles = [Box(0, 0, 300, 100), Box(200, 0, 300, 100)]
    pair, whole = [block("rust", 230, 10, 20, 20), block("rust", 236, 10, 20, 20)], block("rust", 296, 60, 30, 30)
    found = stitched(tiles, [[*pair, block("mould", 296, 70, 4, 5)], [pair[0], whole]])
    assert sorted(own.box for own in found) == [pair[0].box, pair[1].box, whole.box]


def test_the_shipped_model_gives_one_area_with_and_without_tiles():
    photo = cv2.resize(Photo("", EXAMPLE / "photos/plot-2/many-spots.jpg").read(), None, fx=2, fy=2)
    whole, tiled = (lesionkit.measure_severity(photo, zoom=2, tile_px=px).photos[0] for px in (0, 512))
    assert whole != tiled
    assert tiled["lesion_area_px"] == pytest.approx(whole["lesion_area_px"], rel=0.01)


def test_zoom_finds_specks_that_the_working_scale_loses():
    pixels = np.full((2000, 3000, 3), GROUND, np.uint8)
    pixels[100:-100, 100:-100] = GREEN
    for x in range(300, 2800, 250):
        pixels[1000:1006, x : x + 6] = RED
    rows = [lesionkit.measure_severity(pixels, model=colour_model(), zoom=zoom).photos[0] for zoom in (1, 20)]
    assert [row["lesion_count"] for row in rows] == [0, 10]


@pytest.mark.parametrize("option", [("--zoom", "0.5"), ("--zoom", "nan"), ("--tile-px", "100"), ("--device", "gpu")])
def test_faulty_options_are_refused(photos, tmp_path, capsys, option):
    assert run("severity", photos, *option, "-o", tmp_path / "out") == 2
    assert option[0].strip("-") in capsys.readouterr().err


def test_training_keeps_small_lesions_in_large_photos_sharp():
    size, spots = Size(4000, 3000), [spot("lesion", x, y, 8) for x in range(50, 4000, 97) for y in range(50, 3000, 97)]
    survey = Survey([SurveyedPhoto(size, size.area_px, [own.box for own in spots], ["lesion"] * len(spots))])
    span_px = derived_settings(survey, "masks", None)["design"]["photo_span_px"]
    assert span_px == 3456
    pixels = np.full((3000, 4000, 3), GREEN, np.uint8)
    for own in spots:
        pixels[own.box.slices][own.mask] = RED
    card = Card(
        architecture="mask-rcnn", design=replace(Design(), photo_span_px=span_px), roles=Roles.assign(["lesion"])
    )
    example = Example.of(Photo("", pixels), Regions(size, ("lesion",), tuple(spots)), card.design)
    for crop in map(InstanceCropper([example], [1], card, 256, 0, NARROW).instances, range(6)):
        is_red, is_labelled = crop.pixels[..., 0] > crop.pixels[..., 1], crop.diseased > 127
        assert (is_red & is_labelled).sum() / (is_red | is_labelled).sum() > 0.6
        assert np.median(crop.boxes[:, 2:] - crop.boxes[:, :2]) == pytest.approx(8, abs=1.5)
