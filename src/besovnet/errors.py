"""The exception and the warning that besovnet addresses to its users."""


class InputError(ValueError):
    """Data, a file or a setting cannot be used. The message names the cause and the remedy."""


class BesovWarning(UserWarning):
    """The work went ahead, but the result needs a second look."""
