"""The `seqrisk` command: its subcommands, and how errors become exit codes."""

import atexit
import gc
import logging
import os
import signal
import sys
import threading
import traceback
import warnings
from contextlib import suppress
from typing import Any

import click

from seqrisk._base import progress
from seqrisk._base.errors import InputError, SeqriskWarning, is_own_program, options_as_flags
from seqrisk._base.interrupts import interrupted
from seqrisk._base.version import __version__
from seqrisk.cli import (
    adapt,
    calibrate,
    compare,
    completion,
    convert,
    corpora,
    demo,
    estimate,
    inspect,
    sample,
    score,
    tag,
    train,
)
from seqrisk.cli.output import note, progress_bar, silence_stdout

BAD_INPUT, BUG, INTERRUPTED = 2, 3, 130
_SECONDS_TO_TIDY = 1.5  # After an interrupt.


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings(), progress.shown_by(progress_bar), options_as_flags():
                warnings.simplefilter("default", SeqriskWarning)
                warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
                return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
            silence_stdout()
            ctx.exit(0)
        except SystemExit as error:
            note(f"error: the tagger's code called sys.exit({error.code!r}).")
            ctx.exit(BAD_INPUT)
        except (InputError, OSError) as error:
            _end_if_interrupted(ctx, error)
            note(f"error: {error}")
            ctx.exit(BAD_INPUT)
        except MemoryError as error:
            note(
                f"error: out of memory ({str(error) or 'MemoryError'}); lower --threads, use less "
                "labelled text or fewer tags, or run on a machine with more memory."
            )
            ctx.exit(BAD_INPUT)
        except (KeyboardInterrupt, Exception) as error:
            _end_if_interrupted(ctx, error)
            note(f"{traceback.format_exc()}\nPlease report this bug in seqrisk {__version__}.")
            ctx.exit(BUG)


def _end_if_interrupted(ctx: click.Context, error: BaseException) -> None:
    if interrupted.is_set() or _is_interrupt(error):
        with suppress(OSError):  # After a hangup there is no terminal.
            note("interrupted")
        ctx.exit(INTERRUPTED)


def _is_interrupt(error: BaseException | None) -> bool:
    """An interrupt that strikes as a compiled kernel returns comes wrapped in a SystemError."""
    if error is None or isinstance(error, KeyboardInterrupt):
        return error is not None
    return _is_interrupt(error.__cause__ or error.__context__)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="seqrisk")
def cli() -> None:
    """Estimate and improve a tagger's accuracy on text that nobody has labelled.

    Exit codes: 0 success, 1 a failed gate, 2 bad input, 3 a bug.
    """


_ABOUT_TAGGERS = [demo, estimate, adapt, sample, calibrate, compare, score, tag, train]
_OTHERS = [inspect, convert, corpora, completion]
for _module in _ABOUT_TAGGERS + _OTHERS:
    cli.add_command(_module.command)


def main() -> None:
    # Work is spread over threads by batch; threads inside BLAS would only compete with them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(50_000)  # Importing and compiling make many objects, and few are garbage.
    atexit.register(gc.freeze)  # The last collections take a third of a small command's time.
    log = logging.getLogger("seqrisk")
    log.setLevel(logging.INFO)
    log.addHandler(logging.StreamHandler())
    _handle_interrupts()
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    is_own_program.set()
    cli(prog_name="seqrisk")


def _handle_interrupts() -> None:
    """End soon after Ctrl-C, `kill` or a hangup, with drafts and temporary files removed."""

    def on_signal(number: int, frame: Any) -> None:
        if interrupted.is_set():
            return  # Do not cut the tidying short.
        interrupted.set()
        # In case the user's code catches the exception, or has threads that never end.
        timer = threading.Timer(_SECONDS_TO_TIDY, atexit._run_exitfuncs)
        timer.daemon = True
        timer.start()
        raise KeyboardInterrupt

    @atexit.register  # The first to be registered is the last to run.
    def leave() -> None:
        if interrupted.is_set():  # A thread in compiled code can crash an orderly exit.
            os._exit(INTERRUPTED)

    for name in "SIGINT", "SIGTERM", "SIGHUP":
        number = getattr(signal, name, None)  # Windows has no SIGHUP.
        if number and signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, on_signal)
