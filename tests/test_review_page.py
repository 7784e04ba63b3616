"""Review in a real browser."""

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import lesionkit
from tests.reviewing import measure_trial, row_of, serving
from tests.support import AWKWARD_NAME, CHROMIUM, EXAMPLE, needs_chromium

pytestmark = needs_chromium
expect.set_options(timeout=30_000)


@pytest.fixture
def open_tab():
    """It fails on any error in the script, and on any request to another address."""
    with sync_playwright() as playwright:
        browser, trouble = playwright.chromium.launch(executable_path=CHROMIUM), []

        def opened(server, width=1366, height=768):
            page = browser.new_page(viewport={"width": width, "height": height})
            page.on("pageerror", lambda error: trouble.append(error))
            page.on("request", lambda own: own.url.startswith(server.address) or trouble.append(own.url))
            page.goto(server.address)
            expect(page.locator("#severity")).to_contain_text("%")
            return page

        yield opened
        assert not trouble


def point(page, x, y):
    """Where a place on the photo is on the screen."""
    return page.evaluate(
        "p => { const q = new DOMPoint(...p).matrixTransform(stage.getScreenCTM()); return [q.x, q.y]; }", [x, y]
    )


def drag(page, start, end):
    page.mouse.move(*point(page, *start))
    page.mouse.down()
    page.mouse.move(*point(page, *end), steps=3)
    page.mouse.up()


def test_a_square_painted_on_a_phone_photo_is_in_photos_csv_after_a_reload(tmp_path, open_tab):
    Image.open(EXAMPLE / "photos/plot-1/healthy.jpg").resize((4032, 3024)).save(tmp_path / "leaf.jpg")
    lesionkit.measure_severity(tmp_path / "leaf.jpg", tmp_path / "out")
    with serving(tmp_path / "out") as server:
        page = open_tab(server)
        page.keyboard.press("1")
        page.wait_for_selector("#detail[href*='width=']")
        assert page.get_attribute("#detail", "href").endswith("side=" + page.get_attribute("#detail", "width"))
        page.click("text=Rectangle")
        drag(page, (1915, 1411), (2116, 1612))
        expect(page.locator("#figures")).to_contain_text("40,401 px")
        page.reload()
        expect(page.locator("#figures")).to_contain_text("40,401 px")
        row = row_of(tmp_path / "out", "leaf.jpg")
        assert (row["lesion_area_px"], row["review"], row["model_severity_pct"]) == ("40401", "corrected", "0.0000")
        assert page.inner_text("#severity") == f"{float(row['severity_pct']):.2f}%"

        page.keyboard.press("t")
        page.keyboard.press("ArrowRight")
        expect(page.locator("#threshold-value")).to_have_text("0.46")
        page.keyboard.press("Escape")
        page.keyboard.press("d")
        page.mouse.click(*point(page, 2000, 1500))
        expect(page.locator("#severity")).to_have_text("0.00%")


def test_it_all_works_from_the_keyboard(tmp_path, open_tab):
    out = measure_trial(tmp_path)
    with serving(out) as server:
        page = open_tab(server)
        keys, name, figures = page.keyboard, page.locator("#name"), page.locator("#figures")
        keys.down("h")
        expect(page.locator("#outlines")).to_be_hidden()
        keys.up("h")
        expect(page.locator("#outlines")).to_be_visible()

        for key in ("b", *["Shift+ArrowLeft"] * 20):
            keys.press(key)
        keys.down(" ")
        keys.press("ArrowDown")
        keys.up(" ")
        expect(figures).to_contain_text("2 lesions")
        keys.press("Control+z")
        expect(figures).to_contain_text("1 lesion ")
        keys.press("a")
        expect(name).to_have_text("p2/b.png")
        for key in ("Shift+X", "Enter", *"weed", "Enter"):
            keys.press(key)
        expect(page.locator("#severity")).to_have_text("10.00%")
        keys.press("j")
        expect(name).to_have_text("p3/c.png")
        for key in ("p", *"12,5", "Enter", "ArrowRight"):
            keys.press(key)
        expect(name).to_have_text(f"p4/{AWKWARD_NAME}")
        for key in ("x", *"blurred", "Enter"):
            keys.press(key)
        expect(page.locator("#verdict")).to_have_text("excluded: blurred")

        page.select_option("#filter-stage", "middle")
        expect(page.locator("#list li span")).to_have_text(["p2/b.png", "p3/c.png"])
        page.select_option("#filter-plot", "p3")
        expect(name).to_have_text("p3/c.png")
    assert [row_of(out, photo)["review"] for photo in ("p1/a.png", "p2/b.png", "p3/c.png")] == [
        "accepted",
        "corrected",
        "rated",
    ]


def test_a_second_tab_on_a_tablet_cannot_overwrite_the_first_unseen(tmp_path, open_tab):
    with serving(measure_trial(tmp_path)) as server:
        first, second = open_tab(server), open_tab(server, 768, 1024)
        assert second.evaluate("document.documentElement.scrollWidth") == 768
        for page in (first, second):
            page.keyboard.press("s")
        drag(first, (50, 50), (60, 60))
        expect(first.locator("#severity")).to_have_text("3.00%")
        drag(second, (70, 70), (90, 90))
        expect(second.locator("#message")).to_contain_text("another tab")
        expect(second.locator("#severity")).to_have_text("3.00%")
        drag(second, (70, 70), (90, 90))
        expect(second.locator("#severity")).to_have_text("7.00%")
