"""Users' own tables: each column is read as what it is, or the reader asks."""

import tracemalloc

import networkx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gcn_runtime import InputError, read_graph
from gcn_runtime.files.readers.choices import Choices
from gcn_runtime.files.readers.label_table import read_labels
from tests.runtime.graph_files import edge_set, rows_by_id

RING = "src,dst\n1,2\n2,0\n"
ROWS = {2: [5, 6], 0: [7, 8], 1: [9, 1]}
WORDS = "from,to\nann,bob\n"

FEATURES = {
    "Excel's thousands": (WORDS, "id;a\nann;1.234,5\nbob;2,5\n", {"ann": [1234.5], "bob": [2.5]}),
    "a flag named like an id": (
        RING,
        "id,has_id,empty,b\n2,5,,6\n0,5,,8\n1,9,,1\n",
        {**ROWS, 0: [5, 8]},
    ),
    "R's 100000": ('"from","to"\n7,1e+05\n', "id,a\n100000,1\n7,2\n", {100000: [1], 7: [2]}),
    "sensors beside their times": (
        "src,dst\n77,55\n",
        "time,55,77\n1700000000,1,2\n",
        {55: [1], 77: [2]},
    ),
    "a counter before the id": (RING, "index,node,a,b\n0,2,5,6\n1,0,7,8\n2,1,9,1\n", ROWS),
    "pandas' index": (RING, ",account_id,a,b\n0,2,5,6\n1,0,7,8\n2,1,9,1\n", ROWS),
    "R": (RING, '"a" "b"\n"2" 5 6\n"0" 7 8\n"1" 9 1\n', ROWS),
    "R with an id column": (RING, '"id" "a" "b"\n"1" 2 5 6\n"2" 0 7 8\n"3" 1 9 1\n', ROWS),
    "Neo4j, id last": (RING, "a:int,b:float,personId:ID\n5,6,2\n7,8,0\n9,1,1\n", ROWS),
    "Neo4j with a name": (
        RING,
        "personId:ID(P),name,a,b,:LABEL\n2,x,5,6,P\n0,y,7,8,P\n1,z,9,1,P\n",
        ROWS,
    ),
    "spaces in thousands": (
        WORDS,
        "id;a;b\nann;3 371,5;1\nbob;2,25;0\n",
        {"ann": [3371.5, 1], "bob": [2.25, 0]},
    ),
    "an index beside genes": (WORDS, ",gene,a\n0,bob,5\n1,ann,7\n", {"bob": [5], "ann": [7]}),
    "a cell that spans lines": (
        WORDS,
        'id,note,a\nbob,"one,\n\n# ""two""",5\nann,,7\n',
        {"bob": [5], "ann": [7]},
    ),
    "a first column of distinct ages": (
        RING,
        "age,b\n31,6\n45,8\n27,1\n",
        {0: [31, 6], 1: [45, 8], 2: [27, 1]},
    ),
    "a number beside the name that edges use": (
        WORDS,
        "id,name,a\n1,bob,5\n2,ann,7\n",
        {"bob": [5], "ann": [7]},
    ),
    "a zip code in each file": (
        "src,dst\n02134,10001\n",
        "id,a\n10001,1\n02134,2\n2134,3\n",
        {"10001": [1], "02134": [2], "2134": [3]},
    ),
}


@pytest.mark.parametrize("case", FEATURES)
def test_features_reach_their_own_nodes(file, case):
    edges, features, expected = FEATURES[case]
    assert rows_by_id(read_graph(file(edges), features=file(features, "x.csv"))) == expected


