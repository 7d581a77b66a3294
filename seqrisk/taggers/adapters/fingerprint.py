"""Fingerprint a function by its code and the data within its reach, alike in every process.

Following references cannot find everything, so the source of the user's modules counts as well,
and what was met but could not be hashed is listed.
"""

import copyreg
import dis
import hashlib
import inspect
import os
import re
import sys
from collections.abc import Callable, Iterator, Set
from contextlib import suppress
from functools import partial
from io import IOBase
from numbers import Number
from operator import methodcaller
from pathlib import Path, PurePath
from types import CellType, CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np

from seqrisk._base.errors import is_of, warn
from seqrisk.migrations.fingerprints import function_digest_0_2
from seqrisk.taggers.adapters import spacy_pipelines
from seqrisk.taggers.adapters.foreign import calling, digest, is_older_fingerprint, torch_parts
from seqrisk.taggers.adapters.own_code import OwnCode

ADOPTING = "same-as:"  # A stated fingerprint that starts so names an earlier one.

_DEPTH = 100  # References in a row.
_LIBRARY_DEPTH = 4  # Libraries' objects within each other. Further in lies no more of the model.
_LONGEST_PATH = 1000
# These modules' objects differ from run to run, and are no part of a model.
_MACHINERY = re.compile(
    "asyncio|concurrent|contextvars|itertools|logging|multiprocessing|queue|random|thread(ing)?"
    "|tqdm|weakref(set)?"
)
# What lies behind these modules cannot be seen from here.
_CONNECTIONS = re.compile(
    "aiohttp|botocore|grpc|http|httpx2?|requests|socket|sqlite3|ssl|subprocess|urllib3?"
)
_READS = {"open", "load", "loadtxt", "read_bytes", "read_csv", "read_text"}
_WRITES = {"dump", "save", "to_csv", "write", "write_bytes", "write_text", "writelines", "writer"}


class Fingerprint:
    """A string in the function's attribute `fingerprint` takes the place of all that is hashed."""

    def __init__(self, function: Any) -> None:
        self._function, root = function, getattr(function, "func", function)
        module = str(getattr(root, "__module__", ""))
        self.name = f"{module}:{getattr(root, '__qualname__', type(root).__qualname__)}"
        self._code = OwnCode(module)
        self._files: dict[Path, str] = {}
        self.left_out: set[str] = set()
        self.value = self.now()

    def now(self) -> str:
        """Hash the function's data as they are now, with its files as they were at first."""
        stated = _stated(self._function) or _stated(getattr(self._function, "__self__", None))
        if stated and stated.startswith(ADOPTING):
            return stated.removeprefix(ADOPTING)
        with _hashing():
            if _stated(self._function):
                return digest([repr(stated)])
            walk = _Walk(self._code)
            state = digest(walk.parts(self._function, _DEPTH, _LIBRARY_DEPTH))
            files = [self._file_digest(path, walk) for path in walk.files]
            self.left_out |= walk.left_out
            return digest([state, *files, *self._code.digests(walk.modules)])

    def matches(self, saved: str, as_saved: Callable[[str], str] = str) -> bool:
        """Tell whether an estimator was saved for this function, and warn of what is not checked.

        Args:
            as_saved: turns the function's fingerprint into its tagger's.
        """
        if as_saved(self.value) == saved:
            self.warn_of_gaps()
            return True
        return is_older_fingerprint(saved, [as_saved(self.of_release_0_2())])

    def of_release_0_2(self) -> str:
        with _hashing():
            return function_digest_0_2(self._function, digest, _model_parts)

    def warn_of_gaps(self) -> None:
        if self.left_out:
            warn(
                f"the fingerprint of {self.name} leaves out {', '.join(sorted(self.left_out))}. A "
                "change there goes unnoticed, so give the function a version, and raise it with "
                'each change: function.fingerprint = "v1".'
            )

    def _file_digest(self, path: Path, walk: "_Walk") -> str:
        """A file counts if the code reads files and writes none: it might else be a log."""
        prints_to_file = {"open", "print"} <= walk.names
        if prints_to_file or walk.names & _WRITES or not walk.names & _READS:
            if os.path.isfile(path):  # noqa: PTH113
                walk.left_out.add(f"what is in {path.name}")
            return ""
        if path not in self._files:
            self._files[path] = ""
            with suppress(OSError, ValueError):
                if path.is_file():
                    with path.open("rb") as stream:
                        self._files[path] = hashlib.file_digest(stream, "sha256").hexdigest()
                elif path.is_dir() and path.name:
                    walk.left_out.add(f"what is in {path.name}")
        return self._files[path]


def _hashing() -> Any:
    return calling("cannot fingerprint the function", "set its attribute `fingerprint` to a string")


