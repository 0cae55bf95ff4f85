"""A private copy of the user's model, so that theirs stays as it was."""

import copy
import hashlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from gcn_export.errors import ExportError
from gcn_export.internals import turn_off_cache, uncompiled
from gcn_export.signature.blame import first_line
from gcn_export.signature.foreign import require_python_code
from gcn_runtime import InputError


def working_copy(model: nn.Module, *, keep_float64: bool = False) -> nn.Module:
    """A float32 copy on the CPU, in eval mode, with its layers' caches off."""
    if not isinstance(model, nn.Module):
        raise InputError(f"The model must be a torch.nn.Module, not a {type(model).__name__}.")
    require_python_code(model)
    for name in (name for name, weight in model.named_parameters() if nn.parameter.is_lazy(weight)):
        raise ExportError(
            f"{name} is lazy and has no values yet. Load the weights, or run the model once."
        )
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        model = model.module
    private = duplicate(uncompiled(model))
    private.eval()  # A model's own `train` need not return it.
    if not keep_float64:
        _change_attributes(private.float(), lambda t: t.float() if t.is_floating_point() else t)
    for module in moved(private, "cpu").modules():
        # A warm cache answers every graph with the first one, in eager PyTorch too.
        turn_off_cache(module)
    return private


def weights_hash(model: nn.Module) -> str:
    """The SHA-256 of the parameters and buffers, by shape and value, whatever their names."""
    digest = hashlib.sha256()
    for tensor in (*model.parameters(), *model.buffers()):
        for part in dense_parts(tensor):
            digest.update(str(list(part.shape)).encode())
            digest.update(part.numpy(force=True).tobytes())
    return digest.hexdigest()


def dense_parts(tensor: Tensor) -> list[Tensor]:
    """The tensor itself or, for a sparse one of any layout, its indices and values."""
    if tensor.layout == torch.strided:
        return [tensor]
    entries = tensor.detach().to_sparse_coo().coalesce()
    return [entries.indices(), entries.values()]


def moved(model: nn.Module, device: str) -> nn.Module:
    _change_attributes(model, lambda each: each.to(device))
    return model.to(device)


def _change_attributes(model: nn.Module, change: Callable[[Tensor], Tensor]) -> None:
    """For the tensors that are neither parameters nor buffers, which torch leaves alone."""
    for attributes in map(vars, model.modules()):
        attributes.update({n: change(v) for n, v in attributes.items() if isinstance(v, Tensor)})


def duplicate(model: nn.Module) -> nn.Module:
    try:
        with _DetachedCopies():
            return copy.deepcopy(model)
    except (TypeError, RuntimeError, copy.Error) as error:
        raise ExportError(
            f"The model cannot be copied ({first_line(error)}). "
            "Remove open files, locks and the like from its attributes."
        ) from error


class _DetachedCopies(TorchFunctionMode):
    """`deepcopy` alone fails on tensors with a gradient history and on compressed sparse ones."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.__deepcopy__:
            return args[0].detach().cpu().clone()
        return func(*args, **kwargs or {})
