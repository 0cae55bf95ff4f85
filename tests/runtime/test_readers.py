import gzip
import zipfile
from contextlib import suppress

import networkx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import io, sparse

from gcn_runtime import InputError, read_graph
from tests.runtime.graph_files import edge_set

EDGES = {(10, 30, 0.5), (30, 20, 2.0), (20, 10, 1.25)}
ROWS = {10: [1.5, 0], 20: [2, -1], 30: [0.25, 4]}
FEATURES = "id,a,b\n20,2,-1\n10,1.5,0\n30,0.25,4\n"
MATRIX = np.array([[0, 2, 0], [0, 0, 3], [4, 0, 0]], "f4")


SAME_EDGES = {
    "clean": "source,target,weight\n10,30,0.5\n30,20,2\n20,10,1.25\n",
    "no header": "10,30,0.5\n30,20,2\n20,10,1.25",
    "Excel in Europe": "\ufeffsep=;\r\nFrom;To;Weight\r\n10;30;0,5\r\n30;20;2\r\n;;\r\n20;10;1,25\r\n",
    "title and notes": "Links, by year,\n\nSRC,DST,W\n10,30,0.5\n# checked\n30,20,2\n\n20,10,1.25\n",
    "columns reordered": "weight\tTarget\tType\tSource\n0.5\t30\ta\t10\n2\t20\tb\t30\n1.25\t10\tc\t20\n",
    "aligned with spaces": "% a comment\n 10   30  0.5\n 30   20  2\n 20   10  1.25\n",
    "spaces, decimal commas": "10 30 0,5\n30 20 2,0\n20 10 1,25\n",
    "quoted": '"source", "target", "weight"\n"10", "30", "0.5"\n"30", "20", "2"\n"20", "10", "1.25"\n',
    "pandas index": ",source,target,weight\n0,10.0,30.0,0.5\n1,30.0,20.0,2\n2,20.0,10.0,1.25\n",
    "header in a comment": "# target source weight\n30 10 0.5\n20 30 2\n10 20 1.25\n",
    "trailing commas": "10,30,0.5,\n30,20,2,\n20,10,1.25,\n",
    "with times": "10,30,0.5,1407470400\n30,20,2,1376539200\n20,10,1.25,1369713600\n",
    "networkx": "10 30 {'weight': 0.5}\n30 20 {'weight': 2}\n20 10 {'weight': 1.25}\n",
    "a row switched off": "Edges\n10,30,0.5\n#10,20,9\n30,20,2\n20,10,1.25\n",
    "old Mac": "from,to,weight\r10,30,0.5\r30,20,2\r20,10,1.25\r",
}


@pytest.mark.parametrize("name", ["edges.csv", "edges.txt.gz"])
@pytest.mark.parametrize("form", SAME_EDGES)
def test_edges_as_people_save_them(file, form, name):
    graph = read_graph(file(SAME_EDGES[form], name), features=file(FEATURES, "x.csv"))
    assert edge_set(graph) == EDGES
    assert graph.ids.tolist() == [20, 10, 30]


@pytest.mark.parametrize(
    "text",
    [
        FEATURES,
        "20 2 -1 cat\n10 1.5 0 dog\n30 0.25 4 cat\n",
        "Nodes;;;\nlabel;a;Node ID;b\n1;2;20;-1\n;1,5;10;0\n0;0,25;30;4\n",
        ",id,name,a,b,\n0,20,x,2,-1,\n1,10,y,1.5,False,\n2,30,z,0.25,4,\n",
        "id,note,a,b\n20,checked,2,-1\n10,,1.5,0\n30,new,0.25,4\n",
        ",0,1\n20,2,-1\n10,1.5,0\n30,0.25,4\n",
        "node_id\tfeature\n20\t2.0,-1\n10\t1.5,0\n30\t0.25,4\n",
    ],
)
def test_features_as_people_save_them(file, text):
    graph = read_graph(file(SAME_EDGES["clean"]), features=file(text, "x.csv"))
    assert dict(zip(graph.ids.tolist(), graph.x.tolist(), strict=True)) == ROWS


