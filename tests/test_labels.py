import json

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lesionkit import InputError, measure_severity
from lesionkit.data.cases import read_cases
from lesionkit.data.labels.formats import read_labels
from tests.support import EXAMPLE, LEAF, SHARED, SPOT, measured, needs_shared, rectangle, write_labels


def with_text_ids(content):
    content["images"][0]["id"] = "first"
    for annotation in content["annotations"]:
        annotation.update(image_id="first", id=0, bbox=["0", "0", "9.5", "9"])


def with_roboflows_parent_class(content):
    for category in content["categories"]:
        category["supercategory"] = "project"
    content["categories"].append({"id": 0, "name": "project", "supercategory": "none"})


@pytest.mark.parametrize(
    "edit",
    [
        lambda content: None,
        with_text_ids,
        with_roboflows_parent_class,
        lambda content: content["images"][0].update(file_name="..\\..\\upload\\7\\A.PNG", width=None, height=None),
        lambda content: content["images"][0].update(file_name="/data/upload/1/3f2a9c1b-a.png"),
        lambda content: content["categories"][0].update(name=" Leaf "),
        lambda content: content["annotations"][1].update(iscrowd=1),
        lambda content: content["images"].append(content["images"][0] | {}),
        lambda content: content["images"][0].update(width="200", height=100.0, id="1"),
        lambda content: [content["categories"][1].update(id=0), content["annotations"][1].update(category_id=0)],
        lambda content: content["annotations"][1].update(segmentation=[[10, 10], [30, 10], [30, 20], [10, 20]]),
        lambda content: content["annotations"][1].update(segmentation=[list(map(str, SPOT[1][0]))]),
        lambda content: content["annotations"][1].update(segmentation=SPOT[1][0]),
        lambda content: content["annotations"][1].update(segmentation=[[1, 1, 5, 5], *SPOT[1]]),
        lambda content: content["annotations"][0].update(
            segmentation={"size": [100, 200], "counts": [0, 10000, 10000]}
        ),
    ],
)
def test_labels_as_tools_write_them_give_the_exact_areas(tmp_path, edit):
    assert measured(write_labels(tmp_path, {"a.png": [LEAF, SPOT]}, edit=edit)) == (10_000, 200, 1, 2)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_changes_nothing(tmp_path, encoding):
    labels = write_labels(tmp_path, {"é?w=300&h=200.png": [LEAF, SPOT]})
    labels.write_text(json.dumps(json.loads(labels.read_text()), ensure_ascii=False), encoding)
    assert measured(labels) == measured(tmp_path) == (10_000, 200, 1, 2)


def test_a_self_crossing_polygon_keeps_both_its_halves(tmp_path):
    bow_tie = ("lesion", [[0, 0, 40, 40, 40, 0, 0, 40]])
    assert measured(write_labels(tmp_path, {"a.png": [LEAF, bow_tie]}))[1:3] == (pytest.approx(800, rel=0.01), 1)


@pytest.mark.parametrize("healthy_width", [75, 78, 74])
def test_lesions_drawn_beside_the_healthy_tissue_are_still_leaf(tmp_path, healthy_width):
    shapes = [("healthy", rectangle(0, 0, healthy_width, 100)), ("rust", rectangle(75, 0, 25, 100))]
    assert measured(write_labels(tmp_path, {"a.png": shapes}, ("healthy", "rust"))) == (10_000, 2500, 1, 25)


def test_holes_cut_in_the_leaf_for_any_class_are_still_leaf(tmp_path):
    strips = [*rectangle(0, 0, 100, 40), *rectangle(0, 50, 100, 50), *rectangle(20, 40, 50, 10)]
    shapes = [("leaf", strips), ("rust", rectangle(0, 40, 20, 10)), ("miner", rectangle(70, 40, 30, 10))]
    labels = write_labels(tmp_path, {"a.png": shapes}, ("leaf", "rust", "miner"))
    assert measured(labels, lesion_classes="rust") == (10_000, 200, 1, 2)


