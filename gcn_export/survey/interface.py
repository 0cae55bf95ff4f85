"""The inputs and outputs of a file, from the example's tensors and what a trace shows of them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from gcn_export.errors import ExportError
from gcn_export.signature.conventions import meaning_of
from gcn_export.signature.model_under_test import ModelUnderTest, SparseInput
from gcn_export.signature.state import require_repeatable
from gcn_export.signature.template import Template
from gcn_export.survey import ties
from gcn_export.survey.by_convention import conventional
from gcn_export.survey.domains import indexing_of
from gcn_export.survey.findings import Axis, Column, Findings, Length, Purpose, Use
from gcn_export.survey.naming import Naming
from gcn_export.survey.roles import assign_roles
from gcn_export.survey.sketching import surveyed
from gcn_runtime.contract import Array, Contract, Feeds, Role, TensorSpec

_DTYPES = {torch.bool: "bool", torch.int32: "int32"}
_COUNT_NAMES = {
    "nodes": re.compile(r"(?i)n|(n|num)_?nodes|node_(num|count)"),
    "graphs": re.compile(r"(?i)(n|num)_?graphs|batch_size"),
}


@dataclass(frozen=True)
class Interface:
    inputs: dict[str, TensorSpec]
    outputs: tuple[TensorSpec, ...]
    example: Feeds
    sizes: dict[str, int]
    """The example's length of each named axis."""
    fixed_sizes: dict[str, int]
    steps: dict[str, int]
    sparse: dict[str, SparseInput]
    counts: dict[str, str]
    remarks: tuple[str, ...]


def interface_of(
    model: nn.Module,
    template: Template,
    read: list[str],
    outputs: dict[str, Array],
    *,
    is_normalized: bool,
    must_trace: bool,
) -> Interface:
    example, sparse = _file_inputs({n: t for n, t in template.leaves.items() if n in read})
    if not example:
        raise ExportError("The model reads none of the example's tensors.")
    numbers = _possible_counts(template, read, example, sparse)
    remarks: tuple[str, ...] = ()
    unread = _with_free_axes(model, template, example, sparse, numbers)
    try:
        findings = surveyed(unread)
    except ExportError as error:
        require_repeatable(unread)  # State may be what broke the trace, and is the better reason.
        if must_trace:
            raise
        findings = conventional(
            example | _rulers(sparse, numbers), [a.shape for a in outputs.values()]
        )
        reason = " ".join(str(error).splitlines()[:2])
        remarks = (f"The inputs were read by PyG's conventions, for want of a trace. {reason}",)
    _add_sparse_uses(findings, sparse)
    findings = ties.tied(findings, ties.same_ids(findings))
    findings = ties.tied(findings, [*_square_sides(findings, example, sparse, is_normalized)])

    ids = {name: indexing_of(name, array, findings) for name, array in example.items()}
    typed = {
        name for name in example if any("__" in step for step in template.paths.get(name, ())[1:])
    }
    roles = assign_roles(example, findings, ids, {n for n in example if "." in n} if typed else ())
    naming = Naming(example, findings, ids, roles)
    sizes = naming.sizes | naming.fixed
    for name in (name for name, spec in naming.inputs.items() if spec.role is Role.BATCH):
        if any(each.axes == ("graphs",) for each in naming.inputs[name].ids):
            sizes.setdefault("graphs", int(example[name].max(initial=0)) + 1)

    def axis_of(ruler: str) -> int | str:
        return naming.axis(findings.shapes[ruler][0])

    counted = {d.axis for n in example if roles[n] is Role.BATCH for d in ids[n].columns.values()}
    counts: dict[str, str] = {}
    for name, number in numbers.items():
        axis = "graphs" if findings.shapes[f"{name}:0"][0] in counted else axis_of(f"{name}:0")
        named = (a for a, pattern in _COUNT_NAMES.items() if pattern.fullmatch(name))
        for candidate in (axis, *named):
            if isinstance(candidate, str) and sizes.get(candidate) == number:
                counts.setdefault(name, candidate)
    return Interface(
        naming.inputs,
        tuple(map(naming.output, outputs, findings.outputs, outputs.values(), strict=True)),
        example,
        sizes,
        naming.fixed,
        {naming.names[s]: step for s, step in findings.steps.items() if s in naming.names},
        {n: replace(e, shape=(axis_of(f"{n}:0"), axis_of(f"{n}:1"))) for n, e in sparse.items()},
        counts,
        remarks,
    )


