"""Time a job beside its peer on a machine whose speed drifts: by turns, taking medians."""

import resource
import time
from collections.abc import Callable
from statistics import median
from typing import Any, NamedTuple, TypeAlias

Work: TypeAlias = Callable[[], Any]
Timer: TypeAlias = Callable[[Work], tuple[float, Any]]


class Times(NamedTuple):
    """Median seconds."""

    peer: float
    ours: float


def timed(work: Work) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def cpu_timed(work: Work) -> tuple[float, Any]:
    """Count only the processor's time, with that of child processes."""

    def clock() -> float:
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start = clock()
    result = work()
    return clock() - start, result


def race(
    peer: Work, ours: Work, rounds: int, repeats: int = 1, timer: Timer = cpu_timed
) -> tuple[Times, Any, Any]:
    """Return the times, the peer's result and ours. Each round runs ours `repeats` times."""
    theirs, mine = [], []
    for _ in range(rounds):
        seconds, expected = timer(peer)
        theirs.append(seconds)
        for _ in range(repeats):
            seconds, found = timer(ours)
            mine.append(seconds)
    return Times(median(theirs), median(mine)), expected, found


def check(holds: Any, problem: str) -> None:
    if not holds:
        raise SystemExit(problem)
