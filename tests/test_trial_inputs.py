"""Tying photos and ratings to plots and days."""

import datetime
import json
import re
import shlex
import subprocess
import sys

import openpyxl
import pytest
from PIL import ExifTags, Image

from lesionkit import InputError, analyse_trial, measure_severity
from lesionkit.data.clues import Clues
from lesionkit.trial.days import days_in_cells
from lesionkit.trial.layout import read_layout
from lesionkit.trial.matching import match_photos
from tests.support import LEAF, ROOT, read_csv, rectangle, run, write_files, write_labels

LAYOUT = "plot,treatment,block\n101,A,1\n102,B,1\nP1,A,2\nP1_2,B,2\n13RPN00002,A,3\n3,B,3\n"
STAMP = "2025-08-04 10_15_30.123-05_00.jpg"


@pytest.fixture
def layout(tmp_path):
    return write_files(tmp_path, {"layout.csv": LAYOUT}) / "layout.csv"


@pytest.mark.parametrize(
    ("clues", "plot", "day"),
    [
        (Clues("2026-06-01/101/IMG_0102.JPG", taken="2026-06-02"), "101", "2026-06-01"),
        (Clues("Plot-0101/23 June 2026/3.jpg"), "101", "2026-06-23"),
        (Clues("2026/06/01/plot 3/a.jpg"), "3", "2026-06-01"),
        (Clues("102_leaf3.jpg", folder="visit 23.06.2026"), "102", "2026-06-23"),
        (Clues("20260601_p01_a.jpg"), "P1", "2026-06-01"),
        (Clues("3.jpg"), "3", None),
        (Clues("Exp1_Maize_2026/A_101_1.jpg", taken="2026-06-02"), "101", "2026-06-02"),
        (Clues(f"13RPN00002_leaf_{STAMP}"), "13RPN00002", "2025-08-04"),
        (Clues(f"P1_2_leaf_rust_{STAMP}", field_book_plot="P1_2"), "P1_2", "2025-08-04"),
        (Clues("a.jpg", qr_codes="102\nhttps://example.org/p/7", taken="2026-06-02"), "102", "2026-06-02"),
    ],
)
def test_a_photo_finds_its_plot_and_day(layout, clues, plot, day):
    [match] = match_photos([clues], read_layout(layout), None)
    assert (match.plot.name, match.day and match.day.text) == (plot, day)


@pytest.mark.parametrize(
    ("clues", "problem"),
    [
        (Clues("IMG_0101.jpg"), "nothing ties"),
        (Clues("1010/a.jpg"), "nothing ties"),
        (Clues("DCIM/101_TEST/a.jpg"), "nothing ties"),
        (Clues("101APPLE/101-104/a.jpg"), "nothing ties"),
        (Clues("3 weeks/P10.jpg"), "nothing ties"),
        (Clues("plot 99/3.jpg"), "nothing ties"),
        (Clues("101/102_a.jpg"), "conflict: its folder says 101, but its file name says 102"),
        (Clues("101/a.jpg", qr_codes="102"), "but its QR code says 102"),
        (Clues(f"P1_leaf_{STAMP}", field_book_plot="P7"), "note says P7, which the layout lacks"),
    ],
)
def test_a_photo_with_no_sign_or_with_two_is_not_guessed(layout, clues, problem):
    match, _ = match_photos([clues, Clues("102/a.jpg")], read_layout(layout), None)
    assert match.plot is None
    assert problem in match.problem


@pytest.mark.parametrize(
    "cells",
    [
        ["2026-04-03"],
        ["2026/4/3 00:00:00"],
        ["03.04.2026"],
        ["3/4/26", "23/4/26"],
        ["04/03/2026", "04/23/2026"],
        ["3-Apr-26"],
        ["April 3rd, 2026"],
        ["3 de abril de 2026"],
        ["2026年4月3日"],
        ["20260403"],
    ],
)
def test_dates_as_people_write_them(cells):
    assert days_in_cells(cells, None, "t")[cells[0]].text == "2026-04-03"


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["03/04/2026", "10/04/2026"], "'03/04/2026' is ambiguous"),
        (["13/04/2026", "04/14/2026"], "day first in some"),
        (["2026-02-30"], "no date"),
        (["26-06-01", "26-06-11"], "year first"),
        (["15.06", "05.07"], "no year"),
        (["2026-04-03", "14"], "'14' is no date"),
    ],
)
def test_an_unclear_date_is_refused_with_its_cause(cells, cause):
    with pytest.raises(InputError, match=cause):
        days_in_cells(cells, None, "t")


