import json
import os
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pytest
from PIL import Image
from pycocotools.coco import COCO

import lesionkit
from lesionkit.data.output import output_folder
from tests.support import EXAMPLE, LEAF, ROOT, SPOT, read_csv, run, write_labels


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_severity_writes_the_whole_report_and_changes_no_input(photos, tmp_path):
    before, out = contents(photos), tmp_path / "out"
    assert run("severity", photos, "-o", out) == 0
    assert contents(photos) == before
    assert {path.name for path in out.glob("[!.]*")} == {
        *("report.html", "report.xlsx", "photos.csv", "leaves.csv", "lesions.csv", "clues.csv", "overlays", "run.json")
    }
    healthy, spotted = read_csv(out / "photos.csv")
    assert (healthy["stage"], healthy["lesion_count"], healthy["severity_pct"]) == ("healthy", "0", "0.0000")
    lesions = read_csv(out / "lesions.csv")
    assert len(lesions) == int(spotted["lesion_count"]) > 20
    assert sum(int(row["area_px"]) for row in lesions) == int(spotted["lesion_area_px"])
    workbook = openpyxl.load_workbook(out / "report.xlsx")
    assert [cell.value for cell in workbook["photos"]["G"]] == ["severity_pct", 0, float(spotted["severity_pct"])]
    assert Image.open(out / "overlays/many-spots.jpg.jpg").size == (800, 600)
    assert json.loads((out / "run.json").read_text())["model"] == "default"


@pytest.mark.parametrize("command", ["severity", "detect", "segment"])
def test_an_unreadable_photo_gets_a_row_and_the_rest_are_done(photos, tmp_path, command, capsys):
    (photos / "broken.jpg").write_bytes(b"not a photo")
    (photos / "empty.png").touch()
    assert run(command, photos, "-o", tmp_path / "out") == 1
    rows = read_csv(tmp_path / "out/photos.csv")
    assert [row["status"] for row in rows] == ["unreadable", "unreadable", "ok", "ok"]
    assert (rows[1]["problem"], rows[1]["lesion_count"]) == ("the file is empty", "")
    assert "broken.jpg" in capsys.readouterr().err


def test_segments_masks_and_outlines_agree_with_each_other_and_with_severity(photos, tmp_path):
    out = tmp_path / "out"
    assert run("segment", photos, "-o", out) == 0
    coco = COCO(out / "annotations.json")
    painted = np.zeros((600, 800), np.uint8)
    for annotation in coco.loadAnns(coco.getAnnIds(imgIds=2)):
        mask = coco.annToMask(annotation) > 0
        assert annotation["area"] == mask.sum()
        painted[mask] = annotation["category_id"]
    assert np.array_equal(painted, np.asarray(Image.open(out / "masks/many-spots.jpg.png")))
    again = lesionkit.measure_severity(labels=out / "annotations.json", photo_folder=photos)
    direct = lesionkit.measure_severity(photos)
    assert [row["severity_pct"] for row in again.photos] == [row["severity_pct"] for row in direct.photos]


