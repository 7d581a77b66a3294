"""The one exception and the one warning that users are meant to see."""

import warnings


class InputError(ValueError):
    """A file, model or argument cannot be used. The message names the cause and the remedy."""


class SeqriskWarning(UserWarning):
    """The work went on, but the user should know about this."""


def warn(message: str) -> None:
    """Issue a `SeqriskWarning`; the command line prints these to standard error."""
    warnings.warn(message, SeqriskWarning, stacklevel=3)
