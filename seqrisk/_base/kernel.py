"""The decorators behind every compiled function."""

import logging
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, TypeVar, cast

from numba import njit
from numba.core import event
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])
_log = logging.getLogger(__name__)

# Letting sums be reordered and fused is what allows SIMD. The other fast-math flags would
# assume that infinities never occur, and -inf is how a score forbids a tag.
_OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
_OPTIONS["no_cfunc_wrapper"] = True  # Nothing calls a kernel from C, so compile no entry for that.
# Allocating and counting references would take a third of the time that compiling does.
_OPTIONS["_nrt"] = False


def kernel(function: F) -> F:
    """Compile on first call, release the GIL, and cache on disk if any cache is writable.

    A kernel cannot allocate: it is handed the arrays for its results and its scratch work.
    The cache does not notice edits to a callee in another file: see docs/architecture.md.
    """
    try:
        return cast(F, njit(cache=True, nogil=True, **_OPTIONS)(function))
    except RuntimeError:
        return cast(F, njit(nogil=True, **_OPTIONS)(function))


def inlined(function: F) -> F:
    """Compile into the kernels that call it."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


class _OnFirstCompile(event.Listener):
    """Acts as soon as one of our kernels is not found in the cache."""

    def __init__(self, action: Callable[[], object]) -> None:
        self._waiting = [action]

    def on_start(self, started: event.Event) -> None:
        if self._waiting and started.data["dispatcher"].__module__.startswith("seqrisk."):
            self._waiting.pop()()

    def on_end(self, ended: event.Event) -> None:
        pass


@contextmanager
def compiling_ahead(module: str) -> Iterator[None]:
    """If the block starts to compile, run this module in another process, to fill the cache."""

    def start() -> None:
        with suppress(OSError):
            command, silent = [sys.executable, "-P", "-m", module], subprocess.DEVNULL
            helper = subprocess.Popen(command, stdin=silent, stdout=silent, stderr=silent)
            stack.enter_context(helper)
            stack.callback(helper.terminate)

    with ExitStack() as stack, event.install_listener("numba:compile", _OnFirstCompile(start)):
        yield


_NOTE = "Compiling for this processor. That takes some seconds, and is kept for later."
event.register("numba:compile", _OnFirstCompile(partial(_log.info, _NOTE)))
