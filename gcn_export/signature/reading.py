"""From a model and an example to a `ModelUnderTest`."""

import re
from itertools import chain
from typing import Any, Literal

import torch
from torch import nn

from gcn_export.errors import ExportError
from gcn_export.signature.conventions import possible_calls
from gcn_export.signature.first_run import failure_of, first_run
from gcn_export.signature.fixed_graph import holding_its_graph
from gcn_export.signature.model_under_test import (
    NORMALIZATIONS,
    ModelUnderTest,
    flat_outputs,
    form_of,
)
from gcn_export.signature.probing import with_probed_axes
from gcn_export.signature.roles import Roles, assign_roles, highest_id
from gcn_export.signature.state import require_no_state
from gcn_export.signature.template import Template
from gcn_export.signature.working_copy import weights_hash, working_copy
from gcn_runtime import Graph, InputError
from gcn_runtime.contract import STRUCTURE_ROLES, Contract, Feeds, Role
from gcn_runtime.inputs.intake import Intake

_COUNT_NAMES = {
    "nodes": re.compile(r"(?i)n|(n|num)_?nodes|node_(num|count)|(dim_)?size"),
    "graphs": re.compile(r"(?i)(n|num)_?graphs|batch_size|(dim_)?size"),
}


def read_signature(
    model: nn.Module,
    example: Any,
    *,
    normalize: Literal["symmetric", "row"] | None = None,
    normalize_features: Literal["row"] | None = None,
    fixed_graph: bool = False,
    file: Contract | None = None,
) -> ModelUnderTest:
    """`file` is the contract of an existing file, which states its own inputs and sizes."""
    private = working_copy(model)
    template, result, read = _working_call(private, example)
    roles = assign_roles({name: template.leaves[name] for name in read})
    _check_preprocessing(roles, normalize, normalize_features)
    specs = tuple(roles.specs[name] for name in _file_inputs(read, roles))
    contract = Contract(
        inputs=specs,
        outputs=(),
        positions=tuple(_file_inputs(template.positions or read, roles)),
        returns=form_of(result),
        matrix_argument=next(iter(roles.sparse), None),
        feature_names=example.feature_names if isinstance(example, Graph) else (),
        normalize=normalize,
        normalize_features=normalize_features,
        fixed_sizes=_unstated_node_count(private, roles),
        size_ranges=file.size_ranges if file else {},
        weights_hash=weights_hash(private),
    )
    feeds = Intake(contract).feeds(roles.example)
    subject = ModelUnderTest(
        private,
        template,
        contract,
        feeds,
        roles.sparse,
        specs=specs,
        counts=_counts(template, roles),
        in_float64=_in_float64(model, template, feeds),
    )
    require_no_state(subject)
    if fixed_graph:
        subject = holding_its_graph(subject, roles.sizes, file)
    return with_probed_axes(subject, roles.sizes, flat_outputs(result)[0])


def _working_call(model: nn.Module, example: Any) -> tuple[Template, Any, list[str]]:
    failure = ""
    for call in possible_calls(model, example):
        try:
            template = Template(model, call)
            return template, *first_run(model, template)
        except ExportError:
            raise
        except Exception as error:  # Whatever the user's model raises is its answer.
            failure = failure_of(error)
    raise InputError(f"The model does not run on the example: {failure}")


def _file_inputs(names: list[str], roles: Roles) -> list[str]:
    """`names`, with each sparse matrix replaced by the inputs that stand for it."""
    parts = {name: (entry.edges, entry.weights) for name, entry in roles.sparse.items()}
    return list(dict.fromkeys(part for name in names for part in parts.get(name, (name,)) if part))


def _check_preprocessing(roles: Roles, normalize: str | None, features: str | None) -> None:
    if not roles.specs:
        raise ExportError("The model reads none of the example's tensors.")
    if normalize not in (None, *NORMALIZATIONS):
        raise InputError(f"normalize must be 'symmetric' or 'row', not {normalize!r}.")
    if features not in (None, "row"):
        raise InputError(f"normalize_features must be 'row', not {features!r}.")
    if normalize and not (roles.has(Role.EDGES) or roles.has(Role.ADJACENCY)):
        raise InputError("normalize= needs a model that takes a matrix or an edge_index.")
    if features and not roles.has(Role.FEATURES):
        raise InputError("normalize_features= needs a model that takes features.")


def _counts(template: Template, roles: Roles) -> dict[str, str]:
    """Arguments such as `num_nodes=2708`, which say again how long an axis is."""
    return {
        name: axis
        for name, number in template.numbers.items()
        for axis, pattern in _COUNT_NAMES.items()
        if pattern.fullmatch(name) and roles.sizes.get(axis) == number
    }


def _unstated_node_count(model: nn.Module, roles: Roles) -> dict[str, int]:
    """Where no input has a row for each node, the count is that of a table inside the model."""
    specs = roles.specs.values()
    takes_ids = any(spec.role in (*STRUCTURE_ROLES, Role.NODE_IDS) for spec in specs)
    if not takes_ids or any("nodes" in spec.shape for spec in specs):
        return {}
    least = highest_id(roles) + 1
    rows = [len(t) for t in chain(model.parameters(), model.buffers()) if t.dim() > 1]
    nodes = roles.sizes.setdefault("nodes", min((n for n in rows if n >= least), default=least))
    return {"nodes": nodes}


def _in_float64(
    model: nn.Module, template: Template, feeds: Feeds
) -> tuple[nn.Module, Feeds] | None:
    wide = {
        name: leaf.to_dense().numpy()
        for name, leaf in template.leaves.items()
        if name in feeds and leaf.dtype == torch.float64
    }
    attributes = (value for module in model.modules() for value in vars(module).values())
    held = chain(model.parameters(), model.buffers(), attributes)
    if not wide and not any(getattr(each, "dtype", None) is torch.float64 for each in held):
        return None
    return working_copy(model, keep_float64=True), {**feeds, **wide}
