"""Reading tables as spreadsheets really save them."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from lesionkit.data.text import text_of
from lesionkit.errors import InputError

SUFFIXES, OTHER_SPREADSHEETS = (".csv", ".tsv", ".txt", ".xlsx"), (".xls", ".ods", ".numbers")
MAX_TABLE_BYTES = 200_000_000  # a workbook's, once unpacked
MISSING = {"", "na", "n/a", "nan", "#n/a", "null", "-", "."}

Row = dict[str, str]
Grid = list[list[str]]


def read_table(
    path: Path, columns: Sequence[str], optional: Sequence[str] = (), other_names: Mapping[str, Sequence[str]] = {}
) -> dict[int, Row]:
    """These columns, by line number. The header is the first row that has all of `columns`, in any letter case.

    A column that is absent is also looked for under its `other_names`.
    """
    if path.suffix.lower() in OTHER_SPREADSHEETS:
        raise InputError(f"Save {path} as XLSX or CSV.")
    try:
        tables = [rows for grid in _grids(path) if (rows := _rows(path, grid, columns, optional, other_names))]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except csv.Error as error:
        raise InputError(f"{path} is not a readable table: {error}.") from error
    if len(tables) > 1:
        raise InputError(f"Several sheets of {path} have the columns {' and '.join(columns)}. Put the rows on one.")
    if not tables:
        raise InputError(f"{path} needs a header with the columns {' and '.join(columns)}, and rows under it.")
    return tables[0]


def number(text: str, place: str, column: str, highest: float = float("inf")) -> float | None:
    """From 0 to `highest`, with a decimal point or comma. None is a cell that says there is no value."""
    if text.casefold() in MISSING:
        return None
    digits = text.strip("% \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}").replace(",", ".")
    if not re.fullmatch(r"\+?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,2})?", digits, re.IGNORECASE) or float(digits) > highest:
        limits = f"from 0 to {highest:g}" if highest < float("inf") else "of 0 or more"
        raise InputError(f"{place} gives {column} as '{text}'. Give a number {limits}.")
    return float(digits)


def percentage(text: str, place: str) -> float | None:
    return number(text, place, "severity_pct", 100)


def _grids(path: Path) -> Iterator[Grid]:
    """Each way to see the file as rows of cells: a workbook's sheets, or a text's separators."""
    _refuse_if_huge(path, path.stat().st_size)
    if path.suffix.lower() == ".xlsx":
        yield from _sheets(path)
        return
    text = text_of(path.read_bytes())
    for separator in ",;\t|":
        # A quote that is never closed would swallow the later rows, and with them this last, empty line.
        lines = io.StringIO(text + "\n\n", newline=None)
        grid = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        yield grid


def _sheets(path: Path) -> list[Grid]:
    import openpyxl  # here, since most runs read no workbook

    def shown(cell: Any) -> str:
        if isinstance(cell.value, int | float) and "%" in re.sub(r'".*?"|\\.', "", cell.number_format):
            return f"{100 * cell.value:.12g}%"  # a cell that shows 12% holds 0.12
        return "" if cell.value is None else str(cell.value)

    try:
        with ZipFile(path) as archive:
            _refuse_if_huge(path, sum(part.file_size for part in archive.infolist()))
        with path.open("rb") as file:
            sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
            for sheet in sheets:
                sheet.reset_dimensions()  # a stated size may be wrong, or span a million formatted rows
            return [[[shown(cell) for cell in row] for row in sheet.iter_rows()] for sheet in sheets]
    except InputError:
        raise
    except Exception as error:  # a damaged workbook can raise anything
        raise InputError(f"{path} is not a readable workbook: {error}. Save it again as XLSX or CSV.") from error


def _refuse_if_huge(path: Path, size_bytes: int) -> None:
    if size_bytes > MAX_TABLE_BYTES:
        raise InputError(f"{path} holds more than the limit of {MAX_TABLE_BYTES // 10**6} MB. Keep the rows you need.")


def _rows(
    path: Path, grid: Grid, columns: Sequence[str], optional: Sequence[str], other_names: Mapping[str, Sequence[str]]
) -> dict[int, Row]:
    def as_header(cells: list[str]) -> list[str]:
        names = [re.sub(r"[\W_]+", "_", cell.casefold().replace("%", " pct")).strip("_") for cell in cells]
        for column, others in other_names.items():
            found = next((name for name in (column, *others) if name in names), None)
            names = [column if name == found else name for name in names]
        return names

    headers = enumerate(map(as_header, grid), 1)
    header_line, header = next((pair for pair in headers if set(columns) <= set(pair[1])), (0, []))
    if not header:
        return {}
    if path.suffix.lower() != ".xlsx" and len(grid[-1]) > 0 and grid[-1][-1].endswith("\n"):
        raise csv.Error(f"a quotation mark in row {len(grid)} is never closed")
    wanted = [column for column in (*columns, *optional) if column in header]
    for column in wanted:
        if header.count(column) > 1:
            raise InputError(f"{path} has two columns called {column}. Keep one.")
    rows = {}
    for line, cells in enumerate(grid[header_line:], header_line + 1):
        if path.suffix.lower() != ".xlsx" and any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(f"Line {line} of {path} has more cells than the header. Is a decimal comma splitting one?")
        by_name = dict(zip(header, cells, strict=False))
        # Our own tables put a quote before text that a spreadsheet would run.
        row = {column: re.sub(r"^'(?=[=+@-])", "", by_name.get(column, "").strip()) for column in wanted}
        if any(row.values()) and cells != grid[header_line - 1]:
            rows[line] = row
    return rows
