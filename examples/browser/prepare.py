"""Write the page's model and graph: python examples/browser/prepare.py FOLDER"""

import json
import sys
from pathlib import Path

import networkx
import numpy as np

from gcn_export.cli.demo import CLUBS, karate_club, run_demo

GAP = 0.3  # Between centres, in a square from -1 to 1. The page draws members 0.22 wide.


def spread_out(points):
    """Push apart the points that are closer than `GAP`."""
    for _ in range(500):
        offsets = points[:, None] - points
        distances = np.linalg.norm(offsets, axis=2, keepdims=True) + 1e-9
        pushes = offsets / distances * np.maximum(GAP - distances, 0) / 4
        points = np.clip(points + pushes.sum(1), -1, 1)
    return points


def prepare(folder):
    demo = run_demo(folder / "karate.onnx", print)
    edges = [(u, v) for u, v in karate_club()[0].edge_index.T.tolist() if u < v]
    places = networkx.kamada_kawai_layout(networkx.Graph(edges))
    positions = spread_out(np.array([places[node] for node in sorted(places)])).round(3).tolist()
    graph = {"classes": CLUBS, "edges": edges, "positions": positions}
    (folder / "karate.json").write_text(json.dumps(graph))
    return demo


if __name__ == "__main__":
    prepare(Path(sys.argv[1]))
