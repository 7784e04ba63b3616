"""Reading tables as spreadsheets really save them."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

from lesionkit.errors import InputError

SUFFIXES = {".csv", ".tsv", ".txt", ".xlsx"}
Row = dict[str, str]


def read_table(path: Path, columns: tuple[str, ...]) -> dict[int, Row]:
    """The named columns, by line number. The header is the first row that has them all, in any letter case."""
    try:
        tables = [rows for grid in _grids(path) if (rows := _rows(path, grid, columns))]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (csv.Error, BadZipFile, KeyError, ParseError) as error:
        raise InputError(f"{path} is not a readable table: {error}.") from error
    if len(tables) > 1:
        raise InputError(f"Several sheets of {path} have the columns {' and '.join(columns)}. Put the rows on one.")
    if not tables:
        raise InputError(f"{path} needs a header with the columns {' and '.join(columns)}, and rows under it.")
    return tables[0]


def _grids(path: Path) -> Iterator[list[list[str]]]:
    """Each way to see the file as rows of cells: a workbook's sheets, or a text's separators."""
    if path.suffix.lower() == ".xlsx":
        yield from _sheets(path)
    else:
        import charset_normalizer  # here, like openpyxl below, since most runs read no table

        text = str(charset_normalizer.from_bytes(path.read_bytes()).best() or "")
        for separator in ",;\t|":
            # A quote that is never closed would swallow the later rows, and with them this last, empty one.
            lines = io.StringIO(text + "\n\n", newline=None)
            grid = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
            if len(grid[-1]) > 1:
                raise csv.Error(f"a quotation mark in row {len(grid)} is never closed")
            yield grid


def _sheets(path: Path) -> Iterator[list[list[str]]]:
    import openpyxl

    def shown(cell: Any) -> str:
        if isinstance(cell.value, int | float) and "%" in re.sub(r'".*?"|\\.', "", cell.number_format):
            return f"{100 * cell.value:.12g}%"  # a cell that shows 12% holds 0.12
        return "" if cell.value is None else str(cell.value)

    for sheet in openpyxl.load_workbook(path, data_only=True).worksheets:
        yield [[shown(cell) for cell in row] for row in sheet.iter_rows()]


def _rows(path: Path, grid: list[list[str]], columns: tuple[str, ...]) -> dict[int, Row]:
    as_headers = ([re.sub(r"[\s_-]+", "_", cell.strip().casefold()) for cell in cells] for cells in grid)
    header_line, header = next((pair for pair in enumerate(as_headers, 1) if set(columns) <= set(pair[1])), (0, []))
    if not header:
        return {}
    for column in columns:
        if header.count(column) > 1:
            raise InputError(f"{path} has two columns called {column}. Keep one.")
    rows = {}
    for line, cells in enumerate(grid[header_line:], header_line + 1):
        if any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(f"Line {line} of {path} has more cells than the header. Is a decimal comma splitting one?")
        by_name = dict(zip(header, cells, strict=False))
        row = {column: by_name.get(column, "").strip() for column in columns}
        if any(row.values()) and cells != grid[header_line - 1]:
            rows[line] = row
    return rows
