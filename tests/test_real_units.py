"""The marker card, from the printed PDF to square millimetres; and several leaves in one photo."""

import cv2
import numpy as np
import pypdfium2
import pytest
from PIL import Image

import lesionkit
from lesionkit.data.labels.formats import read_labels
from lesionkit.regions import Box, Region, Size, union
from lesionkit.segment.touching import separated
from tests.support import EXAMPLE, LEAF, SHARED, block, needs_shared, rectangle, write_files, write_labels

PX_PER_MM = 10  # of the table top, which is 260 x 180 mm
PHOTO = Size(2400, 1800)
PLOTS = "Parcelle é-7", "試験区2"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = write_files(
        tmp_path_factory.mktemp("cards"), {"layout.csv": f"plot,treatment\n{PLOTS[0]},A\n{PLOTS[1]},B"}
    )
    [page] = pypdfium2.PdfDocument(lesionkit.print_cards(folder / "out", layout=folder / "layout.csv"))
    assert np.multiply(page.get_size(), 25.4 / 72) == pytest.approx((210, 297), abs=0.01)
    return page.render(PX_PER_MM * 25.4 / 72).to_pil().convert("RGB")


def table_top(page, number=0, colour=(150, 150, 160)):
    top = Image.new("RGB", (2600, 1800), colour)
    top.paste(page.crop((150 + 900 * number, 200, 1050 + 900 * number, 800)), (100, 600))
    return top


def photographed(top, tilt_deg, turn_deg):
    """From 330 mm, with some blur and noise. Gives the photo, and the homography from millimetres to it."""
    tilt, turn = np.radians([tilt_deg, turn_deg])
    rotation, _ = cv2.Rodrigues(tilt * np.array([np.cos(turn), np.sin(turn), 0]))
    pose = np.column_stack([rotation[:, :2], (0, 0, 330)]) @ [[1, 0, -130], [0, 1, -90], [0, 0, 1]]
    from_mm = np.array([[2300, 0, PHOTO.width / 2], [0, 2300, PHOTO.height / 2], [0, 0, 1]]) @ pose
    pixels = cv2.warpPerspective(np.asarray(top), from_mm @ np.diag([1 / PX_PER_MM] * 2 + [1]), PHOTO, borderMode=1)
    noise = np.random.default_rng(0).integers(-5, 6, (*PHOTO[::-1], 1), np.int16)
    return Image.fromarray((0.85 * cv2.GaussianBlur(pixels, (0, 0), 1) + 15 + noise).astype(np.uint8)), from_mm


def labelled(folder, photo, from_mm):
    """A leaf of 100 x 60 mm beside the card, with a lesion of 20 x 10 mm at its far end."""

    def seen(*box_mm):
        corners = np.reshape(rectangle(*box_mm), (1, 4, 2)).astype(float)
        return [cv2.perspectiveTransform(corners, from_mm).ravel().tolist()]

    shapes = {"a.jpg": [("leaf", seen(120, 60, 100, 60)), ("lesion", seen(195, 65, 20, 10))]}
    labels = write_labels(folder, shapes, edit=lambda content: content["images"][0].update(PHOTO._asdict()))
    photo.save(folder / "a.jpg", quality=85, dpi=(300, 300))
    return labels


@pytest.mark.parametrize(("tilt_deg", "turn_deg"), [(0, 0), (15, 30), (30, 0), (30, 90), (30, 225), (30, 270)])
def test_areas_are_within_2_percent_on_a_tilted_card(page, tmp_path, tilt_deg, turn_deg):
    result = lesionkit.measure_severity(labels=labelled(tmp_path, *photographed(table_top(page), tilt_deg, turn_deg)))
    [leaf], [lesion] = result.leaves, result.lesions
    assert (leaf["leaf_area_mm2"], leaf["lesion_area_mm2"]) == pytest.approx((6000, 200), rel=0.02)
    assert [lesion[f"{key}_mm"] for key in ("length", "breadth", "perimeter")] == pytest.approx([20, 10, 60], rel=0.04)


def with_leaf_at(top, x_px):
    """Lays an example leaf on the table top, and gives its area in mm2."""
    [entry] = [own for own in read_labels(EXAMPLE / "labels.json").photos if own.photo.name.endswith("/few-spots.jpg")]
    on_leaf = union((regions := entry.regions()).items, regions.frame)
    cut_out = Image.fromarray(np.dstack([entry.photo.read(), 255 * on_leaf.view(np.uint8)])).resize((1600, 1200))
    top.paste(cut_out, (x_px, 300), cut_out)
    return 4 * on_leaf.sum() / PX_PER_MM**2


def test_a_leaf_that_lies_over_the_card_keeps_its_area(page):
    tops = {"on card": table_top(page), "alone": Image.new("RGB", (2600, 1800), (150, 150, 160))}
    for top in tops.values():
        with_leaf_at(top, 150)
    rows = lesionkit.measure_severity(
        {name: np.asarray(photographed(top, 0, 0)[0]) for name, top in tops.items()}
    ).photos
    assert "card_unusable" in rows[0]["flags"]
    assert rows[0]["leaf_area_px"] == pytest.approx(rows[1]["leaf_area_px"], rel=0.03)


