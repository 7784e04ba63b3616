"""SQLite files that state their format's version."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from lesionkit.errors import InputError


@contextmanager
def transaction(path: Path, version: int, schema: str | None = None) -> Iterator[sqlite3.Connection]:
    """With a schema, it is for writing: other writers wait, and a file that is not there is made."""
    try:
        with closing(sqlite3.connect(path, timeout=30, isolation_level=None)) as database, database:
            database.execute("BEGIN IMMEDIATE" if schema else "BEGIN")
            [found] = database.execute("PRAGMA user_version").fetchone()
            if found > version:
                raise InputError(f"{path} is from a newer lesionkit. Upgrade lesionkit to use it.")
            if schema and not found:
                for statement in (*schema.split(";"), f"PRAGMA user_version = {version}"):
                    database.execute(statement)
            yield database
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", 0) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE):
            raise OSError(errno.ENOSPC, f"There is no room to write {path}") from error
        raise InputError(f"{path} cannot be used: {error}. If it is damaged, restore it from a copy.") from error
