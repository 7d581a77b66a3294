"""The decorators behind every compiled function."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])

# Letting sums be reordered and fused is what allows SIMD. The other fast-math flags would
# assume that infinities never occur, and -inf is how a score forbids a tag.
_ARITHMETIC: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}


def kernel(function: F) -> F:
    """Compile on first call, release the GIL, and cache on disk if any cache is writable.

    The cache does not notice edits to a callee in another file: see docs/architecture.md.
    """
    try:
        return cast(F, njit(cache=True, nogil=True, **_ARITHMETIC)(function))
    except RuntimeError:
        return cast(F, njit(nogil=True, **_ARITHMETIC)(function))


def inlined(function: F) -> F:
    """Compile into the kernels that call it. It may not allocate, and so counts no references."""
    return register_jitable(forceinline=True, _nrt=False, **_ARITHMETIC)(function)
