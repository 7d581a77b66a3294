"""What adapters share: calling code that is not ours, hashing its weights, and storing lineage."""

import hashlib
import random
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from seqrisk._base.errors import InputError

# Tokenizers and users' functions keep state, so only one thread at a time runs foreign code.
# Being global, the lock does not stand in the way of pickling an adapter.
_LOCK = threading.RLock()
LINEAGE_KEY, _LINEAGE_VERSION = "seqrisk_lineage", 1


@contextmanager
def calling(failure: str, remedy: str = "") -> Iterator[None]:
    """Run foreign code alone, and report whatever it raises as `failure (cause); remedy.`"""
    try:
        with _LOCK:
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
        raise InputError(f"{failure} ({cause}){remedy and '; '}{remedy}.") from error


@contextmanager
def seeded(rng: np.random.Generator) -> Iterator[None]:
    """Seed the global generators that spaCy and torch draw from, and afterwards restore them."""
    seed, torch = int(rng.integers(2**32)), sys.modules.get("torch")
    python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
    with torch.random.fork_rng() if torch else nullcontext():
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        if torch:
            torch.manual_seed(seed)
        try:
            yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)  # noqa: NPY002


def digest(parts: Iterable[Any]) -> str:
    """Hash strings, bytes and C-contiguous arrays."""
    total = hashlib.sha256()
    for part in parts:
        data = part.encode("utf-8", "surrogatepass") if isinstance(part, str) else part
        total.update(hashlib.sha256(data).digest())
    return total.hexdigest()


def torch_parts(module: Any) -> Iterator[Any]:
    """Yield the names and bytes of a PyTorch module's weights, for `digest`."""
    import torch

    for name, tensor in module.state_dict().items():
        yield name
        if isinstance(tensor, torch.Tensor) and not tensor.is_quantized:
            yield tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
        else:
            yield repr(tensor)


@contextmanager
def evaluating(*modules: Any) -> Iterator[None]:
    """Switch off gradients and dropout, and afterwards leave the modules as they were."""
    import torch

    modes = [(inner, inner.training) for module in modules for inner in module.modules()]
    try:
        for module in modules:
            module.eval()
        with torch.no_grad():
            yield
    finally:
        for inner, mode in modes:
            inner.training = mode


def lineage_entry(lineage: Mapping[str, Any]) -> dict[str, Any]:
    return {"version": _LINEAGE_VERSION, **lineage}


def lineage_from(stored: Any) -> dict[str, Any]:
    """Take what `lineage_entry` returned, or None for a model that was never adapted."""
    if stored is None:
        return {}
    if not isinstance(stored, Mapping) or stored.get("version") != _LINEAGE_VERSION:
        raise InputError(
            f"the model's {LINEAGE_KEY} is damaged or from a later release; upgrade seqrisk."
        )
    return {key: value for key, value in stored.items() if key != "version"}
