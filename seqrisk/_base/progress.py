"""Let long work announce its progress without knowing who, if anyone, is watching."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TypeAlias

from seqrisk._base.interrupts import stop_if_asked

Advance: TypeAlias = Callable[[int], None]
Display: TypeAlias = Callable[[str, int | None], AbstractContextManager[Advance]]

_display: ContextVar[Display | None] = ContextVar("display", default=None)


@contextmanager
def task(description: str, total: int | None = None) -> Iterator[Advance]:
    """Open a task of `total` steps; call the function that it yields with the steps done.

    That is also where a thread stops, if its work is no longer wanted.
    """
    display = _display.get()
    with display(description, total) if display else nullcontext(None) as show:

        def advance(steps: int) -> None:
            stop_if_asked()
            if show:
                show(steps)

        yield advance


@contextmanager
def shown_by(display: Display) -> Iterator[None]:
    """Send the tasks opened inside this block to `display`."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
