"""Fingerprint a function by its code and the data within its reach, alike in every process."""

import sys
from collections.abc import Iterator, Set
from functools import partial
from numbers import Number
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from seqrisk.taggers.adapters.foreign import calling, digest, torch_parts
from seqrisk.taggers.adapters.sklearn import from_sklearn_crfsuite

_DEPTH = 6  # Steps from the function. Further off lies more of libraries than of the model.


def state_digest(function: Any) -> str:
    """Hash what `function` is made of; a string in its attribute `fingerprint` overrides that."""
    with calling("cannot fingerprint the function", "set its attribute `fingerprint` to a string"):
        return digest(_parts(function, _DEPTH, {}))


def _parts(value: Any, depth: int, seen: dict[int, Any]) -> Iterator[Any]:
    """Yield strings and arrays. Pickles would not do: they hold addresses and the order of sets."""
    if value is None or isinstance(value, str | bytes | Number):
        yield repr(value)
    elif isinstance(value, Set):
        yield from sorted(digest(_parts(item, depth - 1, {})) for item in value)
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield value.tobytes()
    elif depth > 0 and id(value) not in seen:
        seen[id(value)] = value  # Holding it keeps its id from being used again.
        for member in _members(value):
            yield from _parts(member, depth - 1, seen)


def _members(value: Any) -> list[Any]:
    torch = sys.modules.get("torch")
    if isinstance(value, dict):
        plain = [item for item in value.items() if isinstance(item[0], str)]
        others = [item for item in value.items() if not isinstance(item[0], str)]
        return [member for item in sorted(plain, key=lambda i: i[0]) + others for member in item]
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, ModuleType | type):
        return [value.__name__]
    if isinstance(stated := _stated(value), str):
        return [stated]
    if isinstance(value, FunctionType):
        return _function_members(value)
    if isinstance(value, CodeType):
        return [value.co_code, *value.co_names, *value.co_consts]
    if isinstance(value, MethodType):
        return [value.__self__, value.__func__.__qualname__]
    if isinstance(value, partial):
        return [value.func, *value.args, value.keywords]
    if torch and isinstance(value, torch.nn.Module):
        return [digest(torch_parts(value))]
    if torch and isinstance(value, torch.Tensor):
        return [value.detach().cpu().double().numpy()]
    library = str(type(value).__module__).partition(".")[0]
    if library == "sklearn_crfsuite" and hasattr(value, "modelfile"):  # A temporary file.
        return [from_sklearn_crfsuite(value).fingerprint]
    if library in sys.stdlib_module_names:
        return [getattr(value, "__wrapped__", None)]  # Locks, loggers and caches are no model.
    return [type(value).__qualname__, *getattr(value, "__dict__", {}).values()]


def _stated(value: Any) -> Any:
    """Return the attribute `fingerprint`, without waking any `__getattr__` of a lazy object."""
    if hasattr(type(value), "fingerprint"):
        return value.fingerprint
    return getattr(value, "__dict__", {}).get("fingerprint")


def _function_members(function: FunctionType) -> list[Any]:
    names = sorted(_names(function.__code__) & function.__globals__.keys())
    cells = [cell for cell in function.__closure__ or () if cell != CellType()]  # Not empty ones.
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