def test_text_ids_stay_as_written(file):
    graph = read_graph(
        file('from,to\n007,"Lee, A"\n7,NA\n'),
        features=file('id,f\n7,1\nNA,2\n007,3\n"Lee, A",4\n', "x.csv"),
    )
    assert edge_set(graph) == {("007", "Lee, A", 1), ("7", "NA", 1)}
    assert graph.x[:, 0].tolist() == [1, 2, 3, 4]


BROKEN = {
    "blank weight": (
        "src,dst,weight\n10,30,1\n\n30,20,\n",
        FEATURES,
        r"edges.csv, line 4: column 3 \(weight\) is blank",
    ),
    "word for a weight": (
        "10,30,1\n30,20,heavy\n20,10,3\n10,20,1\n",
        FEATURES,
        "line 2: column 3 holds 'heavy'",
    ),
    "unknown node": ("10,30\n30,40\n", FEATURES, "edges.csv, line 2: node 40 is not in .*x.csv"),
    "repeated id": (
        "10,30\n",
        FEATURES + "10,0,0\n",
        "x.csv, line 5: the id 10 is repeated from line 3",
    ),
    "blank first weight": ("a,b,\nc,d,1\nd,e,2\ne,c,3\n", FEATURES, "line 1: column 3 is blank"),
    "missing first features": ("b,c\n", "a,NA,NA\nb,3,4\nc,5,6\n", "line 1: column 2 holds 'NA'"),
    "only hashtags": ("source,target\n#a,#b\n", FEATURES, "line 2: this could be a comment"),
    "Excel's error": ("10,30\n#N/A,30\n20,10\n", FEATURES, "line 2: this could be a comment"),
    "Excel's error first": ("#DIV/0!,30\n20,10\n", FEATURES, "line 1: this could be a comment"),
    "totals": ("10,30\n", FEATURES + "Total,3.75,3\n", "line 5: this looks like a row of totals"),
    "unnamed ends": ("id,u,v,weight\n0,10,20,1\n", FEATURES, "source and target"),
    "misnamed Matrix Market": ("%%MatrixMarket matrix\n4 4 1\n1 2 1\n", FEATURES, "ends in .mtx"),
    "one number or two": ("10,30\n", 'id,f\n10,"1,0"\n30,"0,1"\n', "one number or two"),
    "short row": ("10,30\n30\n20,10\n", FEATURES, "line 2: expected 2 cells"),
    "short first row": ("30\n10,30\n20,10\n", FEATURES, "line 1: expected 2 cells"),
    "blank id": ("10,30\n,20\n20,10\n", FEATURES, "line 2: the id in column 1 is blank"),
    "NaN feature": ("10,30\n", "id,a\n10,1\n30,nan\n", "x.csv, line 3: .*not a finite"),
    "thousands or decimals": (
        "src\tdst\tw\n10\t30\t1,234\n",
        FEATURES,
        "line 2: the comma in '1,234'",
    ),
    "unclear column": (
        "src,dst,cost\n10,30,4\n",
        FEATURES,
        r"whether column 3 \(cost\) holds edge weights",
    ),
    "networkx's dicts": (
        "10 30 {'cost': 4}\n30 20 {'cost': 2}\n",
        FEATURES,
        "--ignore-weights",
    ),
    "hashtag or comment": (
        "a,b\n#c,a\n",
        "id,f\na,1\nb,2\n",
        "line 2: this could be a comment or a row",
    ),
    "0- or 1-based": ("1,2\n", "0.5\n0.5\n0.5\n", "--first-id"),
    "huge id": ("1,0\n1,1000000000000\n", "0.5\n0.5\n", "line 2: node 1000000000000 is not in"),
    "not UTF-8": ("a,b\ncafé,a\n".encode("latin-1"), FEATURES, "line 2: this is not UTF-8"),
    "open quote": ('a,b\n"b,a\nc,a\n', FEATURES, "line 2: a quote is left open"),
    "empty": ("\n\n", FEATURES, "holds no rows"),
    "edges or matrix": ("0,1,1\n1,0,1\n1,1,0\n", "0.5\n0.5\n0.5\n", "edges or an adjacency matrix"),
}


