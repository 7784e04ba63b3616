"""What a photo says of its plot and day. Results keep it, so that a trial can be analysed without the photos."""

import json
import re
from contextlib import suppress
from pathlib import Path, PurePosixPath

import msgspec
from PIL import ExifTags, Image

from lesionkit.data.finding import safe_name
from lesionkit.data.photos import Photo, opened
from lesionkit.data.tables import read_table
from lesionkit.errors import InputError, UnreadablePhotoError

CLUES_FILE = "clues.csv"  # apart from the report, which is passed on, since it says where the photos were taken


class Clues(msgspec.Struct):
    photo: str
    folder: str = ""  # the one that was given, which the photo's name leaves out
    taken: str = ""  # the camera's date, in ISO form
    qr_codes: str = ""  # one on each line
    field_book_plot: str = ""
    latitude: float | None = None
    longitude: float | None = None
    width: int | None = None
    height: int | None = None


def named_clues(photo: Photo) -> Clues:
    """Those that need no look inside the file."""
    depth = len(PurePosixPath(photo.name).parts)
    parents = photo.source.absolute().parents if isinstance(photo.source, Path) else ()
    return Clues(photo.name, safe_name(parents[depth - 1].name) if depth <= len(parents) else "")


def clues_of(photo: Photo) -> Clues:
    """Those that are inside the file. Damaged EXIF data say nothing."""
    clues = Clues(photo.name)
    with suppress(UnreadablePhotoError, TypeError, KeyError, ZeroDivisionError):
        clues.width, clues.height = photo.size
        if isinstance(photo.source, Path | bytes):
            with opened(photo.source) as image:
                _add_exif(clues, Image.Image.getexif(image))
    return clues


def _add_exif(clues: Clues, exif: Image.Exif) -> None:
    tags, gps = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}, exif.get_ifd(ExifTags.IFD.GPSInfo)
    taken = (
        tags.get(ExifTags.Base.DateTimeOriginal)
        or tags.get(ExifTags.Base.DateTimeDigitized)
        or tags.get(ExifTags.Base.DateTime)
    )
    if match := re.match(r"([12]\d{3})[:-](\d\d)[:-](\d\d)", str(taken)):
        clues.taken = "-".join(match.groups())
    clues.field_book_plot = _field_book_plot(tags.get(ExifTags.Base.UserComment, ""))
    latitude, longitude = (
        round(sum(float(part) / 60**n for n, part in enumerate(gps[tag])) * (-1 if gps[tag - 1] in "SW" else 1), 6)
        for tag in (ExifTags.GPS.GPSLatitude, ExifTags.GPS.GPSLongitude)
    )
    if abs(latitude) <= 90 and abs(longitude) <= 180 and (latitude or longitude):
        clues.latitude, clues.longitude = latitude, longitude


def _field_book_plot(comment: str | bytes) -> str:
    """The app writes JSON there, behind EXIF's name for the encoding."""
    text = (comment.decode(errors="replace") if isinstance(comment, bytes) else str(comment)).replace("\0", "")
    try:
        return str(json.loads(text[text.index("{") :])["observation_unit"]["observation_unit_db_id"] or "")
    except (ValueError, KeyError, TypeError, RecursionError):
        return ""


def read_clues(path: Path) -> dict[str, Clues]:
    rows = read_table(path, ("photo",), Clues.__struct_fields__[1:]).values()
    try:
        return {row["photo"]: msgspec.convert({k: v for k, v in row.items() if v}, Clues, strict=False) for row in rows}
    except msgspec.ValidationError as error:
        raise InputError(f"{path} is damaged: {error}. Measure the photos again.") from error