LONG = "".join(f"{n},{n + 1}\n" for n in range(10, 900))
EDGES = {
    "accounts, target first": ("dst_account,src_account\n1,2\n", {(2, 1, 1)}),
    "accounts with words": ("to_account,from_account\nann,bob\n", {("bob", "ann", 1)}),
    "beside times": ("start_time,end_time,fromUser,toUser\nam,pm,1,2\n", {(1, 2, 1)}),
    "Neo4j": (":END_ID,:TYPE,:START_ID,weight:float\n1,PAYS,2,0.5\n", {(2, 1, 0.5)}),
    "R": ('"from" "to"\n"1" 5 6\n"2" 6 7\n', {(5, 6, 1), (6, 7, 1)}),
    "numbered ends": ("txId1,txId2\n5,6\n", {(5, 6, 1)}),
    "an exponent": ("src,dst\n1e5,100000\n", {("1e5", "100000", 1)}),
    "fractions": ("src,dst\n250.01,250.02\n", {("250.01", "250.02", 1)}),
    "numpy.savetxt": ("1.000000000000000000e+00 1.200000000000000000e+01\n", {(1, 12, 1)}),
    "bars in quotes": ('"sp|P1","sp|P2"\n', {("sp|P1", "sp|P2", 1)}),
    "bars in a last column": ("1,2,Action|Comedy\n2,3,Drama|War\n", {(1, 2, 1), (2, 3, 1)}),
    "bars and decimal commas": ("1|2|0,5\n2|3|1,5\n", {(1, 2, 0.5), (2, 3, 1.5)}),
    "networkx, two attributes": (
        "1 2 {'kind': 'a, b', 'weight': 0.5}\n2 3 {'weight': 2, 'kind': 'c'}\n",
        {(1, 2, 0.5), (2, 3, 2)},
    ),
    "0,1 and its reverse": ("0,1\n1,0\n", {(0, 1, 1), (1, 0, 1)}),
}


@pytest.mark.parametrize("case", EDGES)
def test_edges_keep_their_ends(file, case):
    assert edge_set(read_graph(file(EDGES[case][0]))) == EDGES[case][1]


def test_one_padded_id_in_a_long_file_keeps_all_as_text(file):
    assert {("007", "7", 1), ("10", "11", 1)} < edge_set(read_graph(file(f"{LONG}007,7\n{LONG}")))


QUESTIONS = {
    "ports beside the ends": (
        "ip_a,ip_b,start,end\na,b,x,y\n",
        None,
        "--source-column",
        {"source_column": 1, "target_column": 2},
    ),
    "currencies": (
        "payer,payee,from_coin,to_coin\na,b,x,y\n",
        None,
        "--source-column",
        {"source_column": 1, "target_column": 2},
    ),
    "triples": (
        "a likes b\nb likes c\n",
        None,
        "--source-column",
        {"source_column": 1, "target_column": 3},
    ),
    "a counter without a header": (
        "0,5,6\n1,6,7\n2,7,5\n3,5,7\n",
        None,
        "--source-column",
        {"source_column": 2, "target_column": 3, "ignore_weights": True},
    ),
    "years for names": (
        WORDS,
        "country,2019,2020\nann,1,2\nbob,3,4\n",
        "--header",
        {"header": True},
    ),
    "pandas' header on edges": ("0,1\n2,1\n", None, "--header", {"header": False}),
    "pandas' header on features": (
        RING,
        "0,1,2\n.5,1,1\n.5,1,1\n.5,1,1\n",
        "--header",
        {"header": True},
    ),
    "unknown ends": (
        "payee,payer\n1,2\n",
        None,
        "--source-column.*payee, payer",
        {"source_column": "payer", "target_column": "payee"},
    ),
    "unknown ends with words": (
        "payee,payer\na,b\nb,c\n",
        None,
        "--header",
        {"source_column": "payer", "target_column": "payee"},
    ),
    "two pairs of ends": (
        "from_user,to_user,from_acct,to_acct\nx,y,1,2\n",
        None,
        "--source-column",
        {"source_column": 3, "target_column": 4},
    ),
    "percentages": (
        WORDS,
        "id,rate,a\nann,5%,1\nbob,7%,2\n",
        "rate .*'5%'.*--feature-columns",
        {"feature_columns": ["a"]},
    ),
    "a country": (
        WORDS,
        "id,a,country\nann,1,NO\nbob,2,SE\n",
        "country .*--label-column",
        {"label_column": "country"},
    ),
    "ids or a rank": (RING, "rank,a\n2,5\n0,7\n1,9\n", "--id-column", {"id_column": "none"}),
    "two ids": (
        RING,
        "a_id,b_id,f\n2,0,5\n0,1,7\n1,2,9\n",
        "any of a_id, b_id",
        {"id_column": "b_id"},
    ),
    "two labels": (
        WORDS,
        "id,a,label,class\nann,1,0,1\nbob,2,1,0\n",
        "--label-column",
        {"label_column": "class"},
    ),
    "an unknown node": (
        WORDS + "bob,cy\n",
        "id,a\nann,1\nbob,2\n",
        "line 3: .*--drop-unknown",
        {"drop_unknown": True},
    ),
    "Windows": ("from,to\ncafé,b\n".encode("cp1252"), None, "--encoding", {"encoding": "cp1252"}),
    "Excel's Unicode text": (
        "from\tto\r\ncafé\tb\r\n".encode("utf-16"),
        None,
        "--encoding",
        {"encoding": "utf-16"},
    ),
}


