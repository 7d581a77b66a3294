"""What users are told: the one exception and warning, how they name options, and missing extras."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from threading import Event
from typing import Any

is_own_program = Event()  # Set by the command line, and not when we are a library in another's.
_as_flags = Event()  # Unlike a context variable, it is seen by worker threads too.
_FLAGS = {"judges": "judge", "ignore_tags": "ignore-tag"}  # These flags are repeated.


class InputError(ValueError):
    """A file, model or argument cannot be used. The message names the cause and the remedy."""


class SeqriskWarning(UserWarning):
    """The work went on, but the user should know about this."""


def warn(message: str) -> None:
    """Issue a `SeqriskWarning`; the command line prints these to standard error."""
    warnings.warn(message, SeqriskWarning, stacklevel=3)


def option(keyword: str, value: str | bool | None = None) -> str:
    """Name an option in an error or a warning. What is stored, such as a result, must not vary."""
    if _as_flags.is_set():
        flag = _FLAGS.get(keyword, keyword.replace("_", "-"))
        return f"--{flag}" + (f" {value}" if isinstance(value, str) else "")
    return f"`{keyword}={value!r}`" if value else f"`{keyword}`"


@contextmanager
def options_as_flags() -> Iterator[None]:
    _as_flags.set()
    try:
        yield
    finally:
        _as_flags.clear()


def is_of(value: object, library: str) -> bool:
    """Tell an object's library by its classes, which imports nothing."""
    return any(kind.__module__.partition(".")[0] == library for kind in type(value).__mro__)


def require(module: str, extra: str) -> Any:
    """Return `module`, which the optional extra called `extra` installs."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"this needs {module}, which cannot be imported ({error}). "
            f'In your seqrisk checkout, run: pip install ".[{extra}]"'
        ) from error
