"""Run calls on threads, a bounded number at a time, with results in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice, pairwise, takewhile
from threading import Event
from typing import Any, ClassVar, TypeVar

import numpy as np

from seqrisk._base.errors import InputError

A = TypeVar("A")
R = TypeVar("R")


@dataclass(frozen=True)
class Executor:
    """Maps a function over batches, on threads. `api/executor.py` has processes and Dask."""

    threads: int = 1
    is_remote: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if not isinstance(self.threads, int | np.integer) or self.threads < 1:
            raise InputError(f"threads must be a whole number from 1 up, not {self.threads!r}.")

    def map(self, function: Callable[[A], R], arguments: Iterable[A]) -> Iterator[R]:
        return on_threads(function, arguments, self.threads)

    def reads_shards(self, sizes: Sequence[float]) -> bool:
        """Tell whether its workers had better read shards of so many bytes for themselves."""
        return False


def on_threads(function: Callable[[A], R], arguments: Iterable[A], threads: int) -> Iterator[R]:
    """Map on threads, which take turns to fetch the arguments.

    Were this thread to fetch them, one more would compete for the cores and the interpreter's lock.
    """
    _keep_freed_memory()
    if threads == 1:
        yield from map(function, arguments)
        return
    remaining = iter(arguments)

    def work(turn: Event, following: Event) -> list[R]:
        turn.wait()
        try:
            fetched = list(islice(remaining, 1))
        finally:
            following.set()
        return list(map(function, fetched))

    (first := Event()).set()
    turns = pairwise(chain([first], iter(Event, None)))
    with (
        ThreadPoolExecutor(threads, "seqrisk") as pool,
        closing(
            results_in_order((pool.submit(work, *pair) for pair in turns), 2 * threads)
        ) as results,
    ):
        yield from chain.from_iterable(takewhile(bool, results))


def shared_out(function: Callable[[A], R], arguments: Sequence[A], threads: int) -> list[R]:
    """Map over a few arguments that are at hand. This thread is one of those that work."""
    _keep_freed_memory()
    waiting, results = iter(range(len(arguments))), {}

    def work() -> None:
        try:
            for index in waiting:
                results[index] = function(arguments[index])
        finally:  # After an error or an interrupt, the others start nothing more.
            deque(waiting, maxlen=0)

    with ThreadPoolExecutor(threads, "seqrisk") as pool:
        helpers = [pool.submit(work) for _ in range(threads - 1)]
        work()
    for helper in helpers:
        helper.result()
    return [results[index] for index in range(len(arguments))]


def _keep_freed_memory() -> None:
    """Spare each batch from faulting in the pages that the last one gave back to the system.

    glibc keeps up to twice the largest block that it has freed, if that was under 32 MiB.
    """
    np.empty(31 << 20, np.uint8)


def results_in_order(futures: Iterable[Any], window: int) -> Generator[Any, None, None]:
    pending: deque[Any] = deque()
    try:
        for future in futures:
            pending.append(future)
            if len(pending) >= window:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in reversed(pending):  # The last first, as each may be waiting for its turn.
            future.cancel()