def test_numbered_plots_are_not_taken_from_ids_times_or_blocks(layout):
    layout.write_text("plot_id,plot,treatment,rep,block\n13RPN02,2,A,1,1\n13RPN10,10,B,2,1\n13RPN13,13,B,2,2")
    plan = read_layout(layout)
    names = {
        f"13RPN02_leaf_{STAMP}": "2",
        "2026-06-01 10.15.30.jpg": None,
        "20260601_0010.jpg": None,
        "13dat.jpg": None,
    }
    matches = match_photos(list(map(Clues, names)), plan, None)
    assert [match.plot and match.plot.name for match in matches] == [*names.values()]
    assert [plot.block for plot in plan.plots.values()] == ["1/1", "2/1", "2/2"]


def test_a_workbook_and_a_french_csv_give_the_clean_tables_result(tmp_path, layout):
    rows = [(101, 3, 1.5), (101, 10, 12.5), (102, 3, 1), (102, 10, 2)]
    clean = "plot,date,severity_pct\n" + "".join(f"{p},2026-04-{d:02},{s}\n" for p, d, s in rows)
    french = "Essai\n\nPLOT ID;Date;Severity (%)\n" + "".join(f"0{p};{d}/4/2026;{s} %\n;;\n" for p, d, s in rows)
    write_files(tmp_path, {"clean.csv": clean, "french.csv": french.replace(".", ",")})
    workbook = openpyxl.Workbook()
    for row in [("plot", "date", "severity_pct"), *((p, datetime.date(2026, 4, d), s) for p, d, s in rows)]:
        workbook.active.append(row)
    workbook.save(tmp_path / "book.xlsx")
    names = "clean.csv", "french.csv", "book.xlsx"
    first, *others = (analyse_trial(tmp_path / name, layout=layout, date_order="dmy") for name in names)
    assert first.treatments[0]["audpc"] == 49
    assert others == [first, first]


@pytest.mark.parametrize(
    ("more", "options", "cause"),
    [
        ("101,B,1", {}, "'101' again"),
        ("7,,1", {}, "Line 8"),
        ("7,A,", {}, "has no block"),
        ("", {"control": "C"}, "Choose from: A, B"),
    ],
)
def test_a_faulty_layout_is_refused_before_any_photo_is_measured(photos, layout, tmp_path, more, options, cause):
    layout.write_text(LAYOUT + more)
    with pytest.raises(InputError, match=cause):
        measure_severity(photos, tmp_path / "out", layout=layout, **options)
    assert not (tmp_path / "out").exists()


def visit(folder, taken, widths):
    """Photos that only their EXIF data tie to plots. Each has one leaf, with `width` percent of lesion."""
    shapes = {
        f"IMG_{n}.jpg": [LEAF, ("lesion", rectangle(0, 0, width, 100))] for n, width in enumerate(widths.values())
    }
    labels = write_labels(folder, shapes | {"stray.jpg": [LEAF], "soil.jpg": []})
    for number, (name, plot) in enumerate(zip(shapes, widths, strict=True)):
        exif, note = Image.Exif(), json.dumps({"observation_unit": {"observation_unit_db_id": plot}})
        exif.get_ifd(ExifTags.IFD.Exif).update({0x9003: f"{taken} 09:00:00", 0x9286: b"ASCII\0\0\0" + note.encode()})
        exif.get_ifd(ExifTags.IFD.GPSInfo).update({1: "S", 2: (20.0, 30.0, number), 3: "W", 4: (42.0, 0.0, 0.0)})
        Image.open(folder / name).save(folder / name, exif=exif)
    return labels


