"""Review through its server: edits, what they do to the tables, and what they survive."""

import shutil
import sqlite3
import time
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from PIL import Image

import lesionkit
from lesionkit.data.cases import RatedCase, read_cases
from lesionkit.data.results.edits import Stroke
from lesionkit.data.results.outlines import packed_regions, unpacked_regions
from lesionkit.models.card import SHIPPED_FOLDER, read_card
from lesionkit.regions import Regions, Size, union
from lesionkit.review import painting
from lesionkit.training.config import Config, Source
from lesionkit.training.data.corpus import gather
from tests.reviewing import measure_trial, row_of, serving
from tests.spotted import RED
from tests.support import EXAMPLE, LEAF, SPOT, block, read_csv, run, write_labels

A, B, C = "p1/a.png", "p2/b.png", "p3/c.png"
SPOTS = "many-spots.jpg"

strokes = st.tuples(
    st.sampled_from(["paint", "erase"]),
    st.sampled_from(["rust", "mould"]),
    *[st.integers(-5, 40)] * 2,
    *[st.integers(1, 20)] * 2,
)


@given(st.lists(strokes, max_size=8))
def test_strokes_give_the_pixels_that_painting_an_array_would(steps):
    size = Size(48, 32)
    regions, expected = Regions(size, ("leaf",), (block("leaf", 0, 0, *size),)), np.full(size[::-1], "", "U5")
    for tool, name, x, y, width, height in steps:
        corners = [(x, y), (x + width, y), (x + width, y + height), (x, y + height)]
        regions = unpacked_regions(packed_regions(painting.after(regions, Stroke(tool, name, corners), size)))
        expected[max(0, y) : max(0, y + height), max(0, x) : max(0, x + width)] = name if tool == "paint" else ""
    for name in ("rust", "mould"):
        assert (union(regions.of([name]), regions.frame) == (expected == name)).all()
        assert sum(own.area_px for own in regions.of([name])) == (expected == name).sum()


def test_each_tool_changes_the_tables_and_undo_walks_back(tmp_path):
    out = measure_trial(tmp_path, "--px-per-mm", 2)
    original = (out / "photos.csv").read_bytes()
    with serving(out) as server:
        steps = [
            (("paint", "lesion", 90, 50, 20, 10), 10_000, 300, 2),  # half of it is off the leaf
            (("paint", "leaf", 90, 0, 20, 100), 11_000, 400, 2),
            (("erase", "lesion", 18, 0, 2, 30), 11_000, 380, 3),
            (("reclass", "=rust", 12, 12), 11_000, 380, 3),
            (("remove", "lesion", 95, 55), 11_000, 180, 2),
            (("erase", "leaf", 0, 0, 108, 15), 9380, 90, 2),
        ]
        for stroke, *expected in steps:
            server.draw(A, *stroke)
            row = row_of(out, A)
            assert [int(row[column]) for column in ("leaf_area_px", "lesion_area_px", "lesion_count")] == expected
        assert (row["review"], row["model_severity_pct"], row["lesion_area_mm2"]) == ("corrected", "2.0000", "22.5")
        assert {own["class"] for own in read_csv(out / "lesions.csv") if own["photo"] == A} == {"lesion", "'=rust"}
        server.act(A, "reset")
        areas_px = [server.act(A, "undo")["row"]["lesion_area_px"] for _ in range(7)]
        assert areas_px == [90, 180, 380, 380, 400, 300, 200]
        assert not server.state(A)["can_undo"]
    assert (out / "photos.csv").read_bytes() == original
    assert not list(out.glob("*edited*"))


