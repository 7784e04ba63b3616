import shutil

import pypdfium2
import pytest
from msgspec.structs import replace
from playwright.sync_api import sync_playwright

import lesionkit
from lesionkit.models.card import SHIPPED_FOLDER, read_card
from tests.support import AWKWARD_NAME, CHROMIUM, EXAMPLE, LEAF, needs_chromium, rectangle, run, write_labels

pytestmark = needs_chromium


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


def test_the_trial_opens_with_its_answer_fits_a_phone_and_prints_to_a4(tmp_path, open_alone):
    widths = {"Control": (20, 22, 24), AWKWARD_NAME: (4, 5, 6)}
    layout, shapes = ["plot,treatment,block,row,column"], {}
    for column, (name, own) in enumerate(widths.items(), 1):
        for block, width in enumerate(own, 1):
            layout.append(f"{block}0{column},{name},{block},{block},{column}")
            for day, share in (("2026-06-01", 1), ("2026-06-11", 3)):
                shapes[f"{day}/{block}0{column}.png"] = [LEAF, ("lesion", rectangle(0, 0, share * width, 100))]
    (tmp_path / "layout.csv").write_text("\n".join(layout))
    options = "--layout", tmp_path / "layout.csv", "--control", "control", "-o", tmp_path / "out"
    assert run("severity", "--labels", write_labels(tmp_path / "in", shapes), *options) == 0
    page = open_alone(tmp_path / "out/report.html")

    assert page.inner_text(".summary").startswith(f"{AWKWARD_NAME} had the least disease")
    assert "efficacy of 77%" in page.inner_text(".summary")
    assert page.locator("#intervals b").all_inner_texts() == ["b", "a"]
    assert len({line.get_attribute("stroke-dasharray") for line in page.locator("#progress polyline").all()}) == 2
    assert page.locator("#field b").all_inner_texts() == ["400", "440", "480", "80", "100", "120"]
    assert page.locator("#examples b").all_inner_texts() == ["60.0%", "66.0%", "72.0%", "12.0%", "15.0%", "18.0%"]
    assert page.locator("#diagram b").all_inner_texts() == ["4.0%", "12.0%", "20.0%", "60.0%", "72.0%"]
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    printed = pypdfium2.PdfDocument(page.pdf(prefer_css_page_size=True))
    assert printed[0].get_size() == pytest.approx((595, 842), abs=2)
    assert printed[len(printed) - 1].get_textpage().get_text_range().startswith("Standard area diagram")


def test_the_check_shows_faulty_labels_with_their_overlays(tmp_path, open_alone):
    labels = write_labels(tmp_path / "in", {AWKWARD_NAME: [LEAF, ("lesion", [[1, 1, 5, 5]])], "b.png": [LEAF]})
    assert run("check", labels, "-o", tmp_path / "out") == 0
    page = open_alone(tmp_path / "out/report.html")
    assert page.locator("#faults td").all_inner_texts()[:2] == ["labels.json", f"id 2 on {AWKWARD_NAME}"]
    assert page.locator(".gallery").first.locator("figcaption").all_inner_texts() == [AWKWARD_NAME]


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
