"""Files that hold a whole graph, or many."""

import json

import networkx
import numpy as np
import pytest

from benchmarks.common import dataset
from gcn_runtime import InputError, read_graph
from tests.runtime.graph_files import edge_set, rows_by_id

BOTH_WAYS = {("a", "b", 0.5), ("b", "a", 0.5)}
WRITERS = {
    "g.gml": networkx.write_gml,
    "g.net": networkx.write_pajek,
    "g.json": lambda graph, path: path.write_text(json.dumps(networkx.node_link_data(graph))),
}


@pytest.mark.parametrize("name", WRITERS)
def test_the_formats_of_networkx(tmp_path, name):
    graph, number = networkx.Graph(), str if name == "g.net" else float
    graph.add_nodes_from([("b", {"age": number(3), "town": "x"}), ("a", {"age": number(4)})])
    graph.add_edge("a", "b", weight=0.5)
    WRITERS[name](graph, tmp_path / name)
    read = read_graph(tmp_path / name)
    assert (edge_set(read), rows_by_id(read)) == (BOTH_WAYS, {"b": [3], "a": [4]})
    assert "town" in read.notes[0].partition("left out")[2]


def graphml(edges, keys="", default="undirected"):
    return f'<graphml>{keys}<graph edgedefault="{default}"><node id="a"/><node id="b"/>{edges}</graph></graphml>'


WEIGHT = '<key id="w" for="all" attr.name="weight" attr.type="double"><default>0.5</default></key>'
EDGE = '<edge id="e" source="a" target="b" {}/>'


def test_graphml_keeps_defaults_directions_and_parallel_edges(file):
    def read(*parts):
        return read_graph(file(graphml(*parts), "g.graphml"))

    assert edge_set(read(EDGE.format(""), WEIGHT)) == BOTH_WAYS
    assert read(EDGE.format('directed="1"')).edge_index.tolist() == [[0], [1]]
    assert read(EDGE.format("") * 2, "", "directed").edge_index.tolist() == [[0, 0], [1, 1]]
    with pytest.raises(InputError, match="2 graphs, nested or not"):
        read('<node id="c"><graph><node id="d"/></graph></node>')


def test_pajek_with_two_lists_is_refused(file):
    with pytest.raises(InputError, match="one list"):
        read_graph(file("*Vertices 2\n1 a\n2 b\n*Arcs\n1 2\n*Edges\n2 1\n", "g.net"))


def test_a_tu_dataset_is_what_pyg_reads(data):
    graph, expected = read_graph(data / "tu/MUTAG/raw/MUTAG_A.txt"), dataset("MUTAG")
    np.testing.assert_array_equal(graph.x, expected.x)
    assert np.bincount(graph.batch).tolist() == [each.num_nodes for each in expected]
    assert np.bincount(graph.batch[graph.edge_index[0]]).tolist() == [
        each.num_edges for each in expected
    ]
    assert (graph.extras["y"] == "1").tolist() == expected.y.bool().tolist()


def test_ogb_numbers_the_nodes_of_each_graph_anew(file):
    parts = {
        "num-node-list": "2\n3\n",
        "num-edge-list": "1\n2\n",
        "node-feat": "0,1\n" * 5,
        "graph-label": "0\n1\n",
    }
    for name, text in parts.items():
        file(text, f"{name}.csv.gz")
    graph = read_graph(file("0,1\n0,2\n1,2\n", "edge.csv.gz"))
    assert graph.edge_index.tolist() == [[0, 2, 3], [1, 4, 4]]
    assert (graph.batch.tolist(), graph.x.shape) == ([0, 0, 1, 1, 1], (5, 2))
    with pytest.raises(InputError, match="beyond the count of its graph"):
        read_graph(file("0,2\n0,2\n1,2\n", "edge.csv.gz"))


def test_a_column_names_each_rows_graph(file):
    nodes = file("graph_id,id,a\nm2,0,1\nm1,0,2\nm2,1,3\nm1,1,4\n", "x.csv")
    graph = read_graph(file("graph_id,src,dst\nm2,0,1\nm1,1,0\n"), features=nodes)
    assert (graph.graph_ids.tolist(), graph.batch.tolist()) == (["m1", "m2"], [0, 0, 1, 1])
    assert graph.x[graph.edge_index, 0].T.tolist() == [[1, 3], [4, 2]]
    with pytest.raises(InputError, match="needs graph_id too"):
        read_graph(file("src,dst\n0,1\n"), features=nodes)