def test_the_trial_uses_corrections_and_shows_the_models_values(tmp_path):
    out = measure_trial(tmp_path, "--layout", tmp_path / "layout.csv")
    layout = (tmp_path / "layout.csv").rename(tmp_path / "moved.csv")
    with serving(out) as server:
        assert server.request("/api/photos")[1]["photos"][0]["plot"] == "p1"
        server.act(A, "rate", severity_pct=12.5)
        assert server.act(B, "exclude", leaf=1, reason="a weed")["row"]["severity_pct"] == 10
        server.act(C, "exclude", reason="<b>trodden")
    assert run("trial", out, "--layout", layout, "-o", tmp_path / "trial") == 0
    for folder in (out, tmp_path / "trial"):
        plots = [
            (row["severity_pct"], row["model_severity_pct"], row["corrected_count"])
            for row in read_csv(folder / "plots.csv")
        ]
        assert plots == [("12.5000", "2.0000", "1"), ("10.0000", "10.0000", "0"), ("50.0000", "50.0000", "0")]
        reasons = [row["reason"] for row in read_csv(folder / "left_out.csv")]
        assert reasons[:2] == ["excluded in review (a weed)", "excluded in review (<b>trodden)"]
    assert (row_of(out, A)["lesion_area_px"], row_of(out, C)["status"]) == ("", "excluded")
    assert [row["leaf"] for row in read_csv(out / "lesions.csv") if row["photo"] in (A, B, C)] == ["2"]
    page = (out / "photos.html").read_text()
    assert all(text in page for text in ("(model: 2.00%)", "&lt;b&gt;trodden", "Excluded in review: 1 photo"))


def test_no_slip_brings_a_leaf_into_the_trial(tmp_path):
    with serving(out := measure_trial(tmp_path)) as server:
        server.act(B, "exclude", leaf=2, reason="a weed")
        server.act(C, "exclude", reason="trodden")
        for photo, tool, points, cause in (
            (A, "paint", [(150, 50)], "speck"),
            (B, "erase", [(120, 30), (170, 30)], "Include it first"),
            (B, "paint", [(90, 30), (130, 30)], "Include it first"),
        ):
            stroke = {"tool": tool, "class_name": "leaf", "points": points, "radius_px": 4}
            assert cause in server.act(photo, "draw", 400, stroke=stroke)["error"]
        server.act(C, "accept")
        assert server.draw(A, "paint", "leaf", 120, 0, 50, 50)["leaf_count"] == 2
    assert [row_of(out, photo)["leaf_count"] for photo in (B, C)] == ["1", ""]


def test_edits_survive_a_kill_a_second_tab_a_new_model_and_new_names(photos, tmp_path, capsys):
    out, timid = tmp_path / "out", shutil.copytree(SHIPPED_FOLDER, tmp_path / "timid")
    replace(read_card(timid), lesion_threshold=0.999).write(timid)
    run("severity", photos, "-o", out)
    before = row_of(out, SPOTS)
    with serving(out) as server:
        stale = server.state(SPOTS)["version"]
        server.act(SPOTS, "accept")
        server.act(SPOTS, "rate", 409, severity_pct=1, seen=stale)
        server.act("healthy.jpg", "rate", severity_pct=3)
        server.process.kill()
    assert row_of(out, SPOTS).items() >= (before | {"flags": ""}).items()

    assert run("severity", tmp_path / "photos", "--model", timid, "-o", out) == 0
    row = row_of(out, SPOTS)
    assert (row["review"], row["severity_pct"]) == ("accepted", before["severity_pct"])
    assert float(row["model_severity_pct"]) < 0.5 * float(before["severity_pct"])

    (photos / SPOTS).rename(photos / "renamed.jpg")
    shutil.copy(EXAMPLE / "photos/plot-1/spots.jpg", photos / "healthy.jpg")
    assert run("severity", photos, "-o", out) == 0
    assert [row["review"] for row in read_csv(out / "photos.csv")] == ["", "accepted"]
    assert "kept but not used" in capsys.readouterr().err
    moved = photos.rename(tmp_path / "moved")
    with serving(out, "--photos", moved) as server:
        server.act("renamed.jpg", "rate", severity_pct=1)
        assert server.act("renamed.jpg", "undo")["row"]["review"] == "accepted"
        assert server.act("healthy.jpg", "accept")["row"]["review"] == "accepted"


