"""One signal ends a command soon and tidily, whatever its function and its workers are doing."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from seqrisk import InputError
from seqrisk._base.interrupts import stop_if_asked
from seqrisk._base.parallel import on_threads

ROOT = Path(__file__).parents[2]
FUNCTIONS = """
import asyncio, sys, time

def note():
    with open("calls", "a") as log:
        log.write(".")

def slow(words):
    note()
    time.sleep(0.02)
    return ["X"] * len(words)

def hanging(words):
    note()
    time.sleep(1000)

def stubborn(words):
    note()
    while True:
        try:
            time.sleep(1000)
        except BaseException:
            pass

async def awaiting(words):
    note()
    await asyncio.sleep(1000)

def leaving(words):
    sys.exit(0)
"""


def start(folder, *arguments):
    (folder / "taggers.py").write_text(FUNCTIONS)
    (folder / "new.txt").write_text("\n".join(f"word{n} and more" for n in range(40_000)))
    (folder / "out").mkdir()
    return subprocess.Popen(
        [sys.executable, "-m", "seqrisk", *arguments],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: [
            signal.signal(n, signal.SIG_DFL) for n in (signal.SIGINT, signal.SIGHUP)
        ],
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "flags", "name"),
    [
        ("slow", "--threads 4", "SIGINT"),
        ("slow", "--threads 2 --calls 4", "SIGHUP"),
        ("hanging", "--threads 4", "SIGINT"),
        ("stubborn", "--threads 1", "SIGTERM"),
        ("awaiting", "--threads 1 --calls 3", "SIGINT"),
    ],
)
def test_one_signal_stops_the_calls_and_removes_the_draft(tmp_path, function, flags, name):
    line = f"tag python:taggers:{function} new.txt --tags X,Y -o out/tagged.conll {flags}"
    process, calls = start(tmp_path, *line.split()), tmp_path / "calls"
    try:
        while process.poll() is None and not calls.exists():
            time.sleep(0.01)
        time.sleep(0.2)
        process.send_signal(getattr(signal, name))
        before = calls.stat().st_size
        assert process.wait(30) == 130
    finally:
        process.kill()
    assert calls.stat().st_size - before < 100  # Of 40,000, with room for a busy machine.
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.slow
def test_a_function_that_exits_does_not_pass_a_gate(tmp_path):
    line = "estimate python:taggers:leaving new.txt --fail-under accuracy=0.9"
    process = start(tmp_path, *line.split())
    assert "SystemExit" in process.communicate()[1]
    assert process.returncode == 2


def test_an_interrupt_stops_other_threads_and_waits_for_none_that_hangs():
    meeting, stopped, released = (
        threading.Barrier(3, timeout=30),
        *(threading.Event() for _ in "ab"),
    )

    def work(n):
        if n > 2:
            return
        meeting.wait()
        if n == 0:
            raise KeyboardInterrupt
        if n == 1:
            released.wait(60)
        try:
            while n == 2 and not released.wait(0.01):
                stop_if_asked()
        finally:
            stopped.set()

    with pytest.raises(KeyboardInterrupt):
        list(on_threads(work, range(3), 3))
    assert stopped.wait(30)
    assert any(thread.name == "seqrisk" for thread in threading.enumerate())
    released.set()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
@pytest.mark.parametrize("delay", [0.005, 0.02, 0.05])
def test_a_worker_that_dies_while_it_sends_is_reported(delay):
    script = f"""
import os, threading
from seqrisk.api.executor import on_processes

def work(n):
    result = bytes(200 << 20)
    threading.Timer({delay}, os.kill, [os.getpid(), 9]).start()
    return result

for result in on_processes(work, range(50), 2):
    pass
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=60
    )
    assert f"{InputError.__name__}: a worker process died" in done.stderr
