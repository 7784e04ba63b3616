"""Dates as people write them, in tables and in the names of folders. One that could be read two ways is refused."""

import re
from collections.abc import Iterable
from datetime import date
from typing import NamedTuple

from lesionkit.data.finding import folded
from lesionkit.errors import InputError

DAY_FIRST, MONTH_FIRST = ORDERS = ("dmy", "mdy")
# In English, French, German, Portuguese and Spanish. A name may be cut short, to three letters or more.
MONTHS = (
    "january janvier januar jänner janeiro enero",
    "february février februar fevereiro febrero",
    "march mars märz mrz março marzo",
    "april avril abril",
    "may mai maio mayo",
    "june juin juni junho junio",
    "july juillet juli julho julio",
    "august août agosto",
    "september septembre setembro septiembre",
    "october octobre oktober outubro octubre",
    "november novembre novembro noviembre",
    "december décembre dezember dezembro diciembre",
)
_MONTH_BY_NAME = {
    name[:length]: number
    for number, names in enumerate(MONTHS, 1)
    for name in names.split()
    for length in range(3, len(name) + 1)
    if name[:length] != "jui"
}

_GAP, _YEAR, _LETTER = r"[-_./ ]", r"(?P<year>(?:19|20)\d\d)", r"[^\W\d_]"
_NAME = rf"(?<!{_LETTER})(?P<name>{'|'.join(_MONTH_BY_NAME)})(?!{_LETTER})\.?"
_TH = r"(?:st|nd|rd|th|\.)?"
# A time of day, or a camera's counter, that follows a date.
_TIME = r"(?:[ _t-]*(?:at )?\d\d[._:-]\d\d[._:-]\d\d(?:\.\d+)?(?:[+-]\d\d_\d\d)?|[ _t-](?:\d{6,9}|0\d{3})(?!\d))?"
MAX_SHORT_YEAR_DAYS = 365
_FORMS = (
    rf"{_YEAR}(?:{_GAP}|年)(?P<month>\d\d?)(?:{_GAP}|月)(?P<day>\d\d?)",
    rf"{_YEAR}(?P<month>0[1-9]|1[0-2])(?P<day>[0-3]\d)",
    rf"(?P<day>\d\d?){_TH}{_GAP}*(?:de )?{_NAME},?{_GAP}*(?:de )?{_YEAR}",
    rf"{_NAME}{_GAP}*(?P<day>\d\d?){_TH},?{_GAP}+{_YEAR}",
    rf"(?P<first>\d\d?)(?P<gap>{_GAP})(?P<second>\d\d?)(?P=gap){_YEAR}",
)
IN_NAMES = [re.compile(rf"(?<!\d){form}(?!\d)") for form in _FORMS]
# In a name, a year of two digits could as well be a plot's number.
IN_CELLS = [*IN_NAMES, *(re.compile(rf"^{form.replace(_YEAR, '(?P<year>[0-9]{2})')}(?!\d)") for form in _FORMS[2:])]


class Day(NamedTuple):
    number: float  # only differences mean anything
    text: str  # an ISO date, or the number of days as it was given

    @property
    def is_date(self) -> bool:
        return "-" in self.text[1:]


UNDATED = Day(0, "")


def without_dates(name: str) -> str:
    name = folded(name)
    for pattern in IN_NAMES:
        name = re.sub(pattern.pattern + _TIME, " ", name)
    return name


def days_in_names(names: Iterable[str], order: str | None) -> dict[str, Day]:
    """For those of the names that hold a date."""
    found = {name: match for name in set(names) if (match := _search(IN_NAMES, name))}
    order = order or _order(found, "The name")
    return {name: day for name, match in found.items() if (day := _day(match, order))}


def days_in_cells(cells: Iterable[str], order: str | None, table: str) -> dict[str, Day]:
    """Each is a date, or else all are numbers of days."""
    texts = list(dict.fromkeys(cells))
    found = {text: match for text in texts if (match := _search(IN_CELLS, text))}
    order, days = order or _order(found, f"In {table}, the date"), {}
    if texts and all(re.fullmatch(r"\d\d?\.(0[1-9]|1[0-2])", text) for text in texts):
        raise InputError(f"In {table}, the date '{texts[0]}' has no year. Write dates as 2026-04-23.")
    for text in texts:
        if not found and re.fullmatch(r"-?\d{1,5}([.,]\d+)?", text):
            number = float(text.replace(",", "."))
            days[text] = Day(number, f"{number:g}")
        elif text in found and (day := _day(found[text], order)):
            days[text] = day
        else:
            raise InputError(f"In {table}, '{text}' is no date. Write all as 2026-04-23, or all as numbers of days.")
    short = [days[text].number for text, match in found.items() if len(match["year"]) == 2]
    if short and max(short) - min(short) > MAX_SHORT_YEAR_DAYS:
        raise InputError(f"In {table}, the dates span years, or have the year first. Write them as 2026-04-23.")
    return days


def _search(patterns: list[re.Pattern[str]], text: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.search(folded(text)) for pattern in patterns)), None)


def _order(found: dict[str, re.Match[str]], subject: str) -> str:
    """One day past the 12th settles it for all. Dates with dots have the day first."""
    numeric = {text: match for text, match in sorted(found.items()) if "first" in match.groupdict()}
    orders = {DAY_FIRST for match in numeric.values() if int(match["first"]) > 12}
    orders |= {MONTH_FIRST for match in numeric.values() if int(match["second"]) > 12}
    unclear = [text for text, m in numeric.items() if int(m["first"]) != int(m["second"]) and m["gap"] != "."]
    if len(orders) > 1:
        raise InputError(
            f"{subject}s have the day first in some and the month first in others. Write all as 2026-04-23."
        )
    if unclear and not orders:
        raise InputError(
            f"{subject} '{unclear[0]}' is ambiguous: the day or the month could be first. "
            "Write dates as 2026-04-23, or add --date-order dmy or mdy."
        )
    return orders.pop() if orders else DAY_FIRST


def _day(match: re.Match[str], order: str) -> Day | None:
    parts = match.groupdict()
    if "first" in parts:
        parts["day"], parts["month"] = (parts["first"], parts["second"])[:: 1 if order == DAY_FIRST else -1]
    if "name" in parts:
        parts["month"] = _MONTH_BY_NAME[parts["name"]]
    try:
        own = date(int(parts["year"]) + 2000 * (len(parts["year"]) == 2), int(parts["month"]), int(parts["day"]))
    except ValueError:
        return None
    return Day(own.toordinal(), own.isoformat())


def refuse_if_no_order(order: str | None) -> None:
    if order not in (None, *ORDERS):
        raise InputError(f"--date-order must be {' or '.join(ORDERS)}.")
