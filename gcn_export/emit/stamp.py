"""Finishing a graph as a file: its interface, its contract, and no trace of its origin."""

from collections import Counter
from dataclasses import replace
from importlib.metadata import version

import onnx_ir as ir
from onnx_ir.passes import common

from gcn_export.errors import ExportError
from gcn_export.ir.marks import LABEL
from gcn_export.ir.serializing import serialized
from gcn_runtime import __version__
from gcn_runtime.contract import METADATA_KEY, Contract, Role
from gcn_runtime.engines.providers import onnxruntime

IR_VERSION = 10
MAX_WEIGHT_BYTES = 2**31 - 2**24
NOT_ON_ACCELERATORS = {"NonZero", "Compress", "TopK", "Einsum", "If", "Loop", "Scan"}
NOT_ON_ACCELERATORS |= {"ScatterElements", "ScatterND"}


def stamp(model: ir.Model, contract: Contract) -> bytes:
    operators = sorted({node.op_type for node in model.graph.all_nodes()})
    _require_fit(model.graph, contract, operators)
    finish(model, contract)
    versions = {name: version(name) for name in ("torch", "onnxscript")}
    versions |= {"gcn-export": __version__, "onnxruntime": onnxruntime().__version__}
    contract = replace(contract, operators=tuple(operators), versions=versions)
    model.metadata_props[METADATA_KEY] = contract.to_json()
    model.producer_name, model.producer_version = "gcn-export", __version__
    return serialized(model)


def finish(model: ir.Model, contract: Contract, prefix: str = "") -> None:
    """Give the model the contract's interface. The name of each other value gets the `prefix`."""
    common.RemoveUnusedOpsetsPass()(model)
    interface = [*model.graph.inputs, *model.graph.outputs]
    for spec, value in zip(contract.inputs + contract.file_outputs, interface, strict=True):
        value.shape = ir.Shape([contract.fixed_sizes.get(axis, axis) for axis in spec.shape])  # type: ignore[arg-type]
    common.ClearMetadataAndDocStringPass()(model)  # torch's notes hold paths and source lines.
    model.metadata_props.clear()
    model.ir_version = IR_VERSION
    _rename(model, prefix)


def weight_bytes(graph: ir.Graph) -> int:
    return sum(
        v.const_value.nbytes for v in graph.initializers.values() if v.const_value is not None
    )


def _require_fit(graph: ir.Graph, contract: Contract, operators: list[str]) -> None:
    if (size := weight_bytes(graph)) > MAX_WEIGHT_BYTES:
        raise ExportError(
            f"The weights take {size / 2**30:.1f} GiB, and one ONNX file holds less than 2. "
            'Try precision="fp16" or "int8".'
        )
    takes_only_floats = all(spec.dtype == "float32" for spec in contract.inputs)
    # Ids and masks that change with each call can need any of them.
    if (
        contract.fixed_graph
        and (takes_only_floats or [spec.role for spec in contract.inputs] == [Role.FEATURES])
        and (left := NOT_ON_ACCELERATORS.intersection(operators))
    ):
        places = sorted({node.name or "" for node in graph.all_nodes() if node.op_type in left})
        raise ExportError(
            f"A fixed-graph file may not hold {', '.join(sorted(left))}, but the model needs that "
            f"even on a fixed graph ({', '.join(places[:3])}). Export without fixed_graph=True."
        )


def _rename(model: ir.Model, prefix: str) -> None:
    """Give each value its label, and number the other values and the nodes afresh."""
    counts: Counter[str] = Counter()
    interface = {*model.graph.inputs, *model.graph.outputs}
    values = []
    for graph in model.graphs():
        values += [*graph.inputs, *graph.initializers.values()]
        for node in graph:
            kind = f"{(node.name or '').rpartition('/')[0]}/{node.op_type}".lstrip("/")
            counts[kind] += 1
            node.name = f"{kind}_{counts[kind]}"
            values += node.outputs
    for number, value in enumerate(values):
        value.metadata_props.clear()
        if value in interface:
            continue
        # A label recurs in each branch of the file, and names must be unique.
        label = prefix + value.meta.get(LABEL, f"#{number}")
        value.name = f"{label}_{counts[label]}" if counts[label] else label
        counts[label] += 1
