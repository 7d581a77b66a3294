"""Find the user's own modules, and hash their syntax trees, in which comments do not count."""

import ast
import hashlib
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path

_NEVER_OWN = {"seqrisk", "__main__", *sys.stdlib_module_names}


class OwnCode:
    """A module is the user's if it is not installed, or is in the package of their function.

    The running script is none of them: it also holds the calls to seqrisk, which vary.
    Each file is read once, so an edit during a run is not taken for part of that run.
    """

    def __init__(self, module: str) -> None:
        """Take the function's module."""
        self._package = module.partition(".")[0]
        script = getattr(sys.modules.get(module), "__file__", None)
        self._folder = script and f"{Path(script).parent}{os.sep}"
        self._parsed: dict[str, tuple[str, set[str]]] = {}  # A module's hash and imports.
        self._paths: dict[str, Path | None] = {}

    def __contains__(self, module: str) -> bool:
        return self._path(module) is not None

    def relative(self, path: str) -> str:
        """Return a path from the function's folder, if it is in there: projects get moved."""
        return path.removeprefix(self._folder or "")

    def digests(self, modules: Iterable[str]) -> list[str]:
        """Return the hashes of those that are the user's, and of all such that they import."""
        found, waiting = {}, list(modules)
        while waiting:
            if (name := waiting.pop()) not in found and (path := self._path(name)):
                if name not in self._parsed:
                    self._parsed[name] = _parse(name, path)
                found[name], imports = self._parsed[name]
                waiting += [*imports, name.rpartition(".")[0]]
        return sorted(found.values())

    def _path(self, module: str) -> Path | None:
        if module not in self._paths:
            package = module.partition(".")[0]
            path = None if package in _NEVER_OWN else _source(module)
            is_own = path and (package == self._package or not _is_installed(module, path))
            self._paths[module] = path if is_own else None
        return self._paths[module]


def _source(module: str) -> Path | None:
    """Return a module's source file, without importing it or its packages."""
    if module in sys.modules:
        origin = vars(sys.modules[module]).get("__file__")
    else:
        origin, folders = None, sys.path
        for part in module.split("."):
            spec = PathFinder.find_spec(part, folders)
            origin = spec and spec.origin
            folders = list((spec and spec.submodule_search_locations) or ())
    path = Path(origin or "")
    return path if path.suffix == ".py" and path.is_file() else None


def _is_installed(module: str, path: Path) -> bool:
    """Tell whether it is with the installed packages, or was put elsewhere by `pip --target`."""
    if {"site-packages", "dist-packages"} & set(path.parts):
        return True
    depth = module.count(".") + (path.name == "__init__.py")
    top = [path, *path.parents][: depth + 1][-1]
    return top.name in _pip_put(top.parent)


@cache
def _pip_put(folder: Path) -> set[str]:
    records = (record.read_text("utf-8", "replace") for record in folder.glob("*.dist-info/RECORD"))
    return {re.split("[/,]", line)[0] for record in records for line in record.splitlines()}


def _parse(module: str, path: Path) -> tuple[str, set[str]]:
    source = path.read_bytes()
    imports: set[str] = set()
    with suppress(SyntaxError, RecursionError):  # Then it counts as it is written.
        tree = ast.parse(source)
        package = module if path.name == "__init__.py" else module.rpartition(".")[0]
        source, imports = ast.unparse(tree).encode(), set(_imports(tree, package))
    return hashlib.sha256(source).hexdigest(), imports


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    """Yield whatever may be a module, even if it is imported only within a function."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                base = resolve_name("." * node.level + (node.module or ""), package)
                yield from (base, *(f"{base}.{alias.name}" for alias in node.names))
