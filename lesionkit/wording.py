"""Small helps for writing messages."""

from collections.abc import Sequence

MAX_NAMED = 3


def counted(count: int, singular: str, plural: str = "") -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def some_of(names: Sequence[str], separator: str = ", ") -> str:
    more = len(names) - MAX_NAMED
    return separator.join(names[:MAX_NAMED]) + (f" and {more:,} more" if more > 0 else "")
