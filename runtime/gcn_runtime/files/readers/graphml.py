"""GraphML, first brought into the plain form of which networkx loses nothing."""

from collections import Counter
from collections.abc import Iterable
from copy import deepcopy
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import networkx

from gcn_runtime.errors import InputError

NAMESPACE = "{http://graphml.graphdrawing.org/xmlns}"


def parse_graphml(contents: bytes) -> Any:
    root = ElementTree.fromstring(contents.strip())
    for element in (each for each in root.iter() if not each.tag.startswith("{")):
        element.tag = NAMESPACE + element.tag
    graphs = root.findall(".//{*}graph")
    if len(graphs) != 1:
        raise InputError(f"it holds {len(graphs)} graphs, nested or not. Save one in each file.")
    nodes, edges = (graphs[0].findall(f"{{*}}{kind}") for kind in ("node", "edge"))
    ends = (edge.get(end, "") for edge in edges for end in ("source", "target"))
    require_declared(Counter(node.get("id", "") for node in nodes), ends)
    _write_out_defaults(root, "node", nodes)
    _write_out_defaults(root, "edge", edges)
    _direct(graphs[0], edges)
    return networkx.parse_graphml(ElementTree.tostring(root), force_multigraph=True)


def require_declared(nodes: Counter[str], ends: Iterable[str]) -> None:
    """networkx would merge repeated nodes, and invent missing ones."""
    for node in (node for node, count in nodes.items() if count > 1):
        raise InputError(f"the id {node} is repeated.")
    for end in (end for end in ends if end not in nodes):
        raise InputError(f"an edge names the unknown node {end}.")


def _write_out_defaults(root: Element, kind: str, elements: list[Element]) -> None:
    for key in root.iterfind("{*}key"):
        default, name = key.find("{*}default"), key.get("id", "")
        if default is not None and key.get("for", "all") in (kind, "all"):
            for each in (e for e in elements if name not in (data.get("key") for data in e)):
                ElementTree.SubElement(each, f"{NAMESPACE}data", key=name).text = default.text


def _direct(graph: Element, edges: list[Element]) -> None:
    """Each edge gets one direction and an id of its own, by which parallel ones stay apart."""
    usual = "true" if graph.get("edgedefault") == "directed" else "false"
    graph.set("edgedefault", "directed")
    for number, edge in enumerate(edges):
        is_directed = edge.attrib.pop("directed", usual) in ("true", "1")
        edge.set("id", f"e{number}")
        source, target = edge.attrib["source"], edge.attrib["target"]
        if not is_directed and source != target:
            graph.append(back := deepcopy(edge))
            back.attrib.update(source=target, target=source, id=f"r{number}")
