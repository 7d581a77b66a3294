"""Import optional dependencies, naming the install command when one is missing."""

from importlib import import_module
from typing import Any

from seqrisk._base.errors import InputError


def is_of(value: object, library: str) -> bool:
    """Tell an object's library by its classes, which imports nothing."""
    return any(kind.__module__.partition(".")[0] == library for kind in type(value).__mro__)


def require(module: str, extra: str) -> Any:
    """Return `module`, which the optional extra called `extra` installs."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"this needs {module}, which cannot be imported ({error}). "
            f'In your seqrisk checkout, run: pip install ".[{extra}]"'
        ) from error