def test_detect_gives_scored_boxes_and_honours_min_score(photos, tmp_path):
    scores = sorted(row["score"] for row in lesionkit.detect_lesions(photos).lesions)
    cut = scores[len(scores) // 2] - 0.0001
    assert run("detect", photos, "--min-score", cut, "-o", tmp_path / "out") == 0
    annotations = json.loads((tmp_path / "out/annotations.json").read_text())["annotations"]
    assert sorted(entry["score"] for entry in annotations) == [score for score in scores if score >= cut]
    rows = read_csv(tmp_path / "out/lesions.csv")
    assert [entry["bbox"] for entry in annotations] == [
        [int(r[k]) for k in ("x", "y", "width", "height")] for r in rows
    ]


def test_an_array_measures_as_its_file_does(photos):
    path = photos / "many-spots.jpg"
    from_array = lesionkit.measure_severity({path.name: np.asarray(Image.open(path))})
    assert from_array == lesionkit.measure_severity(path)


def test_evaluate_scores_a_model_against_its_own_outlines_as_perfect(photos, tmp_path):
    run("segment", photos, "-o", tmp_path / "own")
    assert run("evaluate", tmp_path / "own/annotations.json", "--photos", photos, "-o", tmp_path / "out") == 0
    [scores] = json.loads((tmp_path / "out/metrics.json").read_text())["models"]
    assert (scores["lesion_iou"], scores["leaf_iou"], scores["severity"]["ccc"]) == pytest.approx((1, 1, 1))
    assert scores["lesion_count"]["mean_absolute_error"] == 0


def test_evaluate_takes_ratings_and_shows_the_low_range_apart(photos, tmp_path):
    healthy, spotted = (row["severity_pct"] for row in lesionkit.measure_severity(photos).photos)
    shutil.copy(EXAMPLE / "photos/plot-2/bare-soil.jpg", photos)
    ratings = f"photo,severity_pct\nhealthy.jpg,{healthy + 1}\nmany-spots.jpg,{spotted + 7}\nbare-soil.jpg,3\n"
    (photos / "ratings.csv").write_text(ratings)
    [entry] = lesionkit.evaluate_model(photos / "ratings.csv").models
    assert (entry.scores.severity.bias, entry.scores.low_severity.bias) == pytest.approx((-4, -1), abs=1e-3)
    assert "no leaf in 1 photo" in entry.cautions[0]


def test_a_folder_with_someone_elses_files_is_refused(photos, tmp_path, capsys):
    out = tmp_path / "out"
    out.mkdir()
    (out / "photos.csv").write_text("mine")
    assert run("severity", photos, "-o", out) == 2
    assert "did not write" in capsys.readouterr().err
    assert contents(out) == {out / "photos.csv": b"mine"}


def test_a_second_run_replaces_only_its_own_files(photos):
    out = photos / "report"
    run("severity", photos, "-o", out)
    (out / "overlays/notes.txt").write_text("mine")
    (photos / "healthy.jpg").unlink()
    assert run("severity", photos, "-o", out) == 0
    assert [row["photo"] for row in read_csv(out / "photos.csv")] == ["many-spots.jpg"]
    assert sorted(path.name for path in (out / "overlays").iterdir()) == ["many-spots.jpg.jpg", "notes.txt"]
    assert run("detect", photos, "-o", out) == 2
    assert run("severity", out / "overlays", "-o", out) == 2


def test_a_result_that_the_user_edited_is_kept(photos, tmp_path):
    run("detect", photos, "-o", tmp_path / "out")
    (tmp_path / "out/photos.csv").write_text("my notes")
    assert run("detect", photos, "-o", tmp_path / "out") == 0
    assert (tmp_path / "out/photos (edited 1).csv").read_text() == "my notes"
    assert len(read_csv(tmp_path / "out/photos.csv")) == 2


def test_the_longest_file_name_is_measured(photos, tmp_path):
    (photos / "healthy.jpg").rename(photos / f"{'a' * 251}.jpg")
    assert run("segment", photos, "-o", tmp_path / "out") == 0
    assert len(list((tmp_path / "out/masks").iterdir())) == 2


def test_a_run_that_fails_leaves_the_last_results_whole(tmp_path):
    with output_folder(tmp_path, "severity") as folder:
        (folder / "a.csv").write_text("first")
    with pytest.raises(OSError, match="full"), output_folder(tmp_path, "severity") as folder:
        (folder / "a.csv").write_text("sec")
        raise OSError("the disk is full")
    assert (tmp_path / "a.csv").read_text() == "first"


def test_two_runs_cannot_write_to_one_folder(photos, tmp_path, capsys):
    with output_folder(tmp_path / "out", "severity"):
        assert run("severity", photos, "-o", tmp_path / "out") == 2
    assert "Another run" in capsys.readouterr().err


def test_names_stay_text_in_spreadsheets(tmp_path):
    labels = write_labels(tmp_path / "in", {"=1+1.png": [LEAF, SPOT], "é.png": [LEAF]})
    run("severity", "--labels", labels, "-o", tmp_path / "out")
    assert [row["photo"] for row in read_csv(tmp_path / "out/photos.csv")] == ["'=1+1.png", "é.png"]
    cell = openpyxl.load_workbook(tmp_path / "out/report.xlsx")["photos"]["A2"]
    assert (cell.value, cell.data_type) == ("=1+1.png", "s")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["severity"], "either photos"),
        (["severity", "nowhere"], "does not exist"),
        (["severity", ROOT / "docs"], "No photos"),
        (["severity", EXAMPLE, "--model", EXAMPLE], "no card.json"),
        (["severity", EXAMPLE, "--scale", "cobb"], "horsfall-barratt"),
        (["severity", EXAMPLE, "--dpi", "0"], "above 0"),
        (["detect", EXAMPLE, "--min-score", "50"], "0 to 1"),
        (["train", EXAMPLE, "--arch", "vit"], "unet"),
        (["train", EXAMPLE, "--minutes", "0"], "minutes"),
    ],
)
def test_refusals_name_the_cause_and_write_nothing(tmp_path, capsys, arguments, cause):
    assert run(*arguments, "-o", tmp_path / "out") == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def python(code, *arguments, **options):
    return subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True, **options)


def test_help_imports_nothing_heavy():
    code = "import sys, lesionkit.cli.main as m; m.build_parser().format_help(); print('numpy' in sys.modules)"
    assert python(code, cwd=ROOT).stdout == "False\n"


OFFLINE_WITHOUT_TORCH = """
import os, sys
sys.modules["torch"] = None
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo", "socket.sendto") and os._exit(9))
from lesionkit.cli.main import main
assert sys.modules["lesionkit"].__file__.startswith(os.getcwd())
raise SystemExit(main())
"""


def test_the_wheel_runs_on_its_own_with_no_network_and_no_torch(photos, tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert sum(entry.file_size for entry in archive.infolist()) < 25_000_000
        archive.extractall(tmp_path / "site")
    # Some libraries mute their telemetry when they see CI or pytest in the environment.
    clean = {
        "cwd": tmp_path / "site",
        "env": {key: os.environ[key] for key in ("PATH", "SYSTEMROOT") if key in os.environ},
    }
    result = python(OFFLINE_WITHOUT_TORCH, "severity", photos, "-o", tmp_path / "out", **clean)
    assert result.returncode == 0, result.stderr
    assert len(read_csv(tmp_path / "out/leaves.csv")) == 2
    assert 'pip install ".[train]"' in python(OFFLINE_WITHOUT_TORCH, "train", EXAMPLE, **clean).stderr