def test_the_qr_code_ties_a_photo_to_its_plot_and_the_card_is_no_leaf(page, tmp_path):
    leaf_mm2 = with_leaf_at(top := table_top(page, number=1), 950)
    photographed(top, 20, 60)[0].save(tmp_path / "a.jpg")
    photographed(table_top(page, colour=(110, 80, 50)), 20, 60)[0].save(tmp_path / "b.jpg")
    write_files(tmp_path, {"layout.csv": f"plot,treatment\n{PLOTS[0]},A\n{PLOTS[1]},B"})
    with_leaf, alone = lesionkit.measure_severity(tmp_path, layout=tmp_path / "layout.csv").photos
    assert [(row["plot"], row["leaf_count"]) for row in (with_leaf, alone)] == [(PLOTS[1], 1), (PLOTS[0], 0)]
    assert with_leaf["leaf_area_mm2"] == pytest.approx(leaf_mm2, rel=0.03)


def test_a_half_covered_card_gives_a_flag_and_no_scale(page, tmp_path):
    top = table_top(page)
    top.paste((40, 110, 40), (750, 550, 1100, 1250))
    [row] = lesionkit.measure_severity(labels=labelled(tmp_path, *photographed(top, 10, 0))).photos
    assert (row["flags"], "leaf_area_mm2" in row) == ("card_unusable", False)


def test_a_stated_scale_is_used_and_checked_against_the_card(page, tmp_path):
    [row] = lesionkit.measure_severity(
        labels=labelled(tmp_path, *photographed(table_top(page), 0, 0)), px_per_mm=10
    ).photos
    assert (row["flags"], row["leaf_area_mm2"]) == ("scale_conflict", pytest.approx(row["leaf_area_px"] / 100))


def test_a_files_dpi_tag_is_no_scale(tmp_path):
    labels = write_labels(tmp_path, {"a.jpg": [LEAF]})
    Image.open(tmp_path / "a.jpg").save(tmp_path / "a.jpg", dpi=(300, 300))
    assert not [column for column in lesionkit.measure_severity(labels=labels).photos[0] if "mm" in column]


@needs_shared
def test_plimans_objects_have_their_documented_areas(tmp_path):
    photo = Image.open(SHARED / "formats/pliman/objects_300dpi.jpg").convert("RGB")
    pixels = np.asarray(photo).astype(int)
    mask = cv2.medianBlur((np.abs(pixels - pixels[0, 0]).max(axis=2) > 100).view(np.uint8), 5)
    write_files(tmp_path, {"images/a.png": photo, "masks/a.png": Image.fromarray(mask)})
    areas = sorted(row["area_mm2"] for row in lesionkit.measure_severity(labels=tmp_path, dpi=300).lesions)
    assert areas == pytest.approx([707, 800, 2500, 10_000], rel=0.01)


def ovals(*centres):
    canvas = np.zeros((700, 900), np.uint8)
    for centre in centres:
        cv2.ellipse(canvas, centre, (90, 180), 0, 0, 360, 1, -1)
    return Region.from_mask("leaf", canvas.view(bool))


@pytest.mark.parametrize(
    ("leaf", "count", "is_flagged"),
    [
        (ovals((200, 300)), 1, False),
        (ovals((200, 200), (200, 550)), 2, False),
        (ovals((200, 300), (378, 300), (556, 300)), 3, False),
        (ovals((200, 200), (230, 480)), 1, True),
        (block("leaf", 0, 0, 900, 12), 1, False),
    ],
)
def test_touching_leaves_are_split_where_that_is_clear_and_flagged_where_not(leaf, count, is_flagged):
    parts, may_touch = separated([leaf])
    assert (len(parts), may_touch) == (count, is_flagged)
    assert [part.area_px for part in parts] == pytest.approx([leaf.area_px / count] * count, rel=0.03)
    assert sum(part.area_px for part in parts) == leaf.area_px


def test_two_touching_leaves_get_a_row_each_in_reading_order():
    photos = {own.photo.name.rpartition("/")[2]: own for own in read_labels(EXAMPLE / "labels.json").photos}
    canvas, x = np.full((600, 1500, 3), 225, np.uint8), 50
    for name in ("healthy.jpg", "many-spots.jpg"):
        [leaf] = photos[name].regions().of(["leaf"])
        window = Box(x, 100, *leaf.box.size)
        while (canvas[window.slices][leaf.mask] != 225).any(axis=1).sum() < 300 and x > 50:
            window = window._replace(x=window.x - 4)
            x = window.x
        canvas[window.slices][leaf.mask] = photos[name].photo.read()[leaf.box.slices][leaf.mask]
        x = window.right
    healthy, spotted = lesionkit.measure_severity(canvas).leaves
    assert healthy["severity_pct"] < 0.5 < 3 < spotted["severity_pct"]
