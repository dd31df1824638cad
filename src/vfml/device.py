"""Which device torch computes on. It is no part of a run's key."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from vfml.errors import InputError, require_choice

if TYPE_CHECKING:
    import torch

DEVICES = ("cpu", "cuda", "mps")
_chosen: ContextVar[str | None] = ContextVar("device", default=None)


def chosen_device() -> str | None:
    """The name that the innermost ``on_device`` gave, if any."""
    return _chosen.get()


@contextmanager
def on_device(name: str | None) -> Iterator[None]:
    """Within it, this thread's torch work runs on that device. ``None`` leaves the choice as it was."""
    if name is not None:
        require_choice("engine.device", name, DEVICES)
    before = _chosen.set(name or chosen_device())
    try:
        yield
    finally:
        _chosen.reset(before)


def torch_device(*, prefer_gpu: bool) -> "torch.device":
    """The chosen device. Without a choice, the GPU if there is one and the work is large enough to prefer it."""
    import torch

    name = chosen_device()
    if name == "cpu" or (name is None and not prefer_gpu):
        return torch.device("cpu")
    gpu = torch.accelerator.current_accelerator(check_available=True)
    if name is not None and (gpu is None or gpu.type != name):
        raise InputError(f"engine.device is '{name}', but torch finds no such device here. Use engine.device=cpu.")
    return gpu or torch.device("cpu")
