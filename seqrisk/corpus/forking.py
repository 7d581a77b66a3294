"""Map on forked copies of this process, which unlike threads do not share the interpreter's lock.

Not every program survives a fork, so only our own command is ever forked.
"""

import multiprocessing
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import closing
from contextvars import Context
from itertools import chain, islice
from threading import Thread
from typing import Any, TypeVar

from seqrisk._base import program
from seqrisk._base.errors import InputError
from seqrisk.corpus.parallel import in_order, on_threads

A = TypeVar("A")
R = TypeVar("R")

_INTERRUPTS = {signal.SIGINT, signal.SIGTERM}
_LEAST_CALLS = 4  # Fewer are over too soon to be worth it.
_OWN_THREADS = {"torch", "onnxruntime"}  # These can hang in a copy.
_function: Callable[[Any], Any]  # In a copy, what it is there to call.


def is_possible() -> bool:
    is_safe = program.is_ours.is_set() and _OWN_THREADS.isdisjoint(sys.modules)
    return is_safe and sys.platform == "linux"


def on_processes(function: Callable[[A], R], arguments: Iterable[A], count: int) -> Iterator[R]:
    """Do what `on_threads` does. Whatever `function` changes along the way may be lost."""
    remaining = iter(arguments)
    if len(first := list(islice(remaining, _LEAST_CALLS))) < _LEAST_CALLS:
        yield from on_threads(function, first, count)
        return
    with ProcessPoolExecutor(
        count, multiprocessing.get_context("fork"), _start, (function,)
    ) as pool:
        before = signal.pthread_sigmask(signal.SIG_BLOCK, _INTERRUPTS)
        try:
            pool.submit(int)  # This forks, during which Python would swallow an interrupt.
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
        calls = (pool.submit(_call, argument) for argument in chain(first, remaining))
        try:
            with closing(in_order(calls, 2 * count)) as results:
                for result, raised in results:
                    for warning in raised:
                        warnings.warn(warning, stacklevel=1)
                    yield result
        except BrokenExecutor as error:
            raise InputError(
                "a worker process died, most likely for lack of memory; use fewer threads."
            ) from error


def _start(function: Callable[[Any], Any]) -> None:
    global _function
    _function = function
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The original hears it too, and tidies up.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _INTERRUPTS)
    Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _call(argument: Any) -> tuple[Any, list[Any]]:
    with warnings.catch_warnings(record=True) as raised:
        result = Context().run(_function, argument)  # Without the original's progress bars.
    return result, [warning.message for warning in raised]
