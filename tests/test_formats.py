"""One scene in every format: a leaf of 100 x 100 with a lesion of 20 x 10, on a photo of 200 x 100."""

import base64
import io
import json
import math
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFilter, ImageOps

from lesionkit import InputError, check_labels, measure_severity
from lesionkit.data.labels.formats import read_labels
from tests.support import LEAF, SHARED, SPOT, disc, measured, needs_shared, rectangle, write_files, write_labels

EXACT = (10_000, 200, 1, 2)
PHOTO = Image.new("RGB", (200, 100), (60, 120, 40))
YOLO_LINES = "0 0 0 0.5 0 0.5 1 0 1\n1 0.05 0.1 0.15 0.1 0.15 0.2 0.05 0.2\n"
VALUES = np.zeros((100, 200), np.uint8)
VALUES[:, :100], VALUES[10:20, 10:30] = 1, 2
COLOURS = np.array([(0, 0, 0), (0, 128, 0), (255, 0, 0)], np.uint8)


def paletted(values, colours=COLOURS):
    image = Image.fromarray(values)
    image.putpalette(np.pad(colours, ((0, 256 - len(colours)), (0, 0)), constant_values=224).tobytes())
    return image


def encoded(image):
    image.save(content := io.BytesIO(), "PNG")
    return base64.b64encode(content.getvalue()).decode()


def shape(label, points, kind="polygon", **more):
    return {"label": label, "points": np.reshape(points, (-1, 2)).tolist(), "shape_type": kind, **more}


def labelme(*shapes, **more):
    content = {"shapes": [shape(*LEAF), *shapes], "imagePath": "..\\images\\a.jpg", "imageWidth": 200}
    return json.dumps(content | {"imageHeight": 100} | more)


def voc(*boxes, width=200):
    edges = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    objects = "".join(f"<object><name>rouillé</name><bndbox>{edges.format(*box)}</bndbox></object>" for box in boxes)
    size = f"<size><width>{width}</width><height>100</height></size>"
    return f"<annotation><filename>old name.jpg</filename>{size}{objects}</annotation>"


SETS = {
    "yolo": {"images/a.jpg": PHOTO, "labels/a.txt": YOLO_LINES, "data.yaml": "path: /gone\nnames: [leaf, lesion]"},
    "yolo by split": {
        "images/train/a.JPG": PHOTO,
        "labels/train/a.txt": "\ufeff" + YOLO_LINES.replace("\n", "\r\n\r\n").replace(".", ","),
        "set.yml": "names:\n  1: rust\n  0: Leaf",
        "README.txt": "Made by us",
    },
    "yolo side by side": {"잎 a.b.jpg": PHOTO, "잎 a.b.txt": YOLO_LINES, "classes.txt": "leaf\nrust\n"},
    "labelme": {"images/a.jpg": PHOTO, "json/a.json": labelme(shape(*SPOT))},
    "labelme renamed": {"images/a.jpg": PHOTO, "b.json": labelme(shape(*SPOT), shape("lesion", [1, 1], "point"))},
    "labelme embedded": {"a.json": labelme(shape(*SPOT), imagePath="a.json", imageData=encoded(PHOTO))},
    "labelme group": {
        "a.jpg": PHOTO,
        "a.json": labelme(*(shape("rust", rectangle(x, 10, 10, 10), group_id=0) for x in (10, 50))),
    },
    "labelme mask": {
        "a.jpg": PHOTO,
        "a.json": labelme(shape("rust", [10, 10, 29, 19], "mask", mask=encoded(Image.new("L", (20, 10), 1)))),
    },
    "labelme hole": {
        "a.jpg": PHOTO,
        "a.png": PHOTO,
        "a.json": json.dumps(
            {
                "imagePath": "a.jpg",
                "shapes": [
                    shape("rust", rectangle(10, 10, 40, 10)),
                    shape("_background_", rectangle(30, 0, 50, 50)),
                    shape(*LEAF),
                ],
            }
        ),
    },
    "yolo beside predictions": {
        "images/a.jpg": PHOTO,
        "labels/a.txt": YOLO_LINES,
        "runs/predict/b.jpg": PHOTO,
        "runs/predict/labels/b.txt": YOLO_LINES,
        "data.yaml": "train: images\nnames: [leaf, lesion]",
    },
    "palette": {
        "JPEGImages/a.jpg": PHOTO,
        "SegmentationClass/a.png": paletted(np.where(np.arange(200) > 150, 255, VALUES).astype(np.uint8)),
        "class_names.txt": "_background_\nleaf\nrust",
    },
    "grey": {"a.jpg": PHOTO, "a_mask.png": Image.fromarray(VALUES), "classes.txt": "leaf\nrust"},
    "grey levels": {
        "images/a.jpg": PHOTO,
        "masks/a.png": Image.fromarray(np.array([0, 128, 255], np.uint8)[VALUES]),
        "masks/_classes.csv": "Pixel Value, Class\n0, background\n128, leaf\n255, rust",
    },
    "colour": {
        "photos/a.jpg": PHOTO,
        "masks/a.jpg.png": Image.fromarray(COLOURS[VALUES]),
        "labelmap.txt": "# label:color_rgb:parts:actions\nbackground:0,0,0::\nrust:255,0,0::\nleaf:0,128,0::",
    },
    "optimised palette": {
        "images/a.jpg": PHOTO,
        "masks/a.png": paletted(2 - VALUES, COLOURS[::-1]),
        "classes.txt": "#008000 leaf\n#FF0000 rust",
    },
}


