"""Let a message name an option as its reader typed it: a keyword in Python, a flag in a shell."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event

_as_flags = Event()  # Unlike a context variable, it is seen by worker threads too.
_FLAGS = {"judges": "judge", "ignore_tags": "ignore-tag"}  # These flags are repeated.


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
