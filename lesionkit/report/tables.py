"""Tables out, as CSV and XLSX. Users' text stays text in both."""

import csv
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import xlsxwriter

from lesionkit.severity.rows import PackedRows, Row

MAX_SHEET_ROWS = 1_000_000  # Excel stops at 1,048,576


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Row] | PackedRows


def write_csv(path: Path, table: Table) -> None:
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="", dir=path.parent) as text:
        writer = csv.writer(text)
        writer.writerow(table.columns)
        writer.writerows([_cell(column, row.get(column)) for column in table.columns] for row in table.rows)
        text.seek(0)
        # Excel garbles accents without a byte-order mark. Plain ASCII goes without, since some programs trip on it.
        is_plain = all(map(str.isascii, text))
        text.seek(0)
        with path.open("w", encoding="utf-8" if is_plain else "utf-8-sig", newline="") as file:
            shutil.copyfileobj(text, file)


def _cell(column: str, value: str | float | None) -> str | float | None:
    if isinstance(value, str):
        return (
            "'" + value if value.startswith(("\t", "\r")) or value.lstrip().startswith(("=", "+", "-", "@")) else value
        )
    return f"{value:.4f}" if value is not None and "_pct" in column else value


def write_xlsx(path: Path, tables: Mapping[str, Table]) -> None:
    try:
        _write_workbook(path, tables)
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from error  # the OSError that it wraps, such as a full disk


def _write_workbook(path: Path, tables: Mapping[str, Table]) -> None:
    with xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": path.parent}) as workbook:
        bold, two_decimals = workbook.add_format({"bold": True}), workbook.add_format({"num_format": "0.00"})
        for name, table in tables.items():
            rows = iter(table.rows)
            for part, start in enumerate(range(0, max(1, len(table.rows)), MAX_SHEET_ROWS), 1):
                sheet = workbook.add_worksheet(name if part == 1 else f"{name} {part}")
                count = min(MAX_SHEET_ROWS, len(table.rows) - start)
                first = list(islice(rows, min(200, count)))
                for index, column in enumerate(table.columns):
                    width = max(len(str(text or "")) for text in (column, *(row.get(column) for row in first)))
                    sheet.set_column(index, index, min(width + 3, 100), two_decimals if "_pct" in column else None)
                    sheet.write_string(0, index, column, bold)
                for line, row in enumerate(islice(chain(first, rows), count), 1):
                    for index, value in enumerate(map(row.get, table.columns)):
                        if value not in (None, ""):
                            (sheet.write_string if isinstance(value, str) else sheet.write_number)(line, index, value)
                sheet.freeze_panes(1, 1)
                sheet.autofilter(0, 0, count, len(table.columns) - 1)
