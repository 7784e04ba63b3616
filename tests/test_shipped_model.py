"""What the shipped model must do. The drawn photos check behaviour; only the real ones say anything of accuracy."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

import lesionkit
from datasets.drawing import backgrounds, symptoms
from datasets.drawing.leaves import draw_leaf
from datasets.drawing.scene import Scene
from lesionkit.data.photos import Photo
from lesionkit.regions import Size
from lesionkit.segment.colour import discolouring, green_taken_for_lesion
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


@pytest.mark.parametrize("seed", range(3))
def test_a_blade_that_fills_a_narrow_photo_is_found(measure, seed):
    leaf = draw_leaf(np.random.default_rng(seed), 1400, blade=True)
    size = Size(leaf.leaf.shape[1] + 10, 1420)
    row = measure(on_paper(size, (leaf, size.width / 2, 710)).photo())
    assert row["leaf_area_px"] == pytest.approx(leaf.leaf.sum(), rel=0.05)
    assert row["severity_pct"] < 0.5


def test_discolouring_is_what_is_redder_than_green_and_than_the_light():
    on_leaf = np.zeros((8, 8), bool)
    on_leaf[:2] = True
    pixels = np.full((8, 8, 3), 200, np.uint8)
    pixels[0], pixels[1] = (90, 130, 50), (150, 130, 50)
    assert discolouring(pixels, on_leaf)[:3, 0].tolist() == [0, 1, 0]
    pixels[2:] = 235, 200, 140
    assert not discolouring(pixels, on_leaf).any()


def test_green_is_taken_out_of_a_whole_leaf_lesion_but_not_out_of_a_real_one():
    pixels, leaf = np.full((20, 20, 3), (80, 140, 50), np.uint8), np.ones((20, 20), bool)
    pixels[:4] = 120, 80, 40
    assert green_taken_for_lesion(pixels, leaf, leaf).sum() == 16 * 20
    blight_with_margin = np.zeros_like(leaf)
    blight_with_margin[:6] = True
    assert not green_taken_for_lesion(pixels, leaf, blight_with_margin).any()
    assert not green_taken_for_lesion(np.full_like(pixels, (170, 200, 175)), leaf, leaf).any()  # mildew


@needs_shared
@pytest.mark.parametrize("number", [162, 262, 355, 362])
def test_a_few_spots_do_not_make_a_green_leaf_all_lesion(measure, number):
    assert 0.1 < measure(SHARED / f"data/strawberry/val/leaf_spot{number}.jpg")["severity_pct"] < 8


def test_yellowing_that_is_not_counted_is_flagged():
    random = np.random.default_rng(0)
    pixels = on_paper(Size(600, 600), (symptoms.yellowing(random, draw_leaf(random, 500), share=0.4), 300, 300)).photo()
    model, photo = lesionkit.load_model(), Photo("", pixels)
    seen = model.look(photo)
    blind = replace(seen, evidence=seen.evidence | {"lesion": np.zeros_like(seen.evidence["lesion"])})
    assert "lesions_unsure" in model.interpret(photo, blind).doubt.flags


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

    assert scores("field/val.json").lesion_iou >= 0.67
    assert scores("coffee/val.json").severity.ccc >= 0.98
    assert scores("potato/val.json").severity.ccc >= 0.84


@needs_shared
def test_healthy_leaves_stay_healthy_under_warm_light(measure):
    for path in sorted((SHARED / "data/beans/val/healthy").iterdir())[:8]:
        warm = (Photo("", path).read() * (1.1, 0.98, 0.72)).clip(0, 255).astype(np.uint8)
        assert measure(warm)["severity_pct"] < 0.5
