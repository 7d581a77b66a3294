"""How release 0.2 fingerprinted a function, so that the estimators that it saved are recognised.

Nothing here may change. The adapters of spaCy and transformers have since only added to theirs.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Set
from functools import partial
from numbers import Number
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

_DEPTH = 6


def function_digest_0_2(
    function: Any,
    digest: Callable[[Iterable[Any]], str],
    model_parts: Callable[[Any], list[Any] | None],
) -> str:
    """Take what hashes strings and arrays, and what stands for a torch or CRFsuite model."""

    def parts(value: Any, depth: int, seen: dict[int, Any]) -> Iterator[Any]:
        if value is None or isinstance(value, str | bytes | Number):
            yield repr(value)
        elif isinstance(value, Set):
            yield from sorted(digest(parts(item, depth - 1, {})) for item in value)
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            yield value.tobytes()
        elif depth > 0 and id(value) not in seen:
            seen[id(value)] = value
            for member in _members(value, model_parts):
                yield from parts(member, depth - 1, seen)

    return digest(parts(function, _DEPTH, {}))


def _members(value: Any, model_parts: Callable[[Any], list[Any] | None]) -> list[Any]:
    if isinstance(value, dict):
        plain = [item for item in value.items() if isinstance(item[0], str)]
        others = [item for item in value.items() if not isinstance(item[0], str)]
        return [member for item in sorted(plain, key=lambda i: i[0]) + others for member in item]
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, ModuleType | type):
        return [value.__name__]
    attributes = getattr(value, "__dict__", {})
    is_declared = hasattr(type(value), "fingerprint")
    stated = value.fingerprint if is_declared else attributes.get("fingerprint")
    if isinstance(stated, str):
        return [stated]
    if isinstance(value, FunctionType):
        return _function_members(value)
    if isinstance(value, CodeType):
        return [value.co_code, *value.co_names, *value.co_consts]
    if isinstance(value, MethodType):
        return [value.__self__, value.__func__.__qualname__]
    if isinstance(value, partial):
        return [value.func, *value.args, value.keywords]
    if (weights := model_parts(value)) is not None:
        return weights
    if str(type(value).__module__).partition(".")[0] in sys.stdlib_module_names:
        return [getattr(value, "__wrapped__", None)]
    return [type(value).__qualname__, *attributes.values()]


def _function_members(function: FunctionType) -> list[Any]:
    names = sorted(_names(function.__code__) & function.__globals__.keys())
    cells = [cell for cell in function.__closure__ or () if cell != CellType()]
    return [
        function.__code__,
        *(function.__defaults__ or ()),
        *(function.__kwdefaults__ or {}).values(),
        *(cell.cell_contents for cell in cells),
        *(function.__globals__[name] for name in names),
    ]


def _names(code: CodeType) -> set[str]:
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)
