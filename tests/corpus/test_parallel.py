import threading
from itertools import count

import pytest

from seqrisk._base.parallel import on_threads, shared_out


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_results_come_in_order_and_then_a_fault_in_the_arguments(threads):
    def arguments():
        yield from range(50)
        raise ValueError("line 51")

    results = on_threads(lambda n: [n] * (n % 2), arguments(), threads)
    assert [next(results) for _ in range(50)] == [[n] * (n % 2) for n in range(50)]
    with pytest.raises(ValueError, match="line 51"):
        next(results)


@pytest.mark.parametrize("threads", [1, 3])
def test_shared_out_work_comes_back_in_order_or_with_its_fault(threads):
    meeting = threading.Barrier(threads, timeout=30)
    assert shared_out(lambda n: (meeting.wait(), n)[1], range(6), threads) == list(range(6))
    with pytest.raises(ZeroDivisionError):
        shared_out(lambda n: 1 / (n - 4), range(6), threads)


def test_threads_work_at_once():
    meeting = threading.Barrier(2, timeout=30)
    assert sorted(on_threads(lambda _: meeting.wait(), range(2), 2)) == [0, 1]


def test_stopping_early_leaves_no_thread_and_reads_little_further():
    before, arguments = threading.active_count(), count()
    results = on_threads(str, arguments, 2)
    assert next(results) == "0"
    results.close()
    assert next(arguments) <= 4
    assert threading.active_count() == before