def test_tables_that_lack_an_edit_are_not_analysed_and_the_next_review_mends_them(tmp_path, capsys):
    out = measure_trial(tmp_path)
    kept = shutil.copytree(out, tmp_path / "kept")
    with serving(out) as server:
        server.act(A, "rate", severity_pct=7)
    shutil.copy(out / "review.sqlite", kept)
    assert run("trial", kept, "--layout", tmp_path / "layout.csv", "-o", tmp_path / "trial") == 2
    assert "lack the last edits" in capsys.readouterr().err
    with serving(kept):
        pass
    assert row_of(kept, A)["severity_pct"] == "7.0000"
    with closing(sqlite3.connect(kept / "review.sqlite")) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(lesionkit.InputError, match="newer lesionkit"):
        lesionkit.measure_severity(out=kept, labels=tmp_path / "in/labels.json")


def test_the_threshold_moves_severity_one_way_and_keeps_what_was_painted(photos, tmp_path):
    [_, row] = lesionkit.measure_severity(photos, tmp_path / "out").photos
    with serving(tmp_path / "out") as server:
        previews = [server.act(SPOTS, "threshold", threshold=t, is_preview=True)["row"] for t in (0.1, 0.45, 0.9)]
        assert (
            previews[0]["severity_pct"]
            > previews[1]["severity_pct"]
            == row["severity_pct"]
            > previews[2]["severity_pct"]
        )
        assert "review" not in server.state(SPOTS)["row"]
        server.draw(SPOTS, "paint", "leaf", 0, 0, 30, 30)
        server.draw(SPOTS, "paint", "lesion", 0, 0, 10, 10)
        assert (
            server.act(SPOTS, "threshold", threshold=0.9)["row"]["lesion_area_px"]
            == previews[2]["lesion_area_px"] + 100
        )


def test_reviewed_photos_are_labels_and_ratings(tmp_path):
    out = measure_trial(tmp_path)
    with serving(out) as server:
        assert server.request("/api/export", {})[0] == 400
        server.draw(A, "paint", "rust", 90, 50, 20, 10)
        server.act(B, "exclude", leaf=1, reason="a weed")
        server.act(C, "rate", severity_pct=30)
        assert server.request("/api/export", {})[1]["photo_count"] == 1
    [row] = lesionkit.measure_severity(labels=out / "reviewed-coco/annotations.json", lesion_classes=["all"]).photos
    assert (row["photo"], row["lesion_area_px (rust)"], row["severity_pct"]) == (A, 100, 3)
    masked, rated = read_cases(out)
    assert (masked.roles.lesion, rated) == (("lesion", "rust"), RatedCase(rated.photo, 30))


def test_teaching_measures_the_rest_again(photos, tmp_path, capsys):
    shutil.copy(EXAMPLE / "photos/plot-2/bare-soil.jpg", photos)
    *_, before = lesionkit.measure_severity(photos, out := tmp_path / "out").photos
    with serving(out) as server:
        server.act("many-spots.jpg", "rate", severity_pct=40)
        server.act("bare-soil.jpg", "rate", severity_pct=7)
    assert run("train", out, "--from", "default", "--steps", 30, "-o", tmp_path / "model") == 0
    assert "a rating but no leaf found: bare-soil.jpg" in capsys.readouterr().err
    _, healthy, after = lesionkit.measure_severity(photos, model=tmp_path / "model").photos
    assert abs(after["severity_pct"] - 40) < abs(before["severity_pct"] - 40)
    rows = read_csv(out / "photos.csv")
    assert [float(row["severity_pct"]) for row in rows] == [7, healthy["severity_pct"], 40]
    assert float(rows[2]["model_severity_pct"]) == after["severity_pct"]


def test_a_model_that_did_not_help_replaces_no_result(photos, tmp_path, capsys):
    lesionkit.measure_severity(photos, out := tmp_path / "out")
    with serving(out) as server:
        server.act("healthy.jpg", "rate", severity_pct=30)
    [row] = lesionkit.measure_severity(shutil.copy(EXAMPLE / "photos/plot-1/spots.jpg", tmp_path)).photos
    (val := tmp_path / "val.csv").write_text(f"photo,severity_pct\nspots.jpg,{row['severity_pct']}")
    before = (out / "photos.csv").read_bytes()
    assert run("train", out, "--from", "default", "--val", val, "--steps", 5, "-o", tmp_path / "model") == 0
    assert "left as they were" in capsys.readouterr().out and (out / "photos.csv").read_bytes() == before


