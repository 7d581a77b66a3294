"""The decorator behind every compiled function."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

F = TypeVar("F", bound=Callable[..., Any])

# Letting sums be reordered and fused is what allows SIMD. The other fast-math flags would
# assume that infinities never occur, and -inf is how a score forbids a tag.
_VECTORISE = {"reassoc", "contract"}


def kernel(function: F) -> F:
    """Compile on first call, release the GIL, and cache on disk if any cache is writable.

    The cache does not notice edits to a callee in another file: keep kernels beside their callees.
    """
    options: dict[str, Any] = {"nogil": True, "fastmath": _VECTORISE, "error_model": "numpy"}
    try:
        return cast(F, njit(cache=True, **options)(function))
    except RuntimeError:
        return cast(F, njit(**options)(function))
