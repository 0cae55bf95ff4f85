"""Running code that names a GPU, as in `data.to(self.device)`, wherever its inputs are."""

from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


class GpuRedirect(TorchFunctionMode):
    """Sends to `device` whatever the code sends to a GPU."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self._device = device

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is Tensor.cuda:
            return args[0].to(self._device)
        if func is Tensor.pin_memory:
            return args[0]
        if func is Tensor.type and len(args) > 1 and (name := _tensor_type(args[1])):
            return args[0].type(name).to(self._device)
        if func is Tensor.to and len(args) > 1 and _is_gpu(args[1]):
            args = (args[0], self._device, *args[2:])
        if _is_gpu(kwargs.get("device")):
            kwargs = {**kwargs, "device": self._device}
        return func(*args, **kwargs)


def _tensor_type(kind: Any) -> str | None:
    """`torch.FloatTensor` for `torch.cuda.FloatTensor`, be that a type or its name."""
    name = f"{kind.__module__}.{kind.__name__}" if isinstance(kind, type) else str(kind)
    return name.replace(".cuda", "") if name.startswith("torch.cuda.") else None


def _is_gpu(value: Any) -> bool:
    is_name = isinstance(value, str | torch.device)
    return type(value) is int or (is_name and torch.device(value).type in ("cuda", "mps", "xpu"))