def test_accepted_outlines_teach_but_never_score(tmp_path):
    labels = write_labels(tmp_path / "in", {f"{number}.png": [LEAF, SPOT] for number in range(30)})
    lesionkit.measure_severity(out=(out := tmp_path / "out"), labels=labels)
    with serving(out) as server:
        for number in range(30):
            server.act(f"{number}.png", *["accept"] if number % 2 else ["rate"], severity_pct=number)
    corpus = gather(Config(data=(Source(str(out)),)), set())
    assert len(corpus.train) == 27 and [type(case) for own in corpus.val.values() for case in own] == [RatedCase] * 3


def test_teaching_leaves_peoples_masks_in_their_place(tmp_path):
    out = measure_trial(tmp_path)
    with serving(out) as server:
        server.act(A, "accept")
    assert run("train", out, "--from", "default", "--steps", 1, "-o", tmp_path / "model") == 0
    assert float(row_of(out, C)["severity_pct"]) == 40


def test_the_teach_button_says_why_it_cannot_learn(tmp_path):
    with serving(measure_trial(tmp_path)) as server:
        status = server.request("/api/teach", {})[1]["teaching"]
        while status["state"] == "running":
            time.sleep(0.2)
            status = server.request("/api/status")[1]["teaching"]
    assert status["state"] == "failed" and "is accepted, corrected or rated yet" in status["lines"][0]


def test_only_the_page_itself_is_served_and_only_the_runs_photos(tmp_path):
    out = measure_trial(tmp_path)
    Image.new("RGB", (9, 9)).save(tmp_path / "in/private.png")
    with serving(out) as server:
        accept = f"/api/photo?photo={A}", {"action": "accept", "seen": server.state(A)["version"]}
        assert server.address.startswith("http://127.0.0.1:")
        for headers in (
            {"Host": "example.test"},
            {"Host": server.host.replace("127.0.0.1", "example.test")},
            {"Origin": "http://example.test"},
            {"Origin": "null"},
            {"Origin": "http://127.0.0.1:1"},
            {"Sec_Fetch_Site": "cross-site"},
            {"Sec_Fetch_Site": "same-site"},
        ):
            assert [server.request(*own, **headers)[0] for own in (accept, [f"/api/picture?photo={A}"])] == [403, 403]
        assert server.request(*accept, Content_Type="text/plain")[0] == 403
        assert not (out / "review.sqlite").exists()
        for path in (
            "/api/picture?photo=private.png",
            "/api/picture?photo=../in/p1/a.png",
            "/static/../server.py",
            "/clues.csv",
        ):
            assert server.request(path)[0] == 404
        assert [server.request(path)[0] for path in (f"/api/picture?photo={A}", "/report.html")] == [200, 200]
        assert server.request(f"/api/picture?photo={A}&x=190&width=20&height=5&side=9")[0] == 400
        for action, fields in (
            ("rate", {"severity_pct": 101}),
            ("exclude", {"reason": " "}),
            ("threshold", {"threshold": 0.5}),
        ):
            server.act(A, action, 400, **fields)


def test_one_click_outlines_a_lesion(tmp_path):
    pixels = np.array(Image.open(EXAMPLE / "photos/plot-1/healthy.jpg"))
    height, width, _ = pixels.shape
    is_spot = np.hypot(*(np.indices((height, width)) - np.array([height, width])[:, None, None] / 2)) < 30
    pixels[is_spot] = RED
    Image.fromarray(pixels).save(tmp_path / "spot.png")
    lesionkit.measure_severity(tmp_path / "spot.png", tmp_path / "out")
    with serving(tmp_path / "out") as server:
        assert server.draw("spot.png", "remove", "lesion", width / 2, height / 2)["lesion_area_px"] == 0
        click = {"class_name": "lesion", "point": (width / 2, height / 2), "view": (0, 0, width, height)}
        assert server.act("spot.png", "outline", **click)["row"]["lesion_area_px"] == pytest.approx(
            is_spot.sum(), rel=0.1
        )
