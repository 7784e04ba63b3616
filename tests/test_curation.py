"""`convert`, `check`, and the split that `train` makes."""

import json
from collections import Counter

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, ImageEnhance, ImageOps

import lesionkit
from lesionkit.data.labels import yolo
from lesionkit.data.labels.formats import read_labels
from lesionkit.data.labels.shapes import Polygons
from lesionkit.regions import Region, Regions, Size, union
from lesionkit.training.config import Config, Source
from lesionkit.training.data.corpus import gather
from tests.support import EXAMPLE, LEAF, SHARED, SPOT, needs_shared, read_csv, rectangle, run, write_labels


def amounts(labels):
    rows = lesionkit.measure_severity(labels=labels).photos
    return sorted((row["leaf_area_px"] or 0, row["lesion_area_px"] or 0, row["lesion_count"] or 0) for row in rows)


@pytest.mark.parametrize("to", ["coco", "yolo", "masks"])
def test_a_round_trip_keeps_areas_and_counts(tmp_path, to):
    assert run("convert", EXAMPLE / "labels.json", "--to", to, "-o", tmp_path / to) == 0
    assert run("convert", tmp_path / to, "--to", "coco", "-o", tmp_path / "back") == 0
    assert amounts(tmp_path / "back") == amounts(tmp_path / to) == amounts(EXAMPLE / "labels.json")


@given(arrays(bool, (9, 12)), st.sampled_from([Size(40, 30), Size(16_320, 12_240)]))
def test_any_mask_with_holes_and_parts_survives_as_one_yolo_polygon(mask, size):
    region = Region.from_mask("rust", mask, size.width - 12, size.height - 9)
    if region:
        _, *shares = map(float, yolo.lines_of(Regions(size, ("rust",), (region,))).split())
        [back] = Polygons([shares], in_shares=True).draw("rust", size)
        assert back.box == region.box
        assert np.array_equal(union([back], region.box), region.mask)


def test_a_wholly_dead_leaf_and_a_name_with_a_comma_survive_as_masks(tmp_path):
    dead = [("leaf", rectangle(120, 0, 50, 50)), ("leaf, dead", rectangle(120, 0, 50, 50))]
    labels = write_labels(tmp_path / "in", {"a.png": dead, "b.png": [LEAF, *dead]}, ("leaf", "leaf, dead"))
    run("convert", labels, "--to", "masks", "-o", tmp_path / "out")
    assert amounts(tmp_path / "out") == [(2500, 2500, 1), (12_500, 2500, 1)]


def test_boxes_convert_to_boxes_but_not_to_masks(tmp_path, capsys):
    labels = write_labels(tmp_path / "in", {"a.png": [("lesion", [])]})
    assert run("convert", labels, "--to", "yolo", "-o", tmp_path / "yolo") == 0
    assert (tmp_path / "yolo/labels/a.txt").read_text() == "1 0.0225 0.045 0.045 0.09\n"
    assert run("convert", labels, "--to", "masks", "-o", tmp_path / "masks") == 2
    assert "id 1 on a.png" in capsys.readouterr().err


def test_a_mask_that_cannot_keep_an_area_says_so(tmp_path, capsys):
    labels = write_labels(
        tmp_path / "in", {"a.png": [LEAF, SPOT], "b.png": [LEAF, ("lesion", rectangle(90, 0, 30, 9))]}
    )
    run("convert", labels, "--to", "masks", "-o", tmp_path / "out")
    assert "over 1% in b.png." in capsys.readouterr().err


@pytest.mark.parametrize("to", ["coco", "yolo", "masks"])
def test_splits_and_like_names_stay_apart_and_inside_the_output(tmp_path, to):
    write_labels(tmp_path / "in/train", {"a.png": [LEAF, SPOT], "a.jpg": [LEAF]})
    write_labels(
        tmp_path / "in/valid", {"a.png": [LEAF]}, edit=lambda c: c["images"][0].update(file_name="../../a.png")
    )
    before = set(tmp_path.rglob("*"))
    assert run("convert", tmp_path / "in", "--to", to, "-o", tmp_path / "out") == 0
    assert all(path.is_relative_to(tmp_path / "out") for path in set(tmp_path.rglob("*")) - before)
    photos = read_labels(tmp_path / "out").photos
    assert sorted((entry.split, len(entry.labels)) for entry in photos) == [("train", 1), ("train", 2), ("val", 1)]


