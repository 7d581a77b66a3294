"""Choose where a call's batches are worked on: threads, forked processes or a Dask cluster."""

import math
import multiprocessing
import os
import pickle
import signal
import sys
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import Context
from dataclasses import dataclass
from itertools import chain, cycle, islice
from tempfile import TemporaryFile
from threading import Thread
from typing import Any, ClassVar, TypeVar

from seqrisk._base.errors import InputError, is_own_program, require
from seqrisk._base.parallel import Executor, on_threads, results_in_order

A = TypeVar("A")
R = TypeVar("R")

_CONNECT_SECONDS, _WORKER_SECONDS = 10, 300
_LEAST_CALLS = 4  # Fewer are over too soon to be worth it.
_OWN_THREADS = {"torch", "onnxruntime"}  # These can hang in a copy.
_function: Callable[[Any], Any]  # In a copy, what it is there to call.


def executor_for(threads: int, scheduler: Any, *, may_fork: bool) -> Executor:
    """Take whether the work is free of foreign code, which may not survive a fork."""
    if scheduler is not None:
        return Cluster(threads, scheduler)
    is_safe = may_fork and is_own_program.is_set() and _OWN_THREADS.isdisjoint(sys.modules)
    return (
        Processes(threads)
        if is_safe and threads > 1 and sys.platform == "linux"
        else Executor(threads)
    )


class Processes(Executor):
    """Forked copies of this process, which unlike threads do not share the interpreter's lock.

    A pool that starts new interpreters, such as loky, takes so long to import and load the kernels
    that two cores gain nothing on a few million tokens.
    """

    def map(self, function: Callable[[A], R], arguments: Iterable[A]) -> Iterator[R]:
        return on_processes(function, arguments, self.threads)

    def reads_shards(self, sizes: Sequence[float]) -> bool:
        """Only if all of them would then be busy."""
        return 2 * self.threads * max(sizes) <= sum(sizes) < math.inf


@dataclass(frozen=True)
class Cluster(Executor):
    """A Dask client, cluster or scheduler's address. `threads` serves the work that stays here."""

    scheduler: Any = None
    is_remote: ClassVar[bool] = True

    def map(self, function: Callable[[A], R], arguments: Iterable[A]) -> Iterator[R]:
        return on_cluster(function, arguments, self.scheduler)

    def reads_shards(self, sizes: Sequence[float]) -> bool:
        return True


def on_processes(function: Callable[[A], R], arguments: Iterable[A], count: int) -> Iterator[R]:
    """Do what `on_threads` does. Whatever `function` changes along the way may be lost.

    Each result comes back in a temporary file, since the pool would wait for ever for the rest of
    a long message from a worker that was killed while it sent it.
    """
    remaining = iter(arguments)
    if len(first := list(islice(remaining, _LEAST_CALLS))) < _LEAST_CALLS:
        yield from on_threads(function, first, count)
        return
    with ExitStack() as stack:
        files = [stack.enter_context(TemporaryFile()).fileno() for _ in range(2 * count)]
        pool = stack.enter_context(_forked(function, count))
        calls = (pool.submit(_call, *each) for each in zip(chain(first, remaining), cycle(files)))
        try:
            for file in results_in_order(calls, len(files)):
                result, error, raised = pickle.loads(os.pread(file, os.fstat(file).st_size, 0))
                for warning in raised:
                    warnings.warn(warning, stacklevel=1)
                if error:
                    raise error
                yield result
        except BrokenExecutor as error:
            raise InputError(
                "a worker process died, most likely for lack of memory; use fewer threads."
            ) from error


@contextmanager
def _forked(function: Callable[[Any], Any], count: int) -> Iterator[ProcessPoolExecutor]:
    """Yield a pool whose workers end as soon as the block does, or this process."""
    lifeline, held = multiprocessing.Pipe(duplex=False)
    fork = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(count, fork, _start, (function, lifeline, held))
    with pool, lifeline, held:
        before = signal.pthread_sigmask(signal.SIG_BLOCK, _interrupts())
        try:
            pool.submit(int)  # This forks, during which Python would swallow an interrupt.
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
        yield pool


def _interrupts() -> set[int]:
    return {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


def _start(function: Callable[[Any], Any], lifeline: Any, held: Any) -> None:
    """Interrupts stay blocked, but for the pool's own. The parent hears them, and tidies up."""
    global _function
    _function = function
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
    held.close()

    def end_with_parent() -> None:
        lifeline.poll(None)
        os._exit(1)

    Thread(target=end_with_parent, daemon=True).start()


def _call(argument: Any, file: int) -> int:
    result = failure = None
    with warnings.catch_warnings(record=True) as raised:
        try:
            result = Context().run(_function, argument)  # Without the parent's progress bars.
        except Exception as error:
            error.add_note(traceback.format_exc())
            failure = error
    with open(file, "wb", closefd=False) as stream:
        stream.seek(0)
        pickle.dump((result, failure, [warning.message for warning in raised]), stream, protocol=5)
        stream.truncate()
    return file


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
        tasks = (_submit(client, _call_remotely, shipped, cloudpickle.dumps(a)) for a in arguments)
        try:
            yield from results_in_order(tasks, 2 * sum(client.nthreads().values()) + 2)
        except require("distributed", "dask").KilledWorker as error:
            raise InputError(
                "the cluster's workers keep dying, most likely for lack of memory; give each "
                "more, or fewer threads."
            ) from error


def _call_remotely(function: Callable[[Any], R], argument: bytes) -> R:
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
