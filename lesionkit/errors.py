"""The errors that a user can put right."""


class InputError(Exception):
    """A request that we refuse. The message gives the cause and the remedy."""


class UnreadablePhotoError(InputError):
    """One photo that cannot be read. A run records it and measures the rest."""