def _file_inputs(leaves: dict[str, Tensor]) -> tuple[Feeds, dict[str, SparseInput]]:
    """The example as arrays of the file's types, with edges and weights for each sparse matrix."""
    tensors, sparse = dict[str, Tensor](), dict[str, SparseInput]()
    for number, (name, leaf) in enumerate(leaves.items()):
        is_square = leaf.dim() == 2 and leaf.size(0) == leaf.size(1)
        are_features = meaning_of(name) == "x" or (number == 0 and not is_square)
        if leaf.layout == torch.strided or are_features:
            tensors[name] = leaf.to_dense()
            continue
        if leaf.dim() != 2:
            raise ExportError(f"{name} is a sparse tensor with {leaf.dim()} axes. Pass it densely.")
        entries = leaf.to_sparse_coo().coalesce()
        is_first = not (sparse or {"edge_index", "edge_weight"} & (leaves.keys() - {name}))
        prefix = "" if is_first and "." not in name else f"{name}_"
        weights = None if bool((entries.values() == 1).all()) else f"{prefix}edge_weight"
        sparse[name] = SparseInput(f"{prefix}edge_index", weights, leaf.layout, tuple(leaf.shape))
        tensors[f"{prefix}edge_index"] = entries.indices().flip(0)
        if weights:
            tensors[weights] = entries.values().float()
    return {name: _as_file_array(tensor) for name, tensor in tensors.items()}, sparse


def _as_file_array(tensor: Tensor) -> Array:
    dtype = "float32" if tensor.is_floating_point() else _DTYPES.get(tensor.dtype, "int64")
    return tensor.to(getattr(torch, dtype)).numpy(force=True)


def _possible_counts(
    template: Template, read: list[str], example: Feeds, sparse: dict[str, SparseInput]
) -> dict[str, int]:
    """The numbers that might say how long an axis is. The trace shows whether they do."""
    lengths = {size for array in example.values() for size in array.shape}
    lengths |= {int(size) for entry in sparse.values() for size in entry.shape}
    lengths |= {int(a.max()) + 1 for a in example.values() if a.dtype.kind == "i" and a.size}
    return {n: number for n, number in template.numbers.items() if n in read and number in lengths}


def _rulers(sparse: dict[str, SparseInput], numbers: dict[str, int]) -> Feeds:
    """A trace takes lengths from tensors only, so each other one gets a tensor that is as long."""
    shapes = {name: entry.shape for name, entry in sparse.items()}
    shapes |= {name: (number,) for name, number in numbers.items()}
    return {
        f"{name}:{n}": np.zeros(int(size), bool)
        for name, shape in shapes.items()
        for n, size in enumerate(shape)
    }


def _with_free_axes(
    model: nn.Module,
    template: Template,
    example: Feeds,
    sparse: dict[str, SparseInput],
    numbers: dict[str, int],
) -> ModelUnderTest:
    feeds = example | _rulers(sparse, numbers)
    specs = tuple(
        TensorSpec(name, array.dtype.name, tuple(f"{name}:{n}" for n in range(array.ndim)))  # type: ignore[arg-type]
        for name, array in feeds.items()
    )
    return ModelUnderTest(
        model,
        template,
        Contract(specs, (), ()),
        feeds,
        {name: replace(e, shape=(f"{name}:0:0", f"{name}:1:0")) for name, e in sparse.items()},
        specs=specs,
        counts={name: f"{name}:0:0" for name in numbers},
    )


def _add_sparse_uses(findings: Findings, sparse: dict[str, SparseInput]) -> None:
    """Whatever the model does with a matrix, its entries lie within it."""
    for name, entry in sparse.items():
        findings.picked.add((entry.edges, 0))
        for end, side in enumerate((1, 0)):
            length = Length.of(findings.shapes[f"{name}:{side}"][0])
            uses = findings.uses.setdefault(Column(entry.edges, 0, end), set())
            uses.add(Use(length, Purpose.SENDS_ROWS if end else Purpose.READS))


def _square_sides(
    findings: Findings, example: Feeds, sparse: dict[str, SparseInput], is_normalized: bool
) -> Iterator[tuple[Axis, Axis]]:
    """`adj @ x` alone does not say that `adj` is square, but its name or its normalisation does.

    Sides that two other inputs have are two sets of nodes, whatever the matrix is called.
    """
    shapes = findings.shapes
    sides = {
        name: shapes[name][-2:]
        for name, array in example.items()
        if array.ndim > 1
        and array.shape[-1] == array.shape[-2]
        and Column(name) not in findings.uses
        if meaning_of(name) == "adj" or (is_normalized and meaning_of(name) != "x")
    }
    for name in (name for name, entry in sparse.items() if entry.shape[0] == entry.shape[1]):
        sides[name] = shapes[f"{name}:0"][0], shapes[f"{name}:1"][0]
    for rows, columns in sides.values():
        others = {axis for other in example if other not in sides for axis in shapes[other]}
        if not {rows, columns} <= others:
            yield rows, columns
    for entry in (entry for entry in sparse.values() if entry.weights):
        yield shapes[entry.edges][1], shapes[entry.weights or ""][0]
