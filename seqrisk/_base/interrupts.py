"""Stop work that runs on other threads, which Ctrl-C does not reach."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Event, RLock

_POLL_SECONDS = 0.1

interrupted = Event()  # Set by the command line, for all threads.
stop_signs: ContextVar[tuple[Event, ...]] = ContextVar("stop_signs", default=(interrupted,))


def is_asked_to_stop() -> bool:
    """Tell whether nobody waits for this thread's work any longer."""
    return any(map(Event.is_set, stop_signs.get()))


def stop_if_asked() -> None:
    if is_asked_to_stop():
        raise KeyboardInterrupt


@contextmanager
def holding(lock: RLock) -> Iterator[None]:
    """Take the lock, unless asked to stop first."""
    while not lock.acquire(timeout=_POLL_SECONDS):
        stop_if_asked()
    try:
        stop_if_asked()
        yield
    finally:
        lock.release()