@pytest.mark.parametrize("folder_name", ["set", "masks"])
@pytest.mark.parametrize("name", SETS)
def test_every_format_gives_the_exact_areas(tmp_path, name, folder_name):
    assert measured(write_files(tmp_path / folder_name, SETS[name])) == EXACT


@pytest.mark.parametrize(
    ("name", "part"),
    [
        *(("yolo", part) for part in ("data.yaml", "labels", "labels/a.txt")),
        ("yolo by split", "labels/train"),
        ("labelme", "json/a.json"),
        ("colour", "masks"),
    ],
)
def test_a_part_of_a_set_finds_the_rest(tmp_path, name, part):
    assert measured(write_files(tmp_path, SETS[name]) / part) == EXACT


def test_masks_without_names_are_never_guessed(tmp_path):
    write_files(tmp_path, {"x/a.jpg": PHOTO, "y/a.png": Image.fromarray(VALUES)})
    with pytest.raises(InputError, match="Several classes could be disease: 1, 2"):
        measured(tmp_path / "y", photo_folder=tmp_path / "x")
    assert measured(tmp_path / "y", photo_folder=tmp_path / "x", leaf_classes=["1"]) == EXACT


SPOTS = np.pad(disc(40), ((30, 30), (20, 140)))


@pytest.mark.parametrize(
    ("name", "mask"),
    [
        ("a.png", Image.fromarray(SPOTS)),
        ("a.png", Image.fromarray(SPOTS.view(np.uint8))),
        ("a.png", Image.fromarray(np.where(SPOTS[..., None], (0, 0, 0, 255), (9, 9, 9, 0)).astype(np.uint8))),
        ("a.png", Image.fromarray(SPOTS).convert("L").filter(ImageFilter.GaussianBlur(0.8))),
        ("a.jpg", Image.fromarray(SPOTS).convert("L")),
        ("a.jpg", Image.fromarray(COLOURS[2 * SPOTS])),
    ],
)
def test_a_mask_of_one_class_is_the_lesion_even_with_blended_edges(tmp_path, name, mask):
    _, area_px, count, _ = measured(write_files(tmp_path, {"images/a.png": PHOTO, f"masks/{name}": mask}))
    assert (area_px, count) == (pytest.approx(SPOTS.sum(), rel=0.02), 1)


def test_black_on_white_is_not_read_as_a_white_lesion(tmp_path):
    write_files(tmp_path, {"images/a.png": PHOTO, "masks/a.png": Image.fromarray(~SPOTS)})
    with pytest.raises(InputError, match="0, 255"):
        measured(tmp_path)
    assert measured(tmp_path, lesion_classes=["0"])[1] == SPOTS.sum()


def test_a_labelme_circle_is_a_disc(tmp_path):
    write_files(tmp_path, {"a.jpg": PHOTO, "a.json": labelme(shape("rust", [50, 50, 62, 66], "circle"))})
    assert measured(tmp_path)[1] == pytest.approx(math.pi * 20**2, rel=0.01)


