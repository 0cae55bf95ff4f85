"""GraphML files, through networkx. A node's numeric attributes are its features."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from gcn_runtime.errors import InputError
from gcn_runtime.files.readers.feature_table import LABEL_NAMES
from gcn_runtime.files.readers.storage import read_bytes
from gcn_runtime.graph import Graph


def read_graphml(path: Path, weight_column: object, *, with_features: bool) -> Graph:
    import networkx

    contents = read_bytes(path).strip()
    try:
        _require_declared_nodes(ElementTree.fromstring(contents))
        parsed = networkx.parse_graphml(contents, force_multigraph=True)
    except InputError:
        raise
    except (ElementTree.ParseError, networkx.NetworkXError, ValueError, LookupError) as error:
        raise InputError(f"it is not valid GraphML: {error}.") from None
    nodes = {
        node: parsed.graph.get("node_default", {}) | data for node, data in parsed.nodes(data=True)
    }
    _settle_weights(parsed, weight_column)
    for _, data in parsed.nodes(data=True):
        data.clear()
    names = list(dict.fromkeys(name for data in nodes.values() for name in data))
    label = next((name for name in names if name.lower() in LABEL_NAMES - {"y"}), None)
    numeric = [name for name in names if name != label and _is_numeric(nodes, name)] * with_features
    labels = (
        {} if label is None else {"y": np.array([str(d.get(label, "")) for d in nodes.values()])}
    )
    graph = Graph.from_networkx(parsed, _features(nodes, numeric) if numeric else None)
    return replace(graph, extras=labels, feature_names=tuple(numeric))


def _require_declared_nodes(root: ElementTree.Element) -> None:
    """networkx would merge repeated nodes, invent missing ones and read only the first graph."""
    if len(root.findall("{*}graph")) > 1:
        raise InputError("it holds several graphs; save each in a file of its own.")
    declared = Counter(node.get("id") for node in root.iterfind(".//{*}node"))
    for node, count in declared.items():
        if count > 1:
            raise InputError(f"the id {node} is repeated.")
    for edge in root.iterfind(".//{*}edge"):
        for end in {edge.get("source"), edge.get("target")} - declared.keys():
            raise InputError(f"an edge names the unknown node {end}.")


def _settle_weights(graph: Any, chosen: object) -> None:
    edges = [
        (u, v, data, graph.graph.get("edge_default", {}) | data)
        for u, v, data in graph.edges(data=True)
    ]
    name = next((key for *_, values in edges for key in values if key.lower() == "weight"), None)
    name = name if chosen is None else str(chosen)
    for u, v, data, values in edges if name else ():
        try:
            data["weight"] = float(values[name])
        except (KeyError, ValueError):
            raise InputError(f"the edge from {u} to {v} has no numeric {name}.") from None


def _is_numeric(nodes: dict[str, dict[str, Any]], name: str) -> bool:
    return any(isinstance(data.get(name), int | float) for data in nodes.values())


def _features(nodes: dict[str, dict[str, Any]], names: list[str]) -> Any:
    for node, data in nodes.items():
        for name in (name for name in names if not isinstance(data.get(name), int | float)):
            raise InputError(f"node {node} has no value for {name}.")
    return np.array([[data[name] for name in names] for data in nodes.values()], "f4")
