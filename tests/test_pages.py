import os
import shutil

import pytest
from msgspec.structs import replace
from playwright.sync_api import sync_playwright

import lesionkit
from lesionkit.models.card import SHIPPED_FOLDER, read_card
from tests.support import EXAMPLE, LEAF, rectangle, run, write_labels

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="Chromium is not on the PATH")

AWKWARD_NAME = "<img src=x onerror=alert(1)> & '.png"


@pytest.fixture
def open_alone(tmp_path):
    """Opens a copy of a page, away from its folder as if mailed, and fails on any error or request."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        trouble = []
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("request", lambda r: r.url.startswith("data:") or r.is_navigation_request() or trouble.append(r.url))

        def opened(path):
            page.goto(shutil.copy(path, tmp_path / "mailed.html").as_uri())
            return page

        yield opened
        assert not trouble


@pytest.fixture
def report(tmp_path, open_alone):
    shapes = {
        "two.png": [LEAF, ("lesion", rectangle(0, 0, 20, 10))],
        "none.png": [],
        "ten.png": [LEAF, ("lesion", rectangle(0, 0, 100, 10))],
        AWKWARD_NAME: [LEAF],
    }
    run("severity", "--labels", write_labels(tmp_path / "in", shapes), "-o", tmp_path / "out")
    return open_alone(tmp_path / "out/report.html")


def test_the_summary_and_charts_leave_out_the_photo_with_no_leaf(report):
    assert "4.00% of the leaf in the average photo" in report.inner_text(".summary")
    assert report.locator(".bars .number").all_inner_texts() == ["1", "1", "1", "0"]
    assert sum(map(int, report.locator(".chart rect title").all_text_contents())) == 3


def test_the_table_sorts_by_number_with_missing_values_last(report):
    names = report.locator("#photos tbody td:first-child")
    assert names.first.inner_text() == "none.png"
    report.click("#photos th:has-text('Severity') button")
    assert names.all_inner_texts() == [AWKWARD_NAME, "two.png", "ten.png", "none.png"]
    report.click("#photos th:has-text('Severity') button")
    assert names.all_inner_texts() == ["ten.png", "two.png", AWKWARD_NAME, "none.png"]


def test_outlines_switch_off_and_the_photo_stays(report):
    figure = report.locator("figure:has-text('ten.png')")
    assert figure.locator("path").last.is_visible()
    report.uncheck("#outlines")
    assert not figure.locator("path").last.is_visible()
    assert figure.locator("image").is_visible()


def test_the_evaluation_plots_a_point_for_each_leafy_photo(tmp_path, open_alone):
    run("evaluate", EXAMPLE / "labels.json", "-o", tmp_path / "out")
    page = open_alone(tmp_path / "out/report.html")
    assert page.locator(".chart").first.locator("circle").count() == 8


def test_the_evaluation_shows_models_side_by_side(tmp_path, open_alone):
    timid = shutil.copytree(SHIPPED_FOLDER, tmp_path / AWKWARD_NAME)
    replace(read_card(timid), lesion_threshold=0.999).write(timid)
    result = lesionkit.evaluate_model(EXAMPLE / "labels.json", tmp_path / "out", models=[timid, "default"])
    page = open_alone(tmp_path / "out/report.html")

    assert page.locator("#comparison th").all_inner_texts() == ["Model", AWKWARD_NAME, "default"]
    recalls = [f"{entry.scores.recall:.3f}" for entry in result.models]
    row = page.locator("#comparison tr:has-text('Recall')")
    assert (row.locator(".number").all_inner_texts(), row.locator(".best").inner_text()) == (recalls, recalls[1])
    assert page.locator("#curves .panel").first.locator("polyline").count() == 2
    (right, missed), (made_up, _) = result.models[1].scores.confusion.counts
    cells = page.locator(".matrix").last.locator("td.number").all_inner_texts()
    assert list(map(int, cells)) == [right, missed, made_up]
    worst = max(result.models[0].scores.photos, key=lambda p: abs((p.true_severity_pct or 0) - (p.severity_pct or 0)))
    assert page.locator("#worst h3").first.inner_text() == worst.photo
    assert page.locator("#worst .gallery").first.locator("b").all_inner_texts() == ["Truth", AWKWARD_NAME, "default"]