@pytest.mark.parametrize(
    "files",
    [
        {"JPEGImages/a.jpg": PHOTO, "Annotations/a.xml": voc(("10.2", 10, "29,9", 20), (5, 5, 5, 9), width=0)},
        {"old name.jpg": PHOTO, "b.xml": voc((30, 20, 10, 10))},
        {"a.jpg": PHOTO, "a.txt": "0 0.1 0.15 0.1 0.1 0.9"},
        {"a.jpg": PHOTO, "a.json": json.dumps({"shapes": [shape("rust", [30, 10, 10, 20], "rectangle")]})},
    ],
)
def test_boxes_are_read_as_boxes_and_never_measured(tmp_path, files):
    [entry] = read_labels(write_files(tmp_path, files)).photos
    assert [(region.box, region.mask) for region in entry.regions().items] == [((10, 10, 20, 10), None)]
    with pytest.raises(InputError, match="a box is not an area"):
        measured(tmp_path)


def test_one_box_among_polygons_costs_its_own_photos_areas_alone(tmp_path, caplog):
    shapes = {"a.png": [LEAF, SPOT], "b.png": [LEAF, SPOT, ("lesion", [])]}
    rows = measure_severity(labels=write_labels(tmp_path, shapes)).photos
    figures = [(row["severity_pct"], row["lesion_area_px"], row["lesion_count"], row["flags"]) for row in rows]
    assert figures == [(2, 200, 1, None), (None, None, 2, "box_labels")]
    assert "id 5 on b.png" in caplog.text


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (SETS["yolo"] | {"labels/a.txt": "\n1 20 15 20 10"}, r"a\.txt, line 2: .* not pixels"),
        (SETS["yolo"] | {"labels/a.txt": "7 .1 .1 .1 .1"}, "no number 7"),
        (SETS["yolo"] | {"images/a.png": PHOTO}, "could be for"),
        (SETS["yolo"] | {"data.yaml": "names: [a]\nkpt_shape: [4, 2]"}, "key points"),
        (
            SETS["grey"] | {"classes.txt": "background\nleaf\nrust", "a_mask.png": Image.fromarray(VALUES * 9)},
            "value 18",
        ),
        (SETS["grey"] | {"a_mask.png": Image.fromarray(VALUES[:50])}, "drawn at 200 x 50"),
        ({"images/a.jpg": PHOTO, "masks/a.jpg": Image.fromarray(COLOURS[VALUES])}, "Save the masks as PNG"),
        (SETS["labelme"] | {"json/b.json": labelme()[:40]}, r"b\.json: it is not a readable LabelMe"),
        ({"via.json": '{"a.jpg1": {"regions": [{"shape_attributes": {}}]}}'}, "is VIA"),
        ({"tasks.json": '[{"annotations": [{"result": [{"from_name": "a", "value": {}}]}]}]'}, "Label Studio's own"),
        ({"annotations.xml": "<annotations><image/></annotations>"}, "CVAT's own XML"),
        ({"a.xml": "<annotation><imagesize></imagesize></annotation>"}, "online LabelMe"),
        (
            SETS["grey"]
            | {
                "a_mask.png": Image.fromarray(np.array([0, 1, 255], np.uint8)[VALUES]),
                "classes.txt": "background\nleaf\nrust",
            },
            "value 255",
        ),
        ({"a.jpg": PHOTO}, "holds no labels"),
    ],
)
def test_what_cannot_be_read_rightly_is_refused_by_name(tmp_path, files, cause):
    with pytest.raises(InputError, match=cause):
        measured(write_files(tmp_path, files))


def test_a_small_overshoot_is_clipped_and_said(tmp_path, caplog):
    assert measured(write_files(tmp_path, SETS["yolo"] | {"labels/a.txt": YOLO_LINES.replace(" 1", " 1.04")})) == EXACT
    assert "line 1: it reaches past" in caplog.text


def test_each_folders_own_list_of_classes_is_used(tmp_path):
    swapped = "".join(f"{1 - int(line[0])}{line[1:]}\n" for line in YOLO_LINES.splitlines())
    files = {
        "p1/a.txt": YOLO_LINES,
        "p1/classes.txt": "leaf\nrust",
        "p2/a.txt": swapped,
        "p2/classes.txt": "rust\nleaf",
    }
    write_files(tmp_path, files | {"p1/a.jpg": PHOTO, "p2/a.jpg": PHOTO})
    assert [row["severity_pct"] for row in measure_severity(labels=tmp_path).photos] == [2, 2]


def test_a_whole_folder_without_labels_is_announced(tmp_path, caplog):
    measured(write_labels(write_files(tmp_path, {"control/b.jpg": PHOTO}), {"sick/a.png": [LEAF, SPOT]}))
    assert "left out: control/b.jpg" in caplog.text