@pytest.mark.parametrize("case", BROKEN)
def test_what_is_broken_or_ambiguous_is_named(file, case):
    edges, features, message = BROKEN[case]
    with pytest.raises(InputError, match=message):
        read_graph(file(edges), features=file(features, "x.csv"))


def test_options_answer_the_questions(file):
    x = np.zeros((3, 1))
    assert edge_set(read_graph(file("src,dst,cost\n1,2,4\n"), weight_column="cost")) == {(1, 2, 4)}
    assert read_graph(file("src,dst,cost\n1,2,4\n"), ignore_weights=True).edge_weight is None
    assert read_graph(file("1,2\n"), features=x, first_id=1).edge_index.tolist() == [[0], [1]]
    assert read_graph(file("1,3\n"), features=x).edge_index.tolist() == [[0], [2]]
    both = read_graph(file("src,dst,w\n1,2,5\n2,1,5\n2,3,7\n3,3,1\n"), undirected=True)
    assert both.edge_index.shape[1] == 5
    assert edge_set(both) == {(1, 2, 5), (2, 1, 5), (2, 3, 7), (3, 2, 7), (3, 3, 1)}
    with pytest.raises(InputError, match="from 1 to 2 and back differ"):
        read_graph(file("1,2,5\n2,1,6\n"), undirected=True)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "mtx", "dense"])
def test_matrices_keep_their_direction(tmp_path, layout):
    path = tmp_path / ("a.mtx" if layout == "mtx" else "a.npz")
    if layout == "mtx":
        io.mmwrite(path, sparse.coo_array(MATRIX))
    elif layout == "dense":
        np.savez(path, adj=MATRIX)
    else:
        sparse.save_npz(path, sparse.coo_array(MATRIX).asformat(layout))
    graph, rebuilt = read_graph(path, rows="sources"), np.zeros((3, 3))
    rebuilt[tuple(graph.edge_index)] = graph.edge_weight
    assert_array_equal(rebuilt, MATRIX)
    assert read_graph(path).rows_unknown


def test_a_row_that_looks_like_a_header_stays_a_row(file):
    assert read_graph(file("s,a\na,b\nstart,end\nb,end\n")).edge_index.shape == (2, 4)


@pytest.mark.parametrize("top", ["", "0,1,2,3,4\n", ",0,1,2,3,4\n"])
def test_matrices_as_text(file, top):
    ring = np.roll(np.eye(5, dtype=int), 1, axis=1)
    rows = [
        f"{f'{n},' * top.startswith(',')}{','.join(map(str, row))}" for n, row in enumerate(ring)
    ]
    graph = read_graph(
        file(top + (",\n" if not top else "\n").join(rows) + "," * (not top)), rows="sources"
    )
    assert edge_set(graph) == {(n, (n + 1) % 5, 1) for n in range(5)}


def test_readings_over_time_are_joined_by_their_headings(file):
    matrix = file("a,b,c,d,e\n" + "0,1,0,0,0\n" * 5)
    graph = read_graph(matrix, features=file("c,b,a,e,d\n3,2,1,5,4\n3,2,1,5,4\n", "x.csv"))
    assert dict(zip(graph.ids, graph.x[:, 0], strict=True)) == {
        "a": 1,
        "b": 2,
        "c": 3,
        "d": 4,
        "e": 5,
    }
    with pytest.raises(InputError, match="node c is not in"):
        read_graph(matrix, features=file("id,f,g,h,label\na,1,1,1,0\nb,1,1,1,0\n", "x.csv"))


def test_graphml(tmp_path):
    source = networkx.Graph()
    source.add_nodes_from(
        [("b", {"p": 1.0, "q": 2, "label": "x"}), ("a", {"p": 3.0, "q": 4, "label": "y"})]
    )
    source.add_edge("a", "b", weight=0.5)
    networkx.write_graphml(source, tmp_path / "g.graphml")
    graph = read_graph(tmp_path / "g.graphml")
    assert edge_set(graph) == {("a", "b", 0.5), ("b", "a", 0.5)}
    assert (graph.x.tolist(), graph.extras["y"].tolist()) == ([[1, 2], [3, 4]], ["x", "y"])