def test_check_lists_every_fault_by_file_and_id(tmp_path):
    hole = [*rectangle(40, 40, 30, 30), *rectangle(50, 50, 5, 5)]
    faulty = [[[1, 1, 5, 5]], [[1, 1, 5, 5, 9, 1, 3]], rectangle(300, 0, 9, 9), SPOT[1], hole, []]
    shapes = {"<b>.png": [LEAF, SPOT, *(("lesion", shape) for shape in faulty)], "bare.png": [], "gone.png": [LEAF]}
    labels = write_labels(tmp_path / "in", shapes)
    (tmp_path / "in/gone.png").rename(tmp_path / "in/stray.png")
    assert run("check", labels, "-o", tmp_path / "out") == 1
    faults = {row["label"].split()[1]: row["effect"] for row in read_csv(tmp_path / "out/faults.csv")}
    assert faults == {"3": "left out", "4": "stops the run", "5": "left out", "6": "kept", "7": "kept", "8": "kept"}
    found = json.loads((tmp_path / "out/findings.json").read_text())
    assert (found["without_labels"], found["unlisted"], [*found["unreadable"]]) == (
        ["bare.png"],
        ["stray.png"],
        ["gone.png"],
    )
    lesion = found["classes"][1]
    assert (lesion["label_count"], lesion["box_count"], lesion["area_px"], lesion["span_px"][1]) == (4, 1, 1300, 14.1)
    assert "<b>.png" not in (tmp_path / "out/report.html").read_text()


def scene(seed):
    noise = np.random.default_rng(seed).integers(0, 256, (2, 100, 200, 3)).astype(np.float32)
    coarse, fine = cv2.GaussianBlur(noise[0], (0, 0), 12) - 128, cv2.GaussianBlur(noise[1], (0, 0), 2) - 128
    return Image.fromarray((128 + 14 * coarse + 1.5 * fine).clip(0, 255).astype(np.uint8))


def write_scenes(folder, scenes):
    labels = write_labels(folder, {name: [LEAF, SPOT] for name in scenes})
    for name, image in scenes.items():
        image.resize((200, 100)).save(folder / name)
    return labels


@pytest.mark.parametrize(
    "change",
    [
        ImageOps.mirror,
        lambda image: image.resize((120, 70)),
        lambda image: image.crop((6, 2, 196, 98)),
        lambda image: ImageEnhance.Brightness(image).enhance(0.7),
    ],
)
def test_a_near_copy_across_splits_is_reported_and_not_scored(tmp_path, change):
    train = write_scenes(tmp_path / "a", {f"{seed}.png": scene(seed) for seed in range(6)})
    val = write_scenes(tmp_path / "b", {"copy.jpg": change(scene(2)), "new.jpg": scene(9)})
    [leak] = lesionkit.check_labels([train, val]).leaks
    assert [copy.photo for copy in leak] == ["2.png", "copy.jpg"]
    corpus = gather(Config(data=(Source(str(train)),), val=(Source(str(val)),)), set())
    assert [case.photo.name for case in corpus.val["b/labels.json"]] == ["new.jpg"]


@pytest.mark.parametrize("pattern", ["north {}/{}.png", "Plot-{}_leaf{}.png", "copy{}-{}.jpg"])
def test_the_split_keeps_plots_and_near_copies_together(tmp_path, pattern):
    scenes = {
        pattern.format(group, n): ImageEnhance.Brightness(scene(group if "copy" in pattern else 4 * group + n)).enhance(
            1 - n / 10
        )
        for group in range(5)
        for n in range(4)
    }
    labels, kept_back = write_scenes(tmp_path, scenes), set()
    for seed in range(4):
        corpus = gather(Config(data=(Source(str(labels)),), seed=seed), set())
        [val] = corpus.val.values()
        [(group, count)] = Counter(next(filter(str.isdigit, case.photo.name)) for case in val).items()
        assert (count, len(corpus.train)) == (4, 16)
        kept_back.add(group)
    assert len(kept_back) > 1


def test_a_sets_own_splits_are_kept_and_its_test_photos_left_alone(tmp_path):
    for seed, split in enumerate(("train", "valid", "test")):
        write_scenes(tmp_path / split, {"a.png": scene(seed)})
    corpus = gather(Config(data=(Source(str(tmp_path)),)), set())
    names = [[case.photo.name for case in cases] for cases in (corpus.train, *corpus.val.values())]
    assert names == [["train/a.png"], ["valid/a.png"]]


@needs_shared
def test_real_near_copies_are_found_and_like_leaves_are_not():
    [leak] = lesionkit.check_labels(SHARED / "formats/roboflow-coco-boxes").leaks
    assert [copy.photo.partition("_")[0] for copy in leak] == ["test/129", "valid/66"]
    assert not lesionkit.check_labels(SHARED / "data/coffee/val.json").near_copies
