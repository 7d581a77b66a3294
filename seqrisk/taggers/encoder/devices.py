"""Choose where torch runs, and leave a GPU that is full."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

from seqrisk._base.errors import InputError, option, warn

R = TypeVar("R")

_NAME = re.compile(r"auto|cpu|(cuda|mps|xpu)(:\d+)?")
_chosen = "auto"  # Like torch's own default device, it holds for all threads.


def choose(name: str) -> None:
    """Set the device for the models that are loaded from now on."""
    global _chosen
    if not _NAME.fullmatch(str(name)):
        raise InputError(f"{option('device')} is auto, cpu, cuda, cuda:1 or mps, not {name!r}.")
    _chosen = str(name)


def chosen() -> str:
    return _chosen


def place(model: Any, name: str, *, may_round: bool = False) -> None:
    """Move a model to this device. On a CPU, where float16 is slow, it gets float32.

    Args:
        may_round: use bfloat16 where that is native, which is about four times as fast.
    """
    import torch

    device = _device(name)
    number_type = torch.float32 if may_round or device.type == "cpu" else None
    if may_round and _has_bfloat16(device):
        number_type = torch.bfloat16
    try:
        model.to(device, number_type)
    except RuntimeError as error:
        _leave_if_full(model, error)


def with_room(model: Any, run: Callable[[], R]) -> R:
    """Run the model, and if its GPU turns out to be full, run it on the CPU from then on."""
    try:
        return run()
    except RuntimeError as error:
        _leave_if_full(model, error)
    return run()


def pieces_at_once(model: Any) -> int:
    """Return the size of input that keeps the model's device busy, and within its caches."""
    return 768 if model.device.type == "cpu" else 8192


def _leave_if_full(model: Any, error: RuntimeError) -> None:
    import torch

    if "out of memory" not in str(error):  # Only one of the ways to say so has its own class.
        raise error
    warn("the GPU is out of memory, so the model runs on the CPU, which is slower.")
    model.to("cpu", torch.float32)
    torch.cuda.empty_cache()


def _device(name: str) -> Any:
    import torch

    if name == "auto":
        name = "mps" if torch.backends.mps.is_available() else "cpu"
        name = "cuda" if torch.cuda.is_available() else name
    device = torch.device(name)
    backend = getattr(torch, device.type, None)
    if device.type != "cpu" and (device.index or 0) >= (backend.device_count() if backend else 0):
        raise InputError(f"torch finds no device {name} here; use {option('device', 'cpu')}.")
    return device


def _has_bfloat16(device: Any) -> bool:
    import torch
    from llvmlite.binding import get_host_cpu_features

    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and bool(get_host_cpu_features().get("avx512bf16"))
