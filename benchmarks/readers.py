"""Reading graph files of each kind: python -m benchmarks.readers"""

import itertools
import json
import warnings
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

import networkx
import numpy as np
import pandas as pd

import gcn_runtime
from benchmarks.common import (
    DATA,
    keep_memory,
    print_header,
    print_row,
    race,
    scratch,
)

RANDOM = np.random.default_rng(0)


def public_files():
    print_header("read_graph", "ms")
    features = {
        "cora.cites": "cora.content",
        "out1_graph_edges.txt": "out1_node_feature_label.txt",
        "los_adj.csv": "los_speed.csv",
    }
    for name in itertools.chain(
        features, ["cora.npz", "polbooks.mtx", "blogcatalog_edges.csv", "soc-Slashdot0902.txt.gz"]
    ):
        table = features.get(name) and DATA / "files" / features[name]
        call = partial(gcn_runtime.read_graph, DATA / "files" / name, features=table)
        print_row(f"{name}{f' with {table.name}' if table else ''}", race({"": call}, rounds=3)[""])


def race_forms(count, write):
    print_header("read_graph, ms", f"{count:,} nodes, {5 * count:,} edges", "ten times that")
    sources = [write(*random_tables(n), Path(mkdtemp(dir=scratch()))) for n in (count, 10 * count)]
    for name in sources[0]:
        calls = (partial(gcn_runtime.read_graph, s[name][0], features=s[name][1]) for s in sources)
        print_row(name, *(race({"": call}, rounds=2)[""] for call in calls))


def random_tables(count):
    nodes = pd.DataFrame(RANDOM.random((count, 8)).round(4)).add_prefix("f").rename_axis("id")
    edges = pd.DataFrame(RANDOM.integers(count, size=(5 * count, 2)), columns=["src", "dst"])
    return edges, nodes


def as_tables(edges, nodes, folder):
    """The sources of the edges and of the nodes, in each form."""
    named = "n" + edges.astype(str), nodes.rename(index="n{}".format)
    dialects = {
        "CSV": ((edges, nodes), ".csv", {}),
        "CSV, ids as words": (named, ".csv", {}),
        "CSV, all quoted": (named, ".csv", {"quoting": 1}),
        "CSV, decimal commas": ((edges, nodes), ".csv", {"sep": ";", "decimal": ","}),
        "Parquet": ((edges, nodes), ".parquet", {}),
    }
    forms = {}
    for name, (frames, suffix, options) in dialects.items():
        forms[name] = [folder / f"{len(forms)}{part}{suffix}" for part in "en"]
        for frame, path in zip(frames, forms[name], strict=True):
            getattr(frame, f"to_{suffix[1:]}")(path, **options)
    return forms | {"pandas, ids as words": named}


def as_graph_files(edges, nodes, folder):
    forms = {}
    graph = networkx.from_pandas_edgelist(edges, "src", "dst", create_using=networkx.MultiDiGraph)
    graph.add_nodes_from(nodes.to_dict("index").items())
    for name, file, write in (
        ("GraphML", "g.graphml", networkx.write_graphml),
        ("GML", "g.gml", networkx.write_gml),
        ("Pajek", "g.net", networkx.write_pajek),
        ("JSON", "g.json", lambda g, p: p.write_text(json.dumps(networkx.node_link_data(g)))),
    ):
        write(graph, folder / file)
        forms[name] = folder / file, None
    return forms


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    keep_memory()
    public_files()
    race_forms(10_000, as_tables)
    race_forms(1_000, as_graph_files)
