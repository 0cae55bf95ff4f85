"""A file's contract in words, for `gcn-runtime info`."""

from dataclasses import asdict
from typing import Any

from gcn_runtime.contract import STRUCTURE_ROLES, Contract, Role, TensorSpec
from gcn_runtime.graph.names import listed

_NORMALIZATIONS = {
    "symmetric": "D^-1/2 (A+I) D^-1/2, added at export",
    "row": "D^-1 (A+I), added at export",
}


def as_dict(contract: Contract) -> dict[str, Any]:
    return {**asdict(contract), "self_tests": len(contract.self_tests)}


def as_text(contract: Contract, engine: str) -> str:
    lines = [
        f"{'' if number else label:15}{''.join(filter(str.isprintable, line))}"
        for label, text in facts_of(contract, engine).items()
        for number, line in enumerate(text.splitlines())
    ]
    return "\n".join(lines)


def facts_of(contract: Contract, engine: str = "") -> dict[str, str]:
    return {
        "Inputs": "\n".join(f"{spec}  ({spec.role}{_values(spec)})" for spec in contract.inputs),
        "Outputs": "\n".join(map(str, contract.outputs)),
        "Graph": _graph(contract),
        "Sizes": sizes(contract),
        "Checks": "\n".join(contract.checks),
        "Normalisation": _normalization(contract),
        "Features": "each row is divided by its sum" if contract.normalize_features else "as given",
        "Reach": queries(contract),
        "Live graphs": _live_graphs(contract),
        "Packing": packs(contract),
        "Output kind": contract.output_kind or "not stated",
        "Precision": contract.precision,
        "Columns": listed(contract.feature_names),
        "Node ids": listed(contract.node_ids),
        "Classes": ", ".join(contract.classes),
        "Weights": contract.weights_hash and f"SHA-256 {contract.weights_hash}",
        "Tuned for": contract.target,
        "Engine": engine,
        "Operators": ", ".join(contract.operators),
        "Versions": ", ".join(
            [f"format {contract.format}", *map(" ".join, contract.versions.items())]
        ),
        "Verified on": ", ".join(contract.verified_on),
    }


def _values(spec: TensorSpec) -> str:
    limits = [
        f"ids of {ids.axis}"
        if ids.axis
        else f"{ids.least} to {' + '.join([*ids.axes, str(ids.plus - 1)]).replace('+ -', '- ')}"
        for ids in spec.ids
        if ids.enforced
    ]
    return f": {', '.join(limits)}" if limits else ""


def _graph(contract: Contract) -> str:
    fixed = ", ".join(f"{size} {axis}" for axis, size in sorted(contract.fixed_sizes.items()))
    relations = sum(spec.role is Role.RELATION for spec in contract.inputs)
    if relations and not any(spec.role in STRUCTURE_ROLES for spec in contract.inputs):
        return "an input, as the relations above" + (f", of {fixed}" if fixed else "")
    if contract.fixed_graph or not any(spec.role in STRUCTURE_ROLES for spec in contract.inputs):
        return f"inside the file ({fixed})" if fixed else "inside the file, if the model has one"
    kind = "an undirected" if contract.undirected else "a directed"
    lengths = fixed or ("the sizes below" if contract.size_ranges else "any size")
    return f"an input, of {lengths}; exported on {kind} example"


def _normalization(contract: Contract) -> str:
    if contract.expects_normalized:
        return "expects a matrix that is already normalised"
    return _NORMALIZATIONS.get(contract.normalize or "", "the model's own, inside the file")


def sizes(contract: Contract) -> str:
    return ", ".join(f"{span} {axis}" for axis, span in contract.size_ranges.items())


def queries(contract: Contract) -> str:
    if contract.reach is None:
        return f"a query takes a whole pass{_because(contract.why_no_reach)}"
    halo = ", and the degrees of the outermost nodes" if contract.reach.rim_degrees else ""
    return f"a query reads {contract.reach.hops} hops{halo}"


def _live_graphs(contract: Contract) -> str:
    if not any(spec.role in STRUCTURE_ROLES for spec in contract.inputs):
        return ""
    if contract.reach is None:
        return "each prediction takes a whole pass, and any change may move every output"
    return "a change moves only the outputs within that reach"


def packs(contract: Contract) -> str:
    if contract.packable:
        return "predict_many runs graphs side by side"
    return f"predict_many runs one graph at a time{_because(contract.why_not_packable)}"


def _because(reason: str) -> str:
    return reason and f", because {reason}"