class _Walk:
    """One pass over all that a function refers to."""

    def __init__(self, code: OwnCode) -> None:
        self._code = code
        self._seen: dict[int, Any] = {}  # Holding an object keeps its id from being used again.
        self._client = ""  # The outermost library's object that is being walked.
        self.modules: set[str] = set()
        self.names: set[str] = set()  # That the code uses.
        self.files: list[Path] = []  # That it may read.
        self.left_out: set[str] = set()

    def parts(self, value: Any, depth: int, libraries: int) -> Iterator[Any]:
        """Yield strings and arrays. A pickle would hold addresses, and the order of sets."""
        if value is None or isinstance(value, str | bytes | Number):
            yield repr(value)
        elif isinstance(value, Set):
            yield from sorted(self._digest(item, depth - 1, libraries) for item in value)
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            yield from (repr((value.shape, value.dtype)), value.tobytes())
        elif not depth:
            self.left_out.add(f"what is nested more than {_DEPTH} deep")
        elif id(value) not in self._seen:
            self._seen[id(value)] = value
            kind, outer = type(value), self._client
            if self._is_library(kind) and not _is_standard(kind.__module__):
                self._client, libraries = outer or _title(kind), libraries - 1
            members = self._members(value, depth) if libraries >= 0 else []
            yield f"{kind.__qualname__} of {len(members)}"
            for member in members:
                yield from self.parts(member, depth - 1, libraries)
            self._client = outer

    def _digest(self, value: Any, depth: int, libraries: int) -> str:
        """Hash a value whatever was walked before it, since that varies in a set."""
        if isinstance(value, str):
            return value
        seen, self._seen = self._seen, {}
        try:
            return digest(self.parts(value, depth, libraries))
        finally:
            self._seen = seen

    def _members(self, value: Any, depth: int) -> list[Any]:
        if isinstance(value, ModuleType):
            return [self._module(value.__name__)]
        if isinstance(value, type):
            return self._class_members(value)
        if stated := _stated(value):
            return [stated]
        if isinstance(value, dict | MappingProxyType):
            keys = sorted(value, key=lambda key: self._digest(key, min(depth - 1, 3), 1))
            return [member for key in keys for member in (key, value[key])] + self._own(value)
        if isinstance(value, list | tuple | np.ndarray):
            return [*(value.flat if isinstance(value, np.ndarray) else value), *self._own(value)]
        if isinstance(value, FunctionType):
            return self._function_members(value)
        if isinstance(value, CodeType):
            self._note_files(*value.co_consts)
            return [value.co_code, *value.co_names, *value.co_consts]
        if isinstance(value, MethodType):
            return [value.__self__, value.__func__]
        if isinstance(value, partial):
            self._note_files(*value.args, *value.keywords.values())
            return [value.func, value.args, value.keywords]
        if isinstance(value, PurePath):
            self.files.append(Path(value))
            return [self._code.relative(str(value))]
        return self._object_members(value)

    def _object_members(self, value: Any) -> list[Any]:
        kind = type(value)
        if _MACHINERY.fullmatch(_package(kind)):
            return []
        if _CONNECTIONS.fullmatch(_package(kind)) or isinstance(value, IOBase | type(os.environ)):
            if value is not sys.stdout and value is not sys.stderr:
                self._leave_out(kind)
            return []
        if isinstance(value, property):
            return [value.fget]
        if (weights := _model_parts(value)) is not None:
            return [*weights, *self._own(value)]
        if is_of(value, "spacy") and hasattr(kind, "pipeline"):
            pipes = spacy_pipelines.all_pipes(value)
            of_weights = spacy_pipelines.weights_digest(value, pipes)
            return [of_weights, *spacy_pipelines.settings(value, pipes)]
        if _title(kind) == "spacy.Vocab":  # It grows with every text.
            return []
        if hasattr(kind, "__call__") and hasattr(value, "__wrapped__"):  # noqa: B004
            return [value.__wrapped__, *self._own(value)]  # Without its cache.
        if isinstance(value, staticmethod | classmethod):
            return [value.__func__]
        if state := object.__getstate__(value) if _has_attributes(kind) else None:
            if not self._is_library(kind):
                self._note_files(*getattr(value, "__dict__", {}).values())
            elif isinstance(state, dict):  # Private numbers are addresses, counters and clocks.
                state = {k: v for k, v in state.items() if k[0] != "_" or not isinstance(v, Number)}
            return [kind, state]
        try:
            reduced = copyreg.dispatch_table.get(kind, methodcaller("__reduce_ex__", 4))(value)
        except Exception:  # Any object can raise anything while it is pickled.
            if not inspect.isdatadescriptor(value):
                self._leave_out(kind)
            return []
        if isinstance(reduced, str):
            return [reduced]
        return [kind, *(list(p) if isinstance(p, Iterator) else p for p in reduced[1:5])]

    def _own(self, value: Any) -> list[Any]:
        """Return the class and settings of a container or network, if that class is the user's."""
        if self._is_library(type(value)):
            return []
        settings = getattr(value, "__dict__", {}).items()
        return [type(value), {k: v for k, v in settings if k[0] != "_" and k != "training"}]

    def _class_members(self, kind: type) -> list[Any]:
        if self._is_library(kind):
            return [kind.__qualname__]
        own = {
            name: member
            for name, member in vars(kind).items()
            if isinstance(member, FunctionType) or not _is_internal(name)
        }
        self._note_files(*own.values())
        return [kind.__qualname__, own, *kind.__bases__]

    def _function_members(self, function: FunctionType) -> list[Any]:
        cells = [c.cell_contents for c in function.__closure__ or () if c != CellType()]
        if self._is_library(function):  # It may be a decorator's, around the user's.
            return [function.__qualname__, *cells]
        self.names |= (names := set(_names(function.__code__)))
        imported = sorted(self._module(name) for name in _imported(function.__code__))
        if names & {"environ", "getenv"}:
            self.left_out.add("environment variables")
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        values = [*defaults, *cells, *self._used(function.__globals__, names, set())]
        self._note_files(*values)
        values = [self._code.relative(v) if isinstance(v, str) else v for v in values]
        return [function.__code__, *imported, *values, vars(function)]

    def _used(self, variables: dict[str, Any], names: set[str], done: set[str]) -> Iterator[Any]:
        """Yield the variables that have these names, also in those that are the user's modules."""
        for name in sorted(names & variables.keys()):
            yield (value := variables[name])
            if isinstance(value, ModuleType) and value.__name__ not in done:
                done.add(value.__name__)
                if not self._is_library_module(value.__name__):
                    yield from self._used(vars(value), names, done)

    def _module(self, name: str) -> str:
        self.modules.add(name)
        if _CONNECTIONS.fullmatch(package := name.partition(".")[0]):
            self.left_out.add(f"what it reaches through {package}")
        return name

    def _is_library(self, defined: Any) -> bool:
        """Tell whether a class or function is a library's. If not, its module's source counts."""
        if self._is_library_module(module := str(defined.__module__)):
            if isinstance(defined, FunctionType) and not self._client:
                self._module(module)
            return True
        self.modules.add(module)
        return False

    def _is_library_module(self, name: str) -> bool:
        if name == "__main__" or name in self._code:
            return False
        module = sys.modules.get(name)
        return _is_standard(name) or hasattr(module, "__file__")

    def _note_files(self, *values: Any) -> None:
        for value in values:
            if isinstance(value, str) and len(value) < _LONGEST_PATH and {".", os.sep} & set(value):
                self.files.append(Path(value))

    def _leave_out(self, kind: type) -> None:
        self.left_out.add(f"what lies behind its {self._client or _title(kind)}")


