"""Run calls on threads, a bounded number at a time, with results in order."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, pairwise, takewhile
from queue import SimpleQueue
from threading import Event, Thread
from typing import Any, ClassVar, TypeVar

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk._base.interrupts import stop_signs

A = TypeVar("A")
R = TypeVar("R")

# How long calls that are under way get to finish. Their answers may have been paid for.
_SECONDS_AFTER_ERROR, _SECONDS_AFTER_INTERRUPT = 30.0, 0.5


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
    with _thread_pool(threads) as submit:
        futures = (submit(partial(work, *pair)) for pair in turns)
        with closing(results_in_order(futures, 2 * threads)) as results:
            yield from chain.from_iterable(takewhile(bool, results))


def shared_out(function: Callable[[A], R], arguments: Sequence[A], threads: int) -> list[R]:
    """Map over arguments that are at hand. This thread is one of those that work."""
    _keep_freed_memory()
    waiting, results = iter(range(len(arguments))), {}

    def work() -> None:
        try:
            for index in waiting:
                results[index] = function(arguments[index])
        finally:  # After an error or an interrupt, the others start nothing more.
            deque(waiting, maxlen=0)

    n_helpers = max(min(threads, len(arguments)) - 1, 0)
    with _thread_pool(n_helpers) as submit:
        helpers = [submit(work) for _ in range(n_helpers)]
        work()
        for helper in helpers:
            helper.result()
    return [results[index] for index in range(len(arguments))]


@contextmanager
def _thread_pool(size: int) -> Iterator[Callable[[Callable[[], Any]], Future[Any]]]:
    """Yield a function that submits a call. When the block ends, the calls are asked to stop.

    `ThreadPoolExecutor` would wait for a call that hangs, here and again when the program ends.
    """
    calls: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
    signs = (*stop_signs.get(), stop := Event())

    def serve() -> None:
        stop_signs.set(signs)
        for future, call in iter(calls.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(call())
                except BaseException as error:
                    future.set_exception(error)

    def submit(call: Callable[[], Any]) -> Future[Any]:
        calls.put((future := Future[Any](), call))
        return future

    threads = [Thread(target=serve, name="seqrisk", daemon=True) for _ in range(size)]
    for thread in threads:
        thread.start()
    patience = _SECONDS_AFTER_ERROR
    try:
        yield submit
    except KeyboardInterrupt:
        patience = _SECONDS_AFTER_INTERRUPT
        raise
    finally:
        stop.set()
        for _ in threads:
            calls.put(None)
        deadline = time.monotonic() + patience
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))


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
