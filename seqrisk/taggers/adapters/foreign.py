"""What adapters share: calling code that is not ours, hashing its weights, and storing lineage."""

import hashlib
import random
import sys
import threading
from collections.abc import Awaitable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any

import numpy as np

from seqrisk._base.errors import InputError, warn
from seqrisk._base.interrupts import holding, stop_if_asked

# Tokenizers and users' functions keep state, so only one thread at a time runs foreign code.
# Being global, the lock does not stand in the way of pickling an adapter.
_LOCK = threading.RLock()
_STARTING = threading.Lock()
LINEAGE_KEY, _LINEAGE_VERSION = "seqrisk_lineage", 1


@contextmanager
def calling(failure: str, remedy: str = "", *, alone: bool = True) -> Iterator[None]:
    """Run foreign code, and report whatever it raises as `failure (cause); remedy.`

    That includes `sys.exit(0)`, which would otherwise pass for a gate that was met.
    """
    stop_if_asked()
    try:
        with holding(_LOCK) if alone else nullcontext():
            yield
    except (InputError, MemoryError, KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
        raise InputError(f"{failure} ({cause}){remedy and '; '}{remedy}.") from error


def awaited(awaitable: Awaitable[Any]) -> Any:
    """Return the result, from the one event loop that serves all calls, as their clients need."""
    import asyncio

    async def outcome() -> tuple[Any, BaseException | None]:
        try:
            return await awaitable, None
        except (KeyboardInterrupt, SystemExit) as error:  # These would end the loop.
            return None, error

    with _STARTING:
        future = asyncio.run_coroutine_threadsafe(outcome(), _event_loop())
    try:
        result, error = future.result()
    finally:
        future.cancel()
    if error:
        raise error
    return result


@cache
def _event_loop() -> Any:
    import asyncio

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="seqrisk", daemon=True).start()
    return loop


def is_older_fingerprint(saved: str, older: Iterable[str]) -> bool:
    """Tell whether it is one of those that release 0.2 gave a tagger, and if so warn."""
    if is_older := saved in older:
        warn(
            "the estimator holds an older kind of fingerprint, which misses some changes to the "
            "tagger; save it again."
        )
    return is_older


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


def torch_parts(module: Any, number_type: Any = None) -> Iterator[Any]:
    """Yield the names and bytes of a PyTorch module's weights, perhaps converted, for `digest`."""
    import torch

    for name, tensor in module.state_dict().items():
        yield name
        if isinstance(tensor, torch.Tensor) and not tensor.is_quantized:
            converted = (
                tensor.to(number_type) if number_type and tensor.is_floating_point() else tensor
            )
            yield converted.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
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