def test_a_lesion_that_only_grazes_the_leaf_is_clipped_and_flagged(tmp_path):
    labels = write_labels(tmp_path, {"a.png": [LEAF, ("lesion", rectangle(99, 0, 100, 100))]})
    [row] = measure_severity(labels=labels).photos
    assert (row["severity_pct"], row["flags"]) == (1, "lesions_off_leaf")


def test_healthy_tissue_on_a_leaf_is_neither_disease_nor_a_second_leaf(tmp_path):
    shapes = [("blade", LEAF[1]), ("healthy", rectangle(0, 50, 100, 50)), SPOT]
    labels = write_labels(tmp_path, {"a.png": shapes}, ("blade", "healthy", "lesion"))
    assert [row["severity_pct"] for row in measure_severity(labels=labels, leaf_classes=["blade"]).leaves] == [2]


def test_a_missing_photo_is_not_replaced_by_another_plots(tmp_path):
    labels = write_labels(tmp_path, {"plot1/1.png": [LEAF], "plot1/2.png": [LEAF]})
    (tmp_path / "plot2").mkdir()
    (tmp_path / "plot1/2.png").rename(tmp_path / "plot2/2.png")
    assert list(measure_severity(labels=labels).unreadable) == ["plot1/2.png"]


def test_each_lesion_class_gets_its_own_columns(tmp_path):
    shapes = [LEAF, ("rust", rectangle(0, 0, 10, 10)), ("miner", rectangle(50, 0, 30, 10)), ("stem", SPOT[1])]
    labels = write_labels(tmp_path, {"a.png": shapes}, ("leaf", "rust", "miner", "stem"))
    [row] = measure_severity(labels=labels, lesion_classes=["rust", "miner"]).photos
    assert (row["severity_pct"], row["severity_pct (rust)"], row["lesion_area_px (miner)"]) == (4, 1, 300)


def test_a_scan_gives_square_millimetres(tmp_path):
    result = measure_severity(labels=write_labels(tmp_path, {"a.png": [LEAF, SPOT]}), dpi=254)
    assert (result.photos[0]["leaf_area_mm2"], result.lesions[0]["area_mm2"], result.lesions[0]["length_mm"]) == (
        100,
        2,
        2,
    )


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda content: content["annotations"][1].update(segmentation=[]), "only a box"),
        (lambda content: content["images"][0].update(width=100, height=200), "drawn at 100 x 200"),
        (lambda content: content["annotations"][1].update(category_id=9), "class that the file lacks"),
        (lambda content: content["annotations"][1].update(segmentation={"size": [100, 200], "counts": [5]}), "add up"),
        (lambda content: content["images"][0].update(file_name="b.png"), "--photos"),
        (lambda content: content.pop("images"), "not a COCO file"),
    ],
)
def test_faulty_labels_are_refused_with_their_cause(tmp_path, edit, cause):
    with pytest.raises(InputError, match=cause):
        measured(write_labels(tmp_path, {"a.png": [LEAF, SPOT]}, edit=edit))


def test_a_path_in_a_label_file_cannot_lead_out_of_the_output_folder(tmp_path):
    labels = write_labels(
        tmp_path / "in", {"a.png": [LEAF]}, edit=lambda c: c["images"][0].update(file_name="../../a.png")
    )
    measure_severity(labels=labels, out=tmp_path / "deep/out")
    assert list(tmp_path.rglob("*.jpg")) == [tmp_path / "deep/out/overlays/a.png.jpg"]


junk = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5), st.lists, max_leaves=8
)


@given(st.sampled_from(["segmentation", "bbox", "image_id", "category_id"]), junk)
def test_a_damaged_label_gives_a_message_or_a_sane_severity(tmp_path_factory, key, value):
    folder = tmp_path_factory.mktemp("damaged")
    labels = write_labels(folder, {"a.png": [LEAF, SPOT]}, edit=lambda c: c["annotations"][1].update({key: value}))
    try:
        assert 0 <= measured(labels)[3] <= 100
    except InputError as error:
        assert "labels.json" in str(error) or "a.png" in str(error)


