"""Reading tables as spreadsheets really save them."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from lesionkit.errors import InputError

SUFFIXES = {".csv", ".tsv", ".txt", ".xlsx"}
Row = dict[str, str]


def read_table(path: Path, columns: tuple[str, ...]) -> dict[int, Row]:
    """The named columns, by line number. The header is the first row that has them all, in any letter case."""
    try:
        for grid in _grids(path):
            for header_line, cells in enumerate(grid, 1):
                header = [re.sub(r"[\s_-]+", "_", cell.strip().casefold()) for cell in cells]
                if set(columns) <= set(header):
                    return _rows(path, header, grid, header_line, columns)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (csv.Error, BadZipFile, KeyError) as error:
        raise InputError(f"{path} is not a readable table: {error}.") from error
    raise InputError(f"{path} needs a header row with the columns {' and '.join(columns)}.")


def _grids(path: Path) -> Iterator[list[list[str]]]:
    """Each way to see the file as rows of cells: a workbook's sheets, or a text's separators."""
    if path.suffix.lower() == ".xlsx":
        yield from _sheets(path)
    else:
        import charset_normalizer  # here, like openpyxl below, since most runs read no table

        text = str(charset_normalizer.from_bytes(path.read_bytes()).best() or "")
        for separator in ",;\t|":
            yield list(csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True))


def _sheets(path: Path) -> Iterator[list[list[str]]]:
    import openpyxl

    def shown(cell: Any) -> str:
        if isinstance(cell.value, int | float) and "%" in re.sub(r'".*?"|\\.', "", cell.number_format):
            return f"{100 * cell.value:.12g}%"  # a cell that shows 12% holds 0.12
        return "" if cell.value is None else str(cell.value)

    for sheet in openpyxl.load_workbook(path, data_only=True).worksheets:
        yield [[shown(cell) for cell in row] for row in sheet.iter_rows()]


def _rows(
    path: Path, header: list[str], grid: list[list[str]], header_line: int, columns: tuple[str, ...]
) -> dict[int, Row]:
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
