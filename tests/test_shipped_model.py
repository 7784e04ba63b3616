"""What the shipped model must do. The drawn photos check behaviour; only the real ones say anything of accuracy."""

import cv2
import numpy as np
import pytest

import lesionkit
from datasets.drawing import backgrounds, symptoms
from datasets.drawing.leaves import draw_leaf
from datasets.drawing.scene import Scene
from lesionkit.data.photos import Photo
from lesionkit.regions import Size
from tests.support import EXAMPLE, SHARED, needs_shared

SPOTTED = Photo("", EXAMPLE / "photos/plot-2/many-spots.jpg").read()


@pytest.fixture(scope="module")
def measure():
    model = lesionkit.load_model()
    return lambda pixels: lesionkit.measure_severity(pixels, model=model).photos[0]


def on_paper(size, *placed):
    scene = Scene(np.full((*size[::-1], 3), 235))
    for leaf, x, y in placed:
        scene.place(np.random.default_rng(0), leaf, x, y, shadow=0)
    return scene


def test_areas_refer_to_the_full_size_photo_and_severity_ignores_megapixels(measure):
    small, large = measure(SPOTTED), measure(cv2.resize(SPOTTED, None, fx=5, fy=5))
    assert large["leaf_area_px"] == pytest.approx(25 * small["leaf_area_px"], rel=0.02)
    assert large["severity_pct"] == pytest.approx(small["severity_pct"], abs=0.5)


def test_a_small_leaf_in_a_large_photo_keeps_its_small_lesions(measure):
    random = np.random.default_rng(3)
    leaf = symptoms.spots(random, draw_leaf(random, 600), count=20)
    scene = on_paper(Size(3500, 3500), (leaf, 350, 350))
    row, drawn = measure(scene.photo()), scene.regions().of(["lesion"])
    assert row["lesion_count"] == pytest.approx(len(drawn), abs=2)
    assert row["leaf_area_px"] == pytest.approx(leaf.leaf.sum(), rel=0.04)


def test_each_leaf_gets_a_row_and_specks_get_none():
    random = np.random.default_rng(0)
    placed = (draw_leaf(random, 500), 250, 300), (draw_leaf(random, 400), 750, 300), (draw_leaf(random, 25), 500, 40)
    rows = lesionkit.measure_severity(on_paper(Size(1000, 600), *placed).photo()).leaves
    assert [row["leaf_area_px"] for row in rows] == pytest.approx(
        [leaf.leaf.sum() for leaf, *_ in placed[:2]], rel=0.04
    )


@pytest.mark.parametrize("paint", [symptoms.blight, symptoms.yellowing])
def test_a_wholly_dead_or_yellow_leaf_is_still_a_leaf(measure, paint):
    random = np.random.default_rng(1)
    leaf = paint(random, draw_leaf(random, 500), share=1)
    row = measure(on_paper(Size(600, 600), (leaf, 300, 300)).photo())
    assert row["leaf_area_px"] == pytest.approx(leaf.leaf.sum(), rel=0.05)
    assert row["severity_pct"] > 90


@pytest.mark.parametrize("ground", [backgrounds.soil, backgrounds.wood, backgrounds.sheet])
def test_no_foliage_is_no_leaf_and_not_zero(measure, ground):
    random = np.random.default_rng(12345)
    row = measure(Scene(backgrounds.with_label(random, ground(random, Size(800, 600)))).photo())
    assert (row["status"], row["severity_pct"], row["stage"], row["lesion_count"]) == ("no_leaf", None, None, None)


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (900, 2)])
def test_odd_sizes_do_not_crash(measure, shape):
    assert measure(np.full((*shape, 3), 255, np.uint8))["status"] == "no_leaf"


@pytest.mark.parametrize(
    ("flag", "spoil"),
    [
        ("blurred", lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 5)),
        ("too_dark", lambda pixels: pixels // 4),
        ("too_bright", lambda pixels: cv2.convertScaleAbs(pixels, alpha=2.6)),
        ("leaf_too_small", lambda pixels: cv2.resize(pixels, (160, 120), interpolation=cv2.INTER_AREA)),
    ],
)
def test_a_spoilt_photo_is_flagged(measure, flag, spoil):
    pixels = Photo("", EXAMPLE / "photos/plot-1/few-spots.jpg").read()
    assert measure(pixels)["flags"] is None
    assert flag in measure(spoil(pixels))["flags"]


@needs_shared
def test_accuracy_on_real_photos():
    def scores(name):
        [entry] = lesionkit.evaluate_model(SHARED / "data" / name).models
        assert not entry.cautions
        return entry.scores

    assert scores("field/val.json").lesion_iou >= 0.63
    assert scores("coffee/val.json").severity.ccc >= 0.92