@pytest.mark.parametrize("case", QUESTIONS)
def test_a_question_names_the_option_that_answers_it(file, case):
    edges, features, question, answer = QUESTIONS[case]
    paths = {"path": file(edges), "features": features and file(features, "x.csv")}
    with pytest.raises(InputError, match=question):
        read_graph(**paths)
    assert read_graph(**paths, **answer).edge_index.size


@pytest.mark.parametrize(
    ("text", "name", "refusal"),
    [
        ("% bip unweighted\n1 1\n1 2\n", "out.konect", "two sets of nodes"),
        ("graph_id,src,dst\n0,0,1\n1,0,1\n", "edges.csv", "many graphs"),
        ("src,dst\n-,-\n1,2\n", "edges.csv", "row of units"),
        ("src,dst\na,b\nsrc,dst\nb,c\n", "edges.csv", "line 3: the header is repeated"),
        ("src;dst;w\n1;2;1.234\n2;3;900\n", "edges.csv", "decimals or thousands"),
        ("PK", "edges.xlsx", "a spreadsheet"),
        ("digraph { a -> b }", "edges.dot", "Graphviz"),
        ("a,b\n", "edges.parquet", "cannot be read as a table"),
        (
            "%%MatrixMarket matrix coordinate integer general\n2 2 1\n1 2 1e3\n",
            "a.mtx",
            "declared integer",
        ),
    ],
)
def test_what_would_be_misread_is_refused(file, text, name, refusal):
    with pytest.raises(InputError, match=refusal):
        read_graph(file(text, name))


def test_a_fortran_exponent(file):
    text = "%%MatrixMarket matrix coordinate real general\n2 2 1\n1 2 2.5D-03\n"
    assert read_graph(file(text, "a.mtx")).edge_weight.tolist() == [np.float32(0.0025)]


def test_the_notes_account_for_each_column_and_dropped_edge(file):
    edges = file("date,from,to\n2020-01-01,ann,bob\n2020-01-02,bob,cy\n")
    features = file(",name,user_id,a,label\n0,x,bob,1,no\n1,y,ann,2,yes\n", "x.csv")
    assert [
        note.partition(": ")[2]
        for note in read_graph(edges, features=features, drop_unknown=True).notes
    ] == [
        "2 edges from from to to; left out: date.",
        "2 nodes with ids in user_id; features: a; labels in label; left out: column 1, name.",
        "1 name unknown nodes, and were dropped.",
    ]


@pytest.mark.parametrize(
    "text",
    [
        ",account,fraud\n0,bob,1\n1,ann,0\n",
        "label,id\n1,bob\n0,ann\n",
        "bob 1\nann 0\n",
        ",fraud\nbob,1\nann,0\n",
    ],
)
def test_labels(file, text):
    labels = read_labels(file(text), np.array(["ann", "cy", "bob"], object), Choices())
    assert labels.tolist() == ["0", "", "1"]


def test_one_long_cell_costs_only_its_own_memory(file):
    rows = "".join(f"{n};0,5;1;2;3\n" for n in range(20_000))
    features = file(f"id;a;b;c;d\n{rows}20000;0,{'5' * 2000};1;2;3\n", "x.csv")
    tracemalloc.start()
    read_graph(file(RING), features=features)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50 * features.stat().st_size


def test_a_frame_keeps_its_index_and_its_columns_of_lists(tmp_path):
    nodes = pd.DataFrame({"emb": [[1.0, 2.0], [3.0, 4.0]], "vip": [True, False]}, index=["b", "a"])
    nodes.to_parquet(tmp_path / "x.parquet")
    edges = pl.DataFrame({"src": ["a"], "dst": ["b"]}).cast(pl.Categorical)
    for features in (nodes, tmp_path / "x.parquet"):
        graph = read_graph(edges, features=features)
        assert rows_by_id(graph) == {"b": [1, 2, 1], "a": [3, 4, 0]}
    counted = pd.DataFrame({"a": [1.0, None]}, index=pd.RangeIndex(5, 7, name="node"))
    with pytest.raises(InputError, match=r"row 1: column 1 \(a\) is blank"):
        read_graph(pa.table({"src": [5], "dst": [6]}), features=counted)