def _model_parts(value: Any) -> list[Any] | None:
    """Return what stands for a model or tensor whose attributes would not."""
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.nn.Module):
        return [digest(torch_parts(value))]
    if torch and isinstance(value, torch.Tensor):
        return [value.detach().cpu().double().numpy()]
    if _package(type(value)) == "sklearn_crfsuite" and hasattr(value, "modelfile"):
        from seqrisk.taggers.adapters.sklearn import from_sklearn_crfsuite

        return [from_sklearn_crfsuite(value).fingerprint]  # It is kept in a temporary file.
    return None


def _stated(value: Any) -> str | None:
    """Return the attribute `fingerprint`, without waking any `__getattr__` of a lazy object."""
    if hasattr(type(value), "fingerprint"):
        stated = value.fingerprint
    else:
        stated = getattr(value, "__dict__", {}).get("fingerprint")
    return stated if isinstance(stated, str) else None


def _has_attributes(kind: Any) -> bool:
    """Tell whether an object's attributes are all of its state, as for a class in pure Python."""
    return kind.__reduce__ is object.__reduce__ and kind.__new__ is object.__new__


def _is_internal(name: str) -> bool:
    return name.startswith(("__", "_abc_")) and name not in ("__doc__", "__annotations__")


def _is_standard(module: str) -> bool:
    return str(module).partition(".")[0] in sys.stdlib_module_names


def _package(kind: type) -> str:
    return str(kind.__module__).partition(".")[0].lstrip("_")


def _title(kind: type) -> str:
    return f"{_package(kind)}.{kind.__name__}"


def _names(code: CodeType) -> Iterator[str]:
    for inner in _nested(code):
        yield from inner.co_names


def _imported(code: CodeType) -> Iterator[str]:
    """Yield the modules that the code imports when it runs."""
    for inner in _nested(code):
        module = ""
        for step in dis.get_instructions(inner):
            if step.opname == "IMPORT_NAME":
                yield (module := step.argval)
            elif step.opname == "IMPORT_FROM":
                yield f"{module}.{step.argval}"


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
