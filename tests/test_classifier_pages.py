import lesionkit
from tests import test_pages
from tests.classed import TINY_DCNN, by_rule, write_classes, write_telling_backgrounds
from tests.support import run
from tests.test_pages import AWKWARD_NAME

open_alone, pytestmark = test_pages.open_alone, test_pages.pytestmark


def test_the_report_shows_the_figures_the_mistakes_and_the_features(tmp_path, open_alone):
    always_rust = by_rule(lambda pixels: [0, 1 + pixels.mean() / 100])
    lesionkit.evaluate_model(
        write_telling_backgrounds(tmp_path / "in", AWKWARD_NAME), tmp_path / "out", models=always_rust
    )
    page = open_alone(tmp_path / "out/report.html")
    assert page.inner_text("#comparison tbody tr:first-child .number") == "50.0"
    assert page.locator(".matrix td.number").all_inner_texts() == ["0", "10", "0", "10"]
    assert page.locator(".classes tbody tr").last.locator("td").all_inner_texts() == [
        "rust",
        "10",
        "50.0",
        "100.0",
        "66.7",
    ]
    assert (page.locator(".tsne g").count(), page.locator(".tsne ellipse").count()) == (20, 10)
    assert f"rust/{AWKWARD_NAME}" in page.locator(".tsne title").all_text_contents()
    assert page.locator(".mistakes h3:has-text('healthy, taken for rust')").count() == 8
    assert page.locator(".typical figcaption").all_inner_texts() == [
        "Photo",
        "Grad-CAM",
        "Occlusion",
        "Background alone",
    ]


def test_the_training_page_shows_the_search_and_the_made_up_pictures(tmp_path, open_alone):
    (tmp_path / "tiny.yaml").write_text(TINY_DCNN)
    options = ["--config", tmp_path / "tiny.yaml", "--steps", 4, "--search", 3, "--augment", "pca", "style", "gan"]
    assert run("train", write_classes(tmp_path / "in", 10), *options, "-o", tmp_path / "m") == 0
    page = open_alone(tmp_path / "m/training.html")
    assert "On 6 photos" in page.inner_text(".summary")
    assert "Too few photos could be held out" in page.inner_text(".warning")
    assert page.locator("#search tbody tr").count() == 3
    assert set(page.locator("#made-up b").all_inner_texts()) == {"style", "gan"}
    assert page.locator("figcaption:has-text('Grad-CAM')").count() == 6
