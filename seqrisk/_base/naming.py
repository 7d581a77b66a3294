"""Let a message name an option as its reader typed it: a keyword in Python, a flag in a shell."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_as_flags = ContextVar("as_flags", default=False)


def option(keyword: str, value: str | None = None) -> str:
    """Name an option in an error or a warning. What is stored, such as a result, must not vary."""
    if _as_flags.get():
        return f"--{keyword.replace('_', '-')}" + (f" {value}" if value else "")
    return f"`{keyword}={value!r}`" if value else f"`{keyword}`"


@contextmanager
def options_as_flags() -> Iterator[None]:
    token = _as_flags.set(True)
    try:
        yield
    finally:
        _as_flags.reset(token)
