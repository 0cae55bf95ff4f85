"""GraphML. networkx's own reader loses nested graphs, shared defaults and some parallel edges."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import networkx

from gcn_runtime.errors import InputError

_TRUTHS = {"true": True, "1": True, "false": False, "0": False}
_TYPES: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(["int", "integer", "long"], int),
    **dict.fromkeys(["float", "double"], float),
    "boolean": lambda text: _TRUTHS[text.lower()],
}


def parse_graphml(contents: bytes) -> Any:
    """A directed graph, in which each undirected edge goes both ways."""
    root = ElementTree.fromstring(contents.strip())
    graphs = root.findall(".//{*}graph")
    if len(graphs) != 1:
        raise InputError(f"it holds {len(graphs)} graphs, nested or not. Save one in each file.")
    if graphs[0].find("{*}hyperedge") is not None:
        raise InputError("it has hyperedges, and only edges with two ends are read.")
    nodes, edges = (graphs[0].findall(f"{{*}}{kind}") for kind in ("node", "edge"))
    ends = (edge.get(end, "") for edge in edges for end in ("source", "target"))
    require_declared(Counter(node.get("id", "") for node in nodes), ends)
    graph, of_node, of_edge = networkx.MultiDiGraph(), *(_reader(root, k) for k in ("node", "edge"))
    graph.add_nodes_from((node.get("id"), of_node(node)) for node in nodes)
    usual = "true" if graphs[0].get("edgedefault") == "directed" else "false"
    for edge in edges:
        source, target, data = edge.get("source"), edge.get("target"), of_edge(edge)
        is_one_way = _TRUTHS[edge.get("directed", usual)] or source == target
        for u, v in [(source, target), (target, source)][: 2 - is_one_way]:
            key = graph.add_edge(u, v)
            if data:
                graph.edges[u, v, key].update(data)
    return graph


def require_declared(nodes: Counter[str], ends: Iterable[str]) -> None:
    """networkx would merge repeated nodes, and invent missing ones."""
    for node in (node for node, count in nodes.items() if count > 1):
        raise InputError(f"the id {node} is repeated.")
    for end in (end for end in ends if end not in nodes):
        raise InputError(f"an edge names the unknown node {end}.")


def _reader(root: Element, kind: str) -> Callable[[Element], dict[str, Any]]:
    """A function from a node or an edge to its attributes."""
    keys = {
        key.get("id"): (
            key.get("attr.name") or key.attrib["id"],
            _TYPES.get(key.get("attr.type", ""), str),
        )
        for key in root.iterfind("{*}key")
    }
    defaults = {
        key.get("id"): key.findtext("{*}default")
        for key in root.iterfind("{*}key[{*}default]")
        if key.get("for", "all") in (kind, "all")
    }

    def attributes(element: Element) -> dict[str, Any]:
        given = {data.get("key"): data.text for data in element if data.tag.endswith("data")}
        texts = ((key, (text or "").strip()) for key, text in (defaults | given).items())
        return {keys[key][0]: keys[key][1](text) for key, text in texts if text}

    return attributes
