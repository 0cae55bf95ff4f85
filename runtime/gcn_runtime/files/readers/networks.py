"""GraphML, GML, Pajek and node-link JSON, through networkx. Numeric attributes are the features."""

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import networkx
import numpy as np

from gcn_runtime.errors import InputError
from gcn_runtime.files.readers import names
from gcn_runtime.files.readers.choices import Choices, option
from gcn_runtime.files.readers.graphml import parse_graphml, require_declared
from gcn_runtime.files.readers.storage import format_of, read_bytes, read_text
from gcn_runtime.files.readers.table import is_number
from gcn_runtime.graph import Graph
from gcn_runtime.graph.arrays import as_array
from gcn_runtime.graph.names import listed

_DRAWING = {"id", "x", "y", "z", "shape", "graphics"}
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, StopIteration, RecursionError)


def read_network(path: Path, choices: Choices, *, with_features: bool) -> Graph:
    title, parse = _PARSERS[format_of(path)]
    choices.require_unused("source_column", "target_column", *["id_column"] * with_features)
    try:
        is_xml = title == "GraphML"
        parsed = parse(read_bytes(path) if is_xml else read_text(path, choices.encoding))
    except InputError:
        raise
    except (*_MALFORMED, ElementTree.ParseError, networkx.NetworkXError) as error:
        raise InputError(f"it is not valid {title}: {error}.") from None
    nodes = {node: dict(data) for node, data in parsed.nodes(data=True)}
    known = list(dict.fromkeys(name for data in nodes.values() for name in data))
    label = _label(known, choices) if with_features else None
    aside = {label, *(_DRAWING if title == "Pajek" else ())}
    numeric = [name for name in known if name not in aside and _is_numeric(nodes, name)]
    features = [*map(str, choices.feature_columns or numeric)] * with_features
    weight, unread = _settle_weights(parsed, choices)
    for _, data in parsed.nodes(data=True):
        data.clear()
    graph = Graph.from_networkx(parsed, _features(nodes, features) if features else None)
    left_out = [name for name in known if name not in (label, *features)] + unread
    choices.note(
        str(path),
        f"{len(nodes):,} nodes and {parsed.number_of_edges():,} edges",
        f"features: {listed(features)}" * bool(features),
        f"labels in {label}" * bool(label),
        f"weights in {weight}" * bool(weight),
        f"left out: {listed(left_out)}" * bool(left_out),
    )
    labels = (
        {"y": np.array([str(d.get(label, "")) for d in nodes.values()], object)} if label else {}
    )
    is_flat = graph.x is not None and graph.x.shape[1] == len(features)
    return replace(graph, extras=labels, feature_names=tuple(features) * is_flat)


def _parse_gml(text: str) -> Any:
    """Nodes are known by their labels, as networkx writes them, if each has its own."""
    try:
        return networkx.parse_gml(text)
    except networkx.NetworkXError:
        return networkx.parse_gml(text, label="id")


def _parse_pajek(text: str) -> Any:
    """networkx reads only the last section of edges rightly, and only of a graph of one set."""
    sections = [line.lower().split() for line in text.split("\n") if line.startswith("*")]
    kinds = [words[0] for words in sections if words[0] != "*network"]
    is_two_mode = any(words[0] == "*vertices" and len(words) > 2 for words in sections)
    if is_two_mode or kinds not in (["*vertices", "*arcs"], ["*vertices", "*edges"]):
        raise InputError(
            "Pajek is read with one set of *Vertices, and one list of *Arcs or *Edges."
        )
    graph = networkx.parse_pajek("\n".join(filter(str.strip, text.split("\n"))))
    declared = next(int(words[1]) for words in sections if words[0] == "*vertices")
    if len(graph) != declared:
        raise InputError(f"it declares {declared} vertices, but names {len(graph)}.")
    for _, data in graph.nodes(data=True):  # It gives all attributes as text.
        data.update({key: float(text) for key, text in data.items() if is_number(str(text))})
    return graph


def _parse_node_link(text: str) -> Any:
    stored = json.loads(text)
    links = stored.get("links", stored.get("edges"))
    declared = Counter(str(node.get("id", n)) for n, node in enumerate(stored["nodes"]))
    require_declared(declared, (str(link[end]) for link in links for end in ("source", "target")))
    graph = networkx.MultiDiGraph() if stored.get("directed") else networkx.MultiGraph()
    for number, node in enumerate(stored["nodes"]):
        graph.add_nodes_from([(str(node.pop("id", number)), node)])
    ends = ((str(link.pop("source")), str(link.pop("target")), link) for link in links)
    graph.add_edges_from(ends)
    return graph


_PARSERS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    ".graphml": ("GraphML", parse_graphml),
    ".gml": ("GML", _parse_gml),
    ".net": ("Pajek", _parse_pajek),
    ".pajek": ("Pajek", _parse_pajek),
    ".json": ("node-link JSON", _parse_node_link),
}


def _label(known: list[str], choices: Choices) -> str | None:
    if choices.label_column is None:
        named = (n for n in known if n != "y" and names.LABEL.fullmatch(names.plain(n)))
        return next((n for n in named if n not in (choices.feature_columns or ())), None)
    if choices.label_column not in known:
        raise InputError(f"its nodes have {listed(known)}. Correct {option('label_column')}.")
    return str(choices.label_column)


def _settle_weights(graph: Any, choices: Choices) -> tuple[str | None, list[str]]:
    """Put the weights under "weight". Gives their name, and those of the other attributes."""
    edges = list(graph.edges(data=True))
    known = list(dict.fromkeys(key for *_, data in edges for key in data))
    named = (key for key in known if names.WEIGHT.fullmatch(names.plain(key)))
    name = min(named, key=lambda key: key.lower() != "weight", default=None)
    name = name if choices.weight_column is None else str(choices.weight_column)
    name = None if choices.ignore_weights else name
    for u, v, data in edges:
        try:
            data["weight"] = float(data[name]) if name else 1
        except KeyError, ValueError, TypeError:
            cure = "Give it one, or pass --ignore-weights (ignore_weights=True)."
            raise InputError(f"the edge from {u} to {v} has no numeric {name}. {cure}") from None
    return name, [key for key in known if key != name]


def _is_numeric(nodes: dict[str, dict[str, Any]], name: str) -> bool:
    return any(_as_numbers(data.get(name)) for data in nodes.values())


def _as_numbers(value: Any) -> list[float]:
    values = value if isinstance(value, list) else [value]
    return values if all(isinstance(each, int | float) for each in values) else []


def _features(nodes: dict[str, dict[str, Any]], features: list[str]) -> Any:
    for node, data in nodes.items():
        for name in (name for name in features if not _as_numbers(data.get(name))):
            raise InputError(f"node {node} has no number for {name}.")
    rows = [[v for name in features for v in _as_numbers(data[name])] for data in nodes.values()]
    return as_array("x", rows).astype(np.float32)
