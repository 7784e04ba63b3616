"""A trial's layout: each plot's treatment, block and place in the field."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from lesionkit.data.finding import folded
from lesionkit.data.tables import MISSING, Row, read_table
from lesionkit.errors import InputError

OTHER_NAMES = {
    "plot": ("plot_id", "plot_name", "plot_no", "plot_number", "unique_id", "observation_unit_db_id"),
    "treatment": ("trt", "treatment_name", "variety", "cultivar", "genotype", "entry"),
    "block": ("blk", "block_id", "block_no"),
    "column": ("col", "range"),
    "rep": ("replicate", "replication"),
}
PLOT_WORD = "plot"
WORD = re.compile(r"\d+|[^\W\d_]+")

Key = tuple[str, ...]


def words_of(text: str) -> Key:
    """Runs of letters and of digits, so that `Plot-07` and `plot 7` are alike. Excel drops leading zeros."""
    return tuple(word.lstrip("0") or "0" for word in WORD.findall(folded(text)))


def key_of(plot_name: str) -> Key:
    words = words_of(re.sub(r"^(\d+)\.0$", r"\1", plot_name))
    return words[1:] if words[1:] and words[0] == PLOT_WORD else words


@dataclass(frozen=True)
class Plot:
    name: str
    treatment: str
    block: str | None = None
    row: str | None = None
    column: str | None = None


@dataclass(frozen=True)
class Layout:
    plots: dict[Key, Plot]
    by_key: dict[Key, Plot]  # by every name that a plot has, such as its number and its id
    has_unused_reps: bool = False  # a column `rep`, which may or may not mean blocks

    @property
    def treatments(self) -> list[str]:
        return list(dict.fromkeys(plot.treatment for plot in self.plots.values()))

    def treatment_called(self, name: str) -> str:
        found = next((own for own in self.treatments if folded(own) == folded(name)), None)
        if found is None:
            raise InputError(f"No treatment is called '{name}'. Choose from: {', '.join(self.treatments[:30])}.")
        return found


def read_layout(path: Path) -> Layout:
    rows = read_table(path, ("plot", "treatment"), ("block", "row", "column", "rep", *OTHER_NAMES["plot"]), OTHER_NAMES)
    _nest_blocks(list(rows.values()))
    plots: dict[Key, Plot] = {}
    spellings: dict[tuple[str, str], str] = {}
    for line, row in rows.items():
        if not key_of(row["plot"]) or not row["treatment"]:
            raise InputError(f"Line {line} of {path} lacks a plot or a treatment. Fill it in, or take the line out.")
        cells = {
            column: spellings.setdefault((column, " ".join(folded(text).split())), text)
            for column, text in row.items()
            if column == "treatment" or (column in ("block", "row", "column") and text.casefold() not in MISSING)
        }
        first = plots.setdefault(key_of(row["plot"]), Plot(row["plot"], **cells))
        if first != Plot(first.name, **cells):
            raise InputError(
                f"Line {line} of {path} has the plot '{row['plot']}' again, with other details. "
                "Give each plot a name of its own, also across blocks."
            )
    blockless = [plot.name for plot in plots.values() if plot.block is None]
    if 0 < len(blockless) < len(plots):
        raise InputError(f"The plot '{blockless[0]}' in {path} has no block, and others have. Fill in each plot's.")
    return Layout(
        plots,
        _other_keys(list(rows.values()), plots) | plots,
        bool(blockless) and any(row.get("rep") for row in rows.values()),
    )


def _nest_blocks(rows: list[Row]) -> None:
    """In a lattice, blocks are numbered from 1 within each replicate."""
    pairs = {(row["rep"], row["block"]) for row in rows if row.get("rep") and row.get("block")}
    if len(pairs) > len({block for _, block in pairs}):
        for row in rows:
            row["block"] = row["block"] and f"{row['rep']}/{row['block']}"


def _other_keys(rows: list[Row], plots: dict[Key, Plot]) -> dict[Key, Plot]:
    """From further columns of ids, where those name one plot each."""
    owners = defaultdict(set)
    for row in rows:
        for column in row.keys() & OTHER_NAMES["plot"]:
            owners[key_of(row[column])].add(plots[key_of(row["plot"])])
    return {key: own.pop() for key, own in owners.items() if key and len(own) == 1}
