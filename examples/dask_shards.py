"""Score shards of graphs on Dask's distributed scheduler.

python examples/dask_shards.py gcn.onnx shard-*.npz
"""

import sys

from distributed import Client

import gcn_runtime


def score(path, session):
    return session(gcn_runtime.read_graph(path))


def score_shards(client, model, paths):
    """Each shard is a graph file that the workers can read. The model travels to them, pickled."""
    (session,) = client.scatter([gcn_runtime.load(model, threads=1)], broadcast=True, hash=False)
    return client.gather(client.map(score, paths, session=session))


if __name__ == "__main__":
    model, *paths = sys.argv[1:]
    with Client(dashboard_address=None) as client:  # Or Client("tcp://your-scheduler:8786").
        for path, scores in zip(paths, score_shards(client, model, paths), strict=True):
            print(path, *scores.argmax(-1))
