"""Refusing by name the models and arguments that are not made of Python and torch tensors."""

from typing import Any

import torch
from torch import nn

from gcn_export.errors import ExportError

_ARGUMENTS = {
    "dgl": (
        "a DGL graph, whose kernels no trace can see",
        "Pass `torch.stack(graph.edges())` as edge_index, to PyG's layers or to index_add",
    ),
    "torch_sparse": (
        "a SparseTensor of torch_sparse, whose kernels no trace can see",
        "Pass an edge_index, or what its `to_torch_sparse_csr_tensor()` gives",
    ),
    "scipy": (
        "a scipy matrix, which no trace can see",
        "Convert it to a sparse torch tensor before the model",
    ),
    "networkx": (
        "a networkx graph, which no trace can see",
        "Have forward take its edges as a tensor [2, E]",
    ),
    "pandas": ("a data frame, which no trace can see", "Have forward take its values as a tensor"),
}


def require_no_foreign_argument(name: str, value: Any) -> None:
    for package in (kind.__module__.partition(".")[0] for kind in type(value).__mro__):
        if package in _ARGUMENTS:
            what, cure = _ARGUMENTS[package]
            raise ExportError(f"The argument {name} is {what}.\n{cure}.")


def require_python_code(model: nn.Module) -> None:
    for name, module in model.named_modules():
        if isinstance(module, torch.jit.ScriptModule):
            raise ExportError(
                f"{f'The module {name}' if name else 'The model'} is TorchScript, which has no "
                "Python left to trace.\nExport the module that was given to torch.jit.script or "
                "torch.jit.trace, after `module.load_state_dict(scripted.state_dict())`."
            )
