"""What is on the card, in millimetres from its top left corner. Printed cards rely on these, so they never change."""

import cv2
import numpy as np
import zxingcpp
from PIL import Image, ImageDraw, ImageFont

WIDTH_MM, HEIGHT_MM = 90, 60
MARKER_MM, MARGIN_MM = 18, 4
DICTIONARY = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
MARKER_CORNERS_MM = {
    number: np.array([(x, y), (x + MARKER_MM, y), (x + MARKER_MM, y + MARKER_MM), (x, y + MARKER_MM)], np.float32)
    for number, (x, y) in enumerate(
        [
            (x, y)
            for y in (MARGIN_MM, HEIGHT_MM - MARGIN_MM - MARKER_MM)
            for x in (MARGIN_MM, WIDTH_MM - MARGIN_MM - MARKER_MM)
        ],
        44,
    )
}
OUTLINE_MM = np.array([(0, 0), (WIDTH_MM, 0), (WIDTH_MM, HEIGHT_MM), (0, HEIGHT_MM)], np.float32)
QR_MM, BAR_MM, TEXT_WIDTH_MM = 34, 40, 42
PX_PER_MM = 20


def draw_card(plot: str | None, caption: str = "") -> Image.Image:
    card = Image.new("L", (WIDTH_MM * PX_PER_MM, HEIGHT_MM * PX_PER_MM), 255)
    for number, corners in MARKER_CORNERS_MM.items():
        marker = cv2.aruco.generateImageMarker(DICTIONARY, number, MARKER_MM * PX_PER_MM)
        card.paste(Image.fromarray(marker), tuple((corners[0] * PX_PER_MM).astype(int).tolist()))
    pen, middle_px = ImageDraw.Draw(card), card.width // 2

    def write(text: str, y_mm: float, height_mm: float) -> None:
        width_px = ImageFont.load_default(height_mm * PX_PER_MM).getlength(text)
        font = ImageFont.load_default(
            max(1, height_mm * PX_PER_MM * min(1, TEXT_WIDTH_MM * PX_PER_MM / max(1, width_px)))
        )
        pen.text((middle_px, y_mm * PX_PER_MM), text, 0, font, anchor="mm")

    if plot:
        modules = np.asarray(
            zxingcpp.create_barcode(plot, zxingcpp.QRCode, ec_level="M").to_image(add_quiet_zones=False)
        )
        side_px = QR_MM * PX_PER_MM // len(modules) * len(modules)
        code = Image.fromarray(modules).resize((side_px, side_px), Image.Resampling.NEAREST)
        card.paste(code, (middle_px - side_px // 2, MARGIN_MM * PX_PER_MM))
    write(" ".join((plot or "lesionkit").split()), 44.5 if plot else 26, 6)
    write(caption, 50, 2.5)
    half_px = BAR_MM * PX_PER_MM // 2
    pen.rectangle((middle_px - half_px, 52.5 * PX_PER_MM, middle_px + half_px - 1, 53.3 * PX_PER_MM), 0)
    write(f"This bar must be {BAR_MM} mm long", 55.5, 2.5)
    return card
