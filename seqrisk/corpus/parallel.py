"""Run calls on threads or on a Dask cluster, a bounded number at a time, with results in order."""

import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import chain, islice, pairwise, takewhile
from threading import Event
from typing import Any, TypeVar

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk._base.extras import require

A = TypeVar("A")
R = TypeVar("R")

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 300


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
        closing(in_order((pool.submit(work, *pair) for pair in turns), 2 * threads)) as results,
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


def on_cluster(function: Callable[[A], R], arguments: Iterable[A], scheduler: Any) -> Iterator[R]:
    """Map over a Dask client, cluster or scheduler address. Each worker gets `function` once."""
    with _client(scheduler) as client:
        cloudpickle = require("cloudpickle", "dask")
        try:
            payload = cloudpickle.dumps(function)
        except Exception as error:  # Any object can raise anything while it is pickled.
            raise InputError(
                f"the tagger cannot be sent to the cluster ({error}); use threads instead."
            ) from error
        # A task and not scattered data, so that Dask can remake it when a worker dies.
        shipped = _submit(client, _unpacked, payload)
        # Pickling them here keeps Dask from taking the arguments apart in search of other tasks.
        tasks = (_submit(client, _call, shipped, cloudpickle.dumps(a)) for a in arguments)
        try:
            yield from in_order(tasks, 2 * sum(client.nthreads().values()) + 2)
        except require("distributed", "dask").KilledWorker as error:
            raise InputError(
                "the cluster's workers keep dying, most likely for lack of memory; give each "
                "more, or fewer threads."
            ) from error


def _keep_freed_memory() -> None:
    """Spare each batch from faulting in the pages that the last one gave back to the system.

    glibc keeps up to twice the largest block that it has freed, if that was under 32 MiB.
    """
    np.empty(31 << 20, np.uint8)


def _call(function: Callable[[Any], R], argument: bytes) -> R:
    return function(_unpacked(argument))


def _unpacked(payload: bytes) -> Any:
    """Functions and classes travel by name, so this imports the user's modules on a worker."""
    try:
        return require("cloudpickle", "dask").loads(payload)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"the cluster's workers cannot import the tagger's code ({error}); install that "
            "module on each, or put its folder on their PYTHONPATH."
        ) from error


def _submit(client: Any, *call: Any) -> Any:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(*call, pure=False)


def in_order(futures: Iterable[Any], window: int) -> Generator[Any, None, None]:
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


@contextmanager
def _client(scheduler: Any) -> Iterator[Any]:
    distributed = require("distributed", "dask")
    is_ours = not isinstance(scheduler, distributed.Client)
    try:
        client = scheduler
        if isinstance(scheduler, str):  # A client would hang on a protocol that Dask lacks.
            distributed.comm.get_address_host(scheduler)
        if is_ours:
            client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, TypeError, ValueError) as error:
        raise InputError(
            f"cannot reach a Dask scheduler at {scheduler} ({error}); start one with "
            "`dask scheduler`, and give the address that it prints."
        ) from error
    try:
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError as error:
            raise InputError(
                "the Dask cluster has no workers; run `dask worker ADDRESS`."
            ) from error
        yield client
    finally:
        if is_ours:
            client.close()