def test_several_visits_results_give_a_trial_without_the_photos(tmp_path, layout):
    for name, taken, widths in (("a", "2026:06:01", (2, 1)), ("b", "2026:06:11", (20, 5))):
        labels = visit(tmp_path / name, taken, dict(zip(("101", "102"), widths, strict=True)))
        run("severity", "--labels", labels, "-o", tmp_path / f"from-{name}")
        for photo in labels.parent.glob("*.jpg"):
            photo.unlink()
    assert read_csv(tmp_path / "from-a/clues.csv")[0]["latitude"] == "-20.5"
    assert (
        run(
            "trial",
            tmp_path / "from-a",
            tmp_path / "from-b",
            "--layout",
            layout,
            "--control",
            "A",
            "-o",
            tmp_path / "out",
        )
        == 0
    )
    rows = read_csv(tmp_path / "out/treatments.csv")
    assert [(float(row["audpc"]), row["efficacy_pct"]) for row in rows] == [(110, "0.0000"), (30, "72.7273")]
    reasons = {row["item"]: row["reason"] for row in read_csv(tmp_path / "out/left_out.csv")}
    assert [reasons[item].split()[:3] for item in ("stray.jpg", "soil.jpg", "Plot P1")] == [
        ["nothing", "ties", "it"],
        ["no", "leaf", "was"],
        ["the", "plot", "is"],
    ]
    page = (tmp_path / "out/report.html").read_text()
    assert "by GPS position" in page
    assert "data:image/jpeg" in page


def test_results_of_the_first_release_open_and_undated_visits_are_not_pooled(tmp_path, layout):
    first = {
        "run.json": '{"format": 1, "command": "severity", "model": null, "scale": "bracol", "healthy_pct": 0.1}',
        "photos.csv": "photo,status,severity_pct,flags,problem\n101/a.jpg,ok,7.0000,,\n",
        "leaves.csv": "photo,leaf,lesion_count,severity_pct\n101/a.jpg,1,3,7.0000\n",
    }
    folders = [write_files(tmp_path / name, first) for name in ("2026-06-01", "early", "late")]
    [row] = analyse_trial(folders[0], tmp_path / "out", layout=layout).plots
    assert (row["date"], row["severity_pct"], row["stage"], row["lesion_count"]) == ("2026-06-01", 7, "low", 3)
    with pytest.raises(InputError, match="several folders or tables that have no date"):
        analyse_trial(folders[1:], layout=layout)


def test_a_plots_undated_folders_may_be_visits_and_are_not_pooled(tmp_path, layout):
    names = "101/a.png", "101/b.png", "early/102/a.png", "late/102/a.png"
    trial = measure_severity(labels=write_labels(tmp_path / "in", {n: [LEAF] for n in names}), layout=layout).trial
    assert [(row["plot"], row["leaf_count"]) for row in trial.plots] == [("101", 2)]
    assert [row["item"] for row in trial.left_out[:2]] == ["early/102/a.png", "late/102/a.png"]


def test_photos_that_fit_no_plot_are_still_measured(photos, layout, tmp_path):
    assert run("severity", photos, "--layout", layout, "-o", tmp_path / "out") == 0
    assert [row["plot"] for row in read_csv(tmp_path / "out/photos.csv")] == ["", ""]
    assert "there is no answer" in (tmp_path / "out/report.html").read_text()


def test_the_manuals_walk_through_runs_and_finds_the_drawn_effects(tmp_path, monkeypatch):
    page = (ROOT / "docs/analyse-a-trial.md").read_text()
    draw, *commands = map(shlex.split, re.search(r"```sh\n(.*?)\n```", page, re.DOTALL)[1].splitlines())
    subprocess.run([sys.executable, *draw[1:-1], tmp_path / draw[-1]], cwd=ROOT, check=True)
    monkeypatch.chdir(tmp_path)
    assert [run(*command[1:]) for command in commands] == [0, 0]
    rows = read_csv(tmp_path / "report/treatments.csv")
    efficacies = {row["treatment"]: float(row["efficacy_pct"]) for row in rows}
    assert efficacies == pytest.approx({"Untreated": 0, "Copper": 40, "Triazole": 70, "Mixture": 85}, abs=8)
    assert len(read_csv(tmp_path / "report/plots.csv")) == 48
    assert read_csv(tmp_path / "trial/plots.csv") == read_csv(tmp_path / "report/plots.csv")
    sheets = openpyxl.load_workbook(tmp_path / "report/report.xlsx").sheetnames
    assert {"treatments", "plots", "anova", "photos", "leaves", "lesions"} <= set(sheets)
