"""Time a job beside its peer on a machine whose speed drifts: by turns, taking medians."""

import multiprocessing
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Times:
    """Median seconds."""

    peer: float
    one: float  # Ours on one thread.
    two: float = np.nan  # On two.
    ceiling: float = np.nan  # The gain from two processes, which share nothing but the machine.

    def cells(self) -> list[str]:
        gains = self.one / self.two, self.ceiling
        ratios = ["" if np.isnan(gain) else f"{gain:.2f}" for gain in gains]
        return [f"{self.peer:.3g}", f"{self.one:.3g}", f"{self.peer / self.one:.2f}", *ratios]


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def race(
    peer: Callable[[], Any], ours: Callable[[int], Any], rounds: int, repeats: int = 1
) -> tuple[Times, Any, Any]:
    """Return the times, the peer's result and ours. `ours` takes the number of threads.

    Each round runs the peer once and ours `repeats` times in each way.
    """
    theirs, mine, alone = [], [], partial(ours, 1)
    alone()
    for _ in range(rounds):
        seconds, expected = timed(peer)
        theirs.append(seconds)
        for _ in range(repeats):
            (one, first), (two, second) = timed(alone), timed(partial(ours, 2))
            check(_same(first, second), "two threads changed the result")
            mine.append((one, two))
    trials = 3 if len(mine) > 2 else 1  # The longest jobs are repeated least.
    gains = [2 * _in_processes(alone, 1) / _in_processes(alone, 2) for _ in range(trials)]
    return Times(median(theirs), *np.median(mine, axis=0), median(gains)), expected, first


def race_on_one_thread(
    peer: Callable[[], tuple[float, Any]], ours: Callable[[], Any], rounds: int
) -> tuple[Times, Any, Any]:
    """Likewise, for a peer that returns its own time with its result."""
    times = []
    for _ in range(rounds):
        (theirs, expected), (mine, found) = peer(), timed(ours)
        times.append((theirs, mine))
    return Times(*np.median(times, axis=0)), expected, found


def check(holds: Any, problem: str) -> None:
    if not holds:
        raise SystemExit(problem)


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, list) and isinstance(one[0], np.ndarray):
        return np.array_equal(np.vstack(one), np.vstack(other))
    return one == other


def _in_processes(work: Callable[[], Any], count: int) -> float:
    """Return the mean time of so many copies of the work, run at once."""
    context = multiprocessing.get_context("fork")
    ready, times = context.Barrier(count), context.SimpleQueue()

    def run() -> None:
        work()  # A forked process first has to copy the pages that it writes to.
        ready.wait()
        times.put(timed(work)[0])

    processes = [context.Process(target=run) for _ in range(count)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
        check(process.exitcode == 0, "a timed process failed")
    return sum(times.get() for _ in processes) / count