def test_an_index_shifts_no_number_and_a_series_keeps_its_own():
    edges = pd.DataFrame({"p": [1, 9, 2], "q": [2, 9, 0]}).iloc[[0, 2]]
    features = pd.Series([30.0, 10, 20], index=[2, 0, 1])
    graph = read_graph(edges, features=features, source_column=1, target_column=2)
    assert (edge_set(graph), rows_by_id(graph)) == (
        {(1, 2, 1), (2, 0, 1)},
        {2: [30], 0: [10], 1: [20]},
    )


def by_networkx(edges, nodes, folder, write, name):
    graph = networkx.from_pandas_edgelist(edges, *END_NAMES, "weight", networkx.MultiDiGraph)
    graph.add_nodes_from(nodes.set_index(ID_NAME).to_dict("index").items())
    write(graph, folder / name)
    return folder / name, None


def as_files(write, suffix):
    def written(edges, nodes, folder):
        paths = folder / f"edges{suffix}", folder / f"nodes{suffix}"
        for frame, path in zip((edges, nodes), paths, strict=True):
            write(frame, path)
        return paths

    return written


def like_r(frame, path):
    frame = frame.set_axis(np.arange(1, len(frame) + 1).astype(str))
    frame.to_csv(path, sep=" ", quoting=2, index_label=False)


END_NAMES, ID_NAME = ("from_account", "to_account"), "account_id"
WRITERS = [
    as_files(pd.DataFrame.to_csv, ".csv"),
    as_files(lambda frame, path: frame.to_csv(path, sep="\t", index=False), ".tsv.gz"),
    as_files(
        lambda frame, path: frame.to_csv(
            path, sep=";", decimal=",", lineterminator="\r\n", encoding="utf-8-sig"
        ),
        ".csv",
    ),
    as_files(like_r, ".txt"),
    as_files(pd.DataFrame.to_parquet, ".parquet"),
    lambda edges, nodes, folder: (edges, nodes.set_index(ID_NAME)),
    lambda edges, nodes, folder: (pl.from_pandas(edges), pa.Table.from_pandas(nodes)),
    lambda *given: by_networkx(*given, networkx.write_graphml, "g.graphml"),
    lambda *given: by_networkx(*given, networkx.write_gml, "g.gml"),
]
IDS = st.one_of(
    st.lists(st.integers(0, 12), min_size=2, max_size=7, unique=True),
    st.lists(
        st.sampled_from(
            ["7", "007", "1e5", "a b", "x,y", 'q"r', "NA", "#a", "p|q", "é", "1.5", "id"]
        ),
        min_size=2,
        max_size=7,
        unique=True,
    ),
)


@settings(max_examples=400)
@given(IDS, st.sampled_from(WRITERS), st.integers(0, 2**31))
def test_one_graph_through_any_writer_is_that_graph_or_a_question(tmp_path, ids, write, seed):
    random = np.random.default_rng(seed)
    values = random.integers(0, 8, (len(ids), 2)) / random.choice([1, 4])
    ends = np.array(ids, object)[random.integers(len(ids), size=(2, 6))].tolist()
    weights = random.integers(1, 9, 6) / 4
    edges = pd.DataFrame({**dict(zip(END_NAMES, ends, strict=True)), "weight": weights})
    nodes = pd.DataFrame({ID_NAME: ids, "age": values[:, 0], "score": values[:, 1]})
    shuffled = (
        f.sample(frac=1, random_state=random).sample(frac=1, axis=1, random_state=random)
        for f in (edges, nodes)
    )
    path, features = write(*shuffled, tmp_path)
    try:
        graph = read_graph(path, features=features)
    except InputError as question:
        assert "#a" in ids, question  # noqa: PT017 (It could start a comment.)
        return
    order = [graph.feature_names.index(name) for name in ("age", "score")]
    assert dict(zip(map(str, graph.ids), graph.x[:, order].tolist(), strict=True)) == dict(
        zip(map(str, ids), values.tolist(), strict=True)
    )
    assert {(str(u), str(v), w) for u, v, w in edge_set(graph)} == {
        (str(u), str(v), w) for u, v, w in zip(*ends, weights, strict=True)
    }
    assert graph.edge_index.shape[1] == 6