def test_labels_keep_to_their_own_plots_photo(tmp_path):
    files = {"images/p1/a.jpg": PHOTO, "labels/p1/a.txt": YOLO_LINES, "labels/p1/b.txt": YOLO_LINES}
    write_files(tmp_path, files | {"images/p2/b.jpg": PHOTO, "classes.txt": "leaf\nrust"})
    assert list(measure_severity(labels=tmp_path).unreadable) == ["labels/p1/b"]


@pytest.mark.parametrize(
    ("choice", "names"), [(None, "ab"), ("skip", "a"), ("healthy", "abc")], ids=["default", "skip", "healthy"]
)
def test_photos_without_labels_are_announced_and_the_user_chooses(tmp_path, caplog, choice, names):
    labels = write_labels(tmp_path, {"a.png": [SPOT], "b.png": []}, ("lesion",))
    PHOTO.save(tmp_path / "c.png")
    assert "".join(row["photo"][0] for row in measure_severity(labels=labels, unlabelled=choice).photos) == names
    assert ("healthy: b.png" in caplog.text, "left out: c.png" in caplog.text) == (not choice, not choice)


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("tool_turns", [False, True])
def test_labels_land_on_their_lesion_whether_or_not_the_tool_heeded_exif(tmp_path, orientation, tool_turns):
    """The second photo's swapped size shows what the tool did, also where the first one's cannot."""

    def as_the_tool_saw(content):
        for image, annotation, turn in zip(content["images"], content["annotations"], (orientation, 6), strict=True):
            stored = Image.fromarray(np.uint8(255) * (VALUES == 2))
            stored.getexif()[0x0112] = turn
            stored.save(tmp_path / image["file_name"], exif=stored.getexif())
            shown = ImageOps.exif_transpose(stored) if tool_turns else stored
            left, top, right, bottom = shown.getbbox()
            annotation["segmentation"] = rectangle(left, top, right - left, bottom - top)
            image.update(width=shown.width, height=shown.height)

    for entry in read_labels(write_labels(tmp_path, {"a.png": [SPOT], "b.png": [SPOT]}, edit=as_the_tool_saw)).photos:
        [lesion] = entry.regions().items
        assert (lesion.area_px, entry.photo.read()[lesion.box.slices].min()) == (200, 255)


@given(st.sampled_from([*SETS.values(), {"a.jpg": PHOTO, "a.xml": voc((1, 1, 9, 9))}]), st.data())
def test_any_damaged_file_gives_a_message_or_a_sane_severity(tmp_path_factory, files, data):
    folder = write_files(tmp_path_factory.mktemp("damaged"), files)
    path = folder / data.draw(st.sampled_from([name for name, content in files.items() if content is not PHOTO]))
    content = path.read_bytes()
    start = data.draw(st.integers(0, len(content)))
    junk = data.draw(st.binary(max_size=3) | st.sampled_from([b"-", b"e99", b"null", b"nan", b"9" * 30, b"[]", b'"']))
    path.write_bytes(content[:start] + junk + content[start + data.draw(st.sampled_from([0, 1, 5, 9999])) :])
    try:
        assert check_labels(folder).photo_count <= 2
        assert 0 <= (measured(folder)[3] or 0) <= 100
    except InputError as error:
        assert str(error).endswith((".", "?"))
    shutil.rmtree(folder)


@needs_shared
def test_real_exports_have_their_expected_labels():
    expected = json.loads((SHARED / "formats/expected.json").read_text())["annotations"]
    for name, truth in expected.items():
        if truth["format"] in ("via", "label-studio-json"):
            with pytest.raises(InputError, match="does not read"):
                read_labels(SHARED / "formats" / name)
            continue
        photos = read_labels(SHARED / "formats" / name).photos
        regions = [region for entry in photos for region in entry.regions().items]
        without_area = truth.get("zero_area_boxes", 3 * ("primitives" in name))
        assert len(regions) == truth.get("instances_after_group_id", truth["annotations"]) - without_area, name
        if area_px := truth.get("sum_mask_pixels") or sum(truth.get("mask_pixels", ())):
            assert sum(region.area_px for region in regions) == pytest.approx(area_px, rel=1e-4), name
        if "images_present" in truth:
            assert sum(entry.photo.exists for entry in photos) == truth["images_present"], name
