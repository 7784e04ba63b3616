"""`lesionkit card`."""

import logging
from pathlib import Path

from PIL import Image, ImageDraw

from lesionkit.card.design import BAR_MM, HEIGHT_MM, PX_PER_MM, WIDTH_MM, draw_card
from lesionkit.data.finding import PathLike
from lesionkit.data.output import output_folder
from lesionkit.errors import InputError
from lesionkit.severity.units import MM_PER_INCH
from lesionkit.trial.layout import read_layout
from lesionkit.wording import counted

log = logging.getLogger(__name__)

FILE = "cards.pdf"
PAGE_MM, COLUMNS, ROWS, TOP_MM = (210, 297), 2, 4, 20  # A4, with all on a part that US Letter has too
MAX_NAME_BYTES = 100  # a longer name makes the QR code too fine to read in a photo


def print_cards(out: PathLike = "cards", *, layout: PathLike | None = None) -> Path:
    """Write a PDF of marker cards, and give its path. With `layout`, there is one for each plot, with its QR code."""
    plots: list[str | None] = [None] * (COLUMNS * ROWS)
    if layout:
        plots = [plot.name for plot in read_layout(Path(layout)).plots.values()]
    for name in filter(lambda name: name and len(name.encode()) > MAX_NAME_BYTES, plots):
        raise InputError(f"The plot name '{name}' is too long for a QR code. Keep it to {MAX_NAME_BYTES} letters.")
    with output_folder(Path(out), "card", [Path(layout)] if layout else []) as folder:
        for start in range(0, len(plots), COLUMNS * ROWS):
            _page(plots, start).save(
                folder / FILE, append=start > 0, resolution=PX_PER_MM * MM_PER_INCH, title="Marker cards"
            )
    log.info(
        "Wrote %s to %s. Print at 100%%, and check that the bar is %d mm long.",
        counted(len(plots), "card"),
        Path(out, FILE),
        BAR_MM,
    )
    return Path(out, FILE)


def _page(plots: list[str | None], start: int) -> Image.Image:
    page = Image.new("1", (PAGE_MM[0] * PX_PER_MM, PAGE_MM[1] * PX_PER_MM), 1)
    for index, plot in enumerate(plots[start : start + COLUMNS * ROWS]):
        # The number finds a plot whose name is in a script that the font lacks.
        card = draw_card(plot, f"Card {start + index + 1} of {len(plots)}" if plot else "")
        x_px = ((PAGE_MM[0] - COLUMNS * WIDTH_MM) // 2 + index % COLUMNS * WIDTH_MM) * PX_PER_MM
        y_px = (TOP_MM + index // COLUMNS * HEIGHT_MM) * PX_PER_MM
        page.paste(card.convert("1", dither=Image.Dither.NONE), (x_px, y_px))
        ImageDraw.Draw(page).rectangle((x_px, y_px, x_px + card.width, y_px + card.height), outline=0, width=2)
    return page
