import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pycocotools import mask as coco_mask

from lesionkit.data.labels import raster
from lesionkit.geometry import connected_regions, rescale
from lesionkit.regions import Box, Region, Regions, Size, union
from lesionkit.severity.shape import shape_of
from tests.support import block, disc

masks = arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=14), fill=st.nothing()).filter(np.any)


def decoded_by_pycocotools(shape, size):
    runs = shape if isinstance(shape, dict) else coco_mask.merge(coco_mask.frPyObjects(shape, size.height, size.width))
    return coco_mask.decode(runs).astype(bool)


@given(masks)
def test_exported_outlines_give_pycocotools_the_same_pixels(mask):
    size = Size.of(mask)
    shape = raster.to_segmentation(Region.from_mask("lesion", mask), size)
    assert np.array_equal(decoded_by_pycocotools(shape, size), mask)


@given(masks, st.integers(0, 3000))
def test_run_lengths_match_pycocotools_both_ways(mask, margin):
    mask = np.pad(mask, ((0, margin % 50), (margin, 0)))
    size, expected = Size.of(mask), coco_mask.encode(np.asfortranarray(mask))["counts"].decode()
    region = raster.from_runs("lesion", expected, size)
    assert np.array_equal(union([region], Box(0, 0, *size)), mask)
    assert raster.to_runs(region, size)["counts"] == expected


@given(st.lists(st.tuples(st.integers(-40, 400), st.integers(-40, 400)), min_size=3, max_size=8))
def test_cropped_polygons_match_pycocotools_on_the_whole_photo(points):
    polygon, size = [value / 8 + 0.01 for point in points for value in point], Size(40, 30)
    region = raster.from_polygons("lesion", [polygon], size)
    found = union([region] if region else [], Box(0, 0, *size))
    assert np.array_equal(found, decoded_by_pycocotools([polygon], size))


@given(masks)
def test_connected_regions_share_out_every_pixel_once(mask):
    parts = connected_regions("lesion", mask)
    assert sum(part.area_px for part in parts) == mask.sum()
    assert np.array_equal(union(parts, Box(0, 0, *Size.of(mask))), mask)


def test_corners_that_touch_make_one_region():
    assert len(connected_regions("lesion", np.eye(5, dtype=bool))) == 1


@pytest.mark.parametrize("diameter", [5, 10, 50])
def test_enlarging_keeps_a_lesions_share_of_the_photo(diameter):
    region = Region.from_mask("lesion", disc(diameter), 20, 20)
    [large] = rescale(Regions(Size(100, 100), ("lesion",), (region,)), Size(400, 400)).items
    assert large.area_px == 16 * region.area_px
    assert large.box == Box(80, 80, 4 * diameter, 4 * diameter)


def test_a_rectangles_shape_is_exact():
    shape = shape_of(block("lesion", 10, 20, 40, 10))
    assert vars(shape) == pytest.approx(
        {"area_px": 400, "length_px": 40, "breadth_px": 10, "perimeter_px": 100, "centre_x": 30, "centre_y": 25}
    )


@pytest.mark.parametrize("diameter", [20, 60, 200])
def test_a_discs_perimeter_is_that_of_a_circle(diameter):
    shape = shape_of(Region.from_mask("lesion", disc(diameter)))
    assert shape.perimeter_px == pytest.approx(math.pi * diameter, rel=0.04)


def test_length_follows_a_slanted_lesion():
    mask = cv2.ellipse(np.zeros((200, 200), np.uint8), (100, 100), (80, 15), 40, 0, 360, 1, -1)
    shape = shape_of(Region.from_mask("lesion", mask.view(bool)))
    assert (shape.length_px, shape.breadth_px) == pytest.approx((161, 31), abs=2)


def test_a_box_has_no_area():
    with pytest.raises(ValueError, match="only a box"):
        _ = Region("lesion", Box(0, 0, 5, 5)).area_px
