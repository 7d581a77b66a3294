"""Let long work announce its progress without knowing who, if anyone, is watching."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TypeAlias

Advance: TypeAlias = Callable[[int], None]
Display: TypeAlias = Callable[[str, int | None], AbstractContextManager[Advance]]

_display: ContextVar[Display | None] = ContextVar("display", default=None)


def task(description: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """Open a task of `total` steps; call the function that it yields with the steps done."""
    display = _display.get()
    return display(description, total) if display else nullcontext(lambda steps: None)


@contextmanager
def shown_by(display: Display) -> Iterator[None]:
    """Send the tasks opened inside this block to `display`."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
