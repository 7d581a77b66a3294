"""Results go to standard output; notes, warnings and progress to standard error."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import click

from seqrisk._base.display import plain, printable
from seqrisk._base.progress import Advance
from seqrisk.estimation.result import SCHEMA

if TYPE_CHECKING:
    from rich.progress import Progress

_MOST_INDENTED = 1 << 21  # Characters. Nobody reads more, and indenting it would take seconds.


def note(message: str) -> None:
    click.echo(printable(message), file=sys.stderr)


def silence_stdout() -> None:
    """After a broken pipe, keep the flush at exit from failing on it again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def print_json(record: Any) -> None:
    dumps = partial(json.dumps, {"schema": SCHEMA, **plain(record)}, allow_nan=False)
    click.echo(line if len(line := dumps()) > _MOST_INDENTED else dumps(indent=2))


@contextmanager
def progress_bar(description: str, total: int | None) -> Iterator[Advance]:
    """Show a bar while the block runs, but only to a person: a pipe or log file gets nothing."""
    if not sys.stderr.isatty():
        yield lambda steps: None
        return
    bars = _bars()
    task = bars.add_task(description, total=total)
    bars.start()
    try:
        yield lambda steps: bars.advance(task, steps)
    finally:
        bars.remove_task(task)
        if not bars.tasks:
            bars.stop()


@cache
def _bars() -> "Progress":
    from rich.console import Console
    from rich.progress import Progress

    return Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