def test_npy_features_are_memory_mapped(file, tmp_path):
    np.save(tmp_path / "x.npy", np.ones((2, 3), "f4"))
    assert isinstance(read_graph(file("0,1\n"), features=tmp_path / "x.npy").x.base, np.memmap)


def test_nothing_is_unpickled(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    np.savez(
        tmp_path / "notes.npz", x=np.ones((2, 1)), edge_index=[[0], [1]], notes=np.array([Trap()])
    )
    np.savez(tmp_path / "x.npz", x=np.array([Trap()]), edge_index=[[0], [1]])
    assert read_graph(tmp_path / "notes.npz").num_nodes == 2
    with pytest.raises(InputError, match="x is a pickled object"):
        read_graph(tmp_path / "x.npz")
    assert not (tmp_path / "sprung").exists()


def test_limits(file, tmp_path):
    (tmp_path / "bomb.csv.gz").write_bytes(gzip.compress(b"0" * 2**24) * 40)
    with pytest.raises(InputError, match="limit of 256 MiB"):
        read_graph(tmp_path / "bomb.csv.gz")
    with zipfile.ZipFile(tmp_path / "bomb.npz", "w") as archive:
        archive.writestr("x.npy", b"")
        archive.filelist[0].file_size = 2**40
    with pytest.raises(InputError, match="would expand"):
        read_graph(tmp_path / "bomb.npz")
    for header, message in [
        ("coordinate real general\n1000000000000 1000000000000 1\n1 1 1", "limit is 50,000,000"),
        ("coordinate real general\n5 5 99999999999\n1 1 1", "too short"),
        ("array real general\n1000000 1000000\n1", "dense"),
    ]:
        with pytest.raises(InputError, match=message):
            read_graph(file(f"%%MatrixMarket matrix {header}\n", "a.mtx"))


PIECES = [
    *'012,,;\t \n\n\n\r"#%.-e|\0é',
    "id",
    "source",
    "target",
    "weight",
    "label",
    "nan",
    "1e99",
    "9" * 25,
    "²",
]
TEXT = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)


@settings(max_examples=1500)
@given(TEXT, st.booleans())
def test_any_text_gives_a_sound_graph_or_an_input_error(file, text, as_features):
    with suppress(InputError):
        graph = (
            read_graph(file("0,1\n"), features=file(text, "x.csv"))
            if as_features
            else read_graph(file(text))
        )
        assert graph.edge_index.max(initial=-1) < graph.num_nodes == len(graph.ids)


@pytest.mark.parametrize(
    ("name", "features", "nodes", "edges", "width"),
    [
        ("cora.cites", "cora.content", 2708, 5429, 1433),
        ("cora.npz", None, 2708, 5429, 1433),
        ("out1_graph_edges.txt", "out1_node_feature_label.txt", 183, 325, 1703),
        ("karate.mtx", None, 34, 156, None),
        ("polbooks.mtx", None, 105, 882, None),
        ("soc-Slashdot0902.txt.gz", None, 82168, 948464, None),
        ("soc-sign-bitcoinalpha.csv", None, 3783, 24186, None),
        ("blogcatalog_edges.csv", None, 10312, 333983, None),
        ("los_adj.csv", "los_speed.csv", 207, 2833, 2016),
        ("metr_la_adj.npz", None, 207, 22167, None),
    ],
)
def test_public_files_need_no_options(data, name, features, nodes, edges, width):
    graph = read_graph(data / "files" / name, features=features and data / "files" / features)
    assert (graph.num_nodes, graph.edge_index.shape[1]) == (nodes, edges)
    assert (graph.x is None and width is None) or graph.x.shape == (nodes, width)


def test_two_publications_of_cora_agree(data):
    tables = read_graph(
        data / "files/cora.cites", features=data / "files/cora.content", undirected=True
    )
    archive = read_graph(data / "files/cora.npz", undirected=True)
    assert {(str(u), str(v), w) for u, v, w in edge_set(tables)} == edge_set(archive)
    assert_array_equal(
        tables.x[tables.ids.argsort()], archive.x.toarray()[archive.ids.astype(int).argsort()]
    )
