"""Runs that are killed, run out of room, or meet the stated limits."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from PIL import Image

import lesionkit
from lesionkit.models.model import Model
from tests.support import EXAMPLE, LEAF, ROOT, SPOT, read_csv, run, write_labels

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="they use Linux's limits and signals")

KILLED = """
import os, signal, sys
from lesionkit.cli.main import main
event, ending, left = sys.argv[1], sys.argv[2], [int(sys.argv[3])]
def kill(name, arguments):
    if name == event and str(arguments[0]).endswith(ending) and "/.lesionkit/" in str(arguments[0]):
        left[0] -= 1
        if not left[0]:
            os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(kill)
main(sys.argv[4:])
"""
LIMITED = """
import resource, sys
resource.setrlimit(getattr(resource, sys.argv[1]), (int(sys.argv[2]),) * 2)
from lesionkit.cli.main import main
sys.exit(main(sys.argv[3:]))
"""


def python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, env=os.environ | {"MALLOC_ARENA_MAX": "2"})


def results(folder):
    paths = [*folder.glob("*.csv"), *folder.glob("overlays/**/*.jpg")]
    return {path.relative_to(folder): path.read_bytes() for path in paths}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    out = tmp_path_factory.mktemp("whole")
    run("severity", EXAMPLE / "photos", "-o", out)
    return results(out)


@pytest.fixture
def measured_names(monkeypatch):
    names, predict = [], Model.predict
    monkeypatch.setattr(Model, "predict", lambda model, photo: names.append(photo.name) or predict(model, photo))
    return names


@pytest.mark.parametrize(
    ("moment", "most_redone"),
    [(("shutil.copyfile", ".jpg", 5), 4), (("open", "leaves.csv", 1), 0), (("os.rename", ".jpg", 2), 0)],
    ids=["measuring", "writing", "moving in"],
)
def test_a_killed_run_carries_on_to_the_same_results(tmp_path, whole, measured_names, moment, most_redone):
    assert python(KILLED, *moment, "severity", EXAMPLE / "photos", "-o", tmp_path).returncode == -9
    assert results(tmp_path).items() < whole.items()
    assert run("severity", EXAMPLE / "photos", "-o", tmp_path) == 0
    assert results(tmp_path) == whole
    assert len(measured_names) <= most_redone < len(read_csv(tmp_path / "photos.csv"))
    assert {path.name for path in (tmp_path / ".lesionkit").iterdir()} <= {"files.json", "lock", "measurements.sqlite"}


@pytest.mark.parametrize(("change", "redone_count"), [("photo", 1), ("setting", 2), ("model", 2), ("record", 1)])
def test_what_changed_since_the_kill_is_measured_anew(
    photos, tmp_path, measured_names, monkeypatch, change, redone_count
):
    model, out = shutil.copytree(ROOT / "lesionkit/models/default", tmp_path / "model"), tmp_path / "out"
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("lesionkit.severity.results.Results.write_report", lambda *_: 1 / 0)
        lesionkit.measure_severity(photos, out, model=model)
    if change == "photo":
        before = (photos / "healthy.jpg").stat()
        shutil.copy(photos / "many-spots.jpg", photos / "healthy.jpg")
        os.utime(photos / "healthy.jpg", ns=(before.st_atime_ns, before.st_mtime_ns))
    elif change == "model":
        card = json.loads((model / "card.json").read_text())
        (model / "card.json").write_text(json.dumps(card | {"lesion_threshold": 0.9}))
    elif change == "record":
        next(out.glob(".lesionkit/unfinished/*.json")).write_text("[{")
    options = {"model": model, "dpi": 300 if change == "setting" else None}
    measured_names.clear()
    carried_on = lesionkit.measure_severity(photos, out, **options)
    assert len(measured_names) == redone_count
    assert carried_on == lesionkit.measure_severity(photos, **options)


@pytest.mark.parametrize("room_bytes", [3_000, 200_000])
def test_a_full_disk_leaves_the_last_results_whole(tmp_path, whole, room_bytes):
    run("severity", EXAMPLE / "photos/plot-1", "-o", tmp_path)
    before = results(tmp_path)
    failed = python(LIMITED, "RLIMIT_FSIZE", room_bytes, "severity", EXAMPLE / "photos", "-o", tmp_path)
    assert (failed.returncode, "no room" in failed.stderr, "Traceback" in failed.stderr) == (2, True, False)
    assert results(tmp_path) == before
    assert run("severity", EXAMPLE / "photos", "-o", tmp_path) == 0
    assert results(tmp_path) == whole


def test_200_megapixels_are_measured_and_more_are_refused_within_a_memory_cap(photos, tmp_path):
    (photos / "healthy.jpg").unlink()
    small = Image.open(photos / "many-spots.jpg")
    small.resize((16_320, 12_240), Image.Resampling.NEAREST).save(photos / "phone.jpg")
    Image.new("1", (20_000, 20_000)).save(photos / "survey.png")
    assert python(LIMITED, "RLIMIT_DATA", 900_000_000, "severity", photos, "-o", tmp_path / "out").returncode == 1
    original, phone, survey = read_csv(tmp_path / "out/photos.csv")
    assert float(phone["severity_pct"]) == pytest.approx(float(original["severity_pct"]), abs=0.5)
    assert survey["problem"] == "larger than the limit of 250 megapixels; `lesionkit mosaic` reads larger GeoTIFFs"


def test_label_files_and_tables_past_their_limits_are_refused_within_a_memory_cap(tmp_path):
    zigzag = write_labels(tmp_path, {"a.png": [LEAF, (SPOT[0], [[-1900, -1900, 1900, 1900, 0, 9] * 20_000])]})
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(2 * 10**9)
    with zipfile.ZipFile(tmp_path / "bomb.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(210_000_000))
    for path in (zigzag, tmp_path / "huge.json", tmp_path / "bomb.xlsx"):
        refused = python(LIMITED, "RLIMIT_DATA", 600_000_000, "severity", "--labels", path, "-o", tmp_path / "out")
        assert (refused.returncode, "the limit of" in refused.stderr) == (2, True), refused.stderr