def test_the_example_set_is_what_its_generator_draws(tmp_path):
    from datasets.drawing.example import draw_example_set

    draw_example_set(tmp_path)
    fresh, kept = (measure_severity(labels=folder / "labels.json").photos for folder in (tmp_path, EXAMPLE))
    assert [row["severity_pct"] for row in fresh] == pytest.approx([row["severity_pct"] for row in kept], abs=0.02)
    assert {row["photo"]: row["severity_pct"] for row in kept}["photos/plot-2/late-blight.jpg"] == pytest.approx(
        45, abs=0.2
    )


@pytest.mark.parametrize(
    "content",
    [
        b"photo,severity_pct\na.png,12.5\n",
        b"\xef\xbb\xbfPhoto;Severity_PCT;note\r\nA.PNG;12,5 %;\r\n;;\r\n",
        b"Trial 4\n\nseverity pct\tphoto\n12.5\ta\nNA\tb.png\n",
        b'photo;severity_pct;note\na.png;12,5;"rust; mildew,"\n',
        "photo,severity_pct\na.png,12.5\n".encode("utf-16"),
    ],
)
def test_ratings_as_spreadsheets_save_them(tmp_path, content):
    write_labels(tmp_path, {"a.png": []})
    (tmp_path / "ratings.csv").write_bytes(content)
    [case] = read_cases(tmp_path / "ratings.csv")
    assert (case.photo.source, case.severity_pct) == (tmp_path / "a.png", 12.5)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a.png,120", "Line 2"),
        ("a.png,12,5", "decimal comma"),
        ("a.png,high", "high"),
        ('a.png,"1\nb.png,2', "never closed"),
    ],
)
def test_faulty_ratings_name_their_cause(tmp_path, row, cause):
    (tmp_path / "ratings.csv").write_text(f"photo,severity_pct\n{row}\n")
    with pytest.raises(InputError, match=cause):
        read_cases(tmp_path / "ratings.csv")


@pytest.mark.parametrize(
    ("encoding", "name"),
    [("cp1252", "feuille été"), ("cp1251", "лист пшеницы"), ("gbk", "小麦叶片")],
)
def test_ratings_in_the_systems_own_encoding(tmp_path, encoding, name):
    write_labels(tmp_path, {f"{name} {number}.png": [] for number in range(3)})
    rows = "".join(f"{name} {number}.png;{number},5\r\n" for number in range(3))
    (tmp_path / "ratings.csv").write_bytes(f"sep=;\r\nPhoto;Severity (%)\r\n{rows}".encode(encoding))
    cases = read_cases(tmp_path / "ratings.csv")
    assert [(case.photo.exists, case.severity_pct) for case in cases] == [(True, 0.5), (True, 1.5), (True, 2.5)]


def test_workbook_cells_formatted_as_percentages_are_not_read_as_fractions(tmp_path):
    write_labels(tmp_path, {"a.png": [], "b.png": []})
    workbook = openpyxl.Workbook()
    for row in (["Trial 4"], ["photo", "severity_pct"], ["a.png", 0.125], ["b.png", 0.5]):
        workbook.active.append(row)
    workbook.active["B3"].number_format = "0.0%"
    workbook.save(tmp_path / "ratings.xlsx")
    assert [case.severity_pct for case in read_cases(tmp_path / "ratings.xlsx")] == [12.5, 0.5]


@needs_shared
def test_real_masks_have_the_area_that_pycocotools_counts():
    from pycocotools import mask as coco_mask

    path = SHARED / "data/field/val.json"
    expected = [int(coco_mask.area(entry["segmentation"])) for entry in json.loads(path.read_text())["annotations"]]
    assert [region.area_px for entry in read_labels(path).photos for region in entry.regions().items] == expected
