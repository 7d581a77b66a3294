"""Import optional dependencies, naming the install command when one is missing."""

from importlib import import_module
from typing import Any

from seqrisk._base.errors import InputError


def require(module: str, extra: str) -> Any:
    """Return `module`, which the optional extra called `extra` installs."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"this needs {module}, which cannot be imported ({error}). "
            f'In your seqrisk checkout, run: pip install ".[{extra}]"'
        ) from error
