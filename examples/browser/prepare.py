"""Write the page's model and graph: python examples/browser/prepare.py FOLDER"""

import json
import sys
from pathlib import Path

import networkx

from gcn_export.cli.demo import CLUBS, karate_club, run_demo


def prepare(folder):
    demo = run_demo(folder / "karate.onnx", print)
    edges = [(u, v) for u, v in karate_club()[0].edge_index.T.tolist() if u < v]
    places = networkx.kamada_kawai_layout(networkx.Graph(edges))
    positions = [places[node].round(3).tolist() for node in sorted(places)]
    graph = {"classes": CLUBS, "edges": edges, "positions": positions}
    (folder / "karate.json").write_text(json.dumps(graph))
    return demo


if __name__ == "__main__":
    prepare(Path(sys.argv[1]))
