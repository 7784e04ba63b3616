"""The errors that a user can put right."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """A request that we refuse. The message gives the cause and the remedy."""


class UnreadablePhotoError(InputError):
    """One photo that cannot be read. A run records it and measures the rest."""


@contextmanager
def needing_photo(name: str) -> Iterator[None]:
    """For work that cannot go on without this photo."""
    try:
        yield
    except UnreadablePhotoError as error:
        raise InputError(f"{name} cannot be read: {error}.") from error
