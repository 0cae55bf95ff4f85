"""Test scores through the exported files, beside PyG: python -m benchmarks.accuracy [NAME...]"""

import copy
import time
import warnings

import click
import numpy as np
import torch
from torch.nn import functional as F
from torch_geometric.loader import DataLoader

import gcn_export
import gcn_models
import gcn_runtime
from benchmarks.common import Pooled, Stack, dataset, print_header, print_row, pyg_root, scratch
from gcn_export.cli.loading import Job
from gcn_export.cli.training import datasets, deployment, tasks

SEEDS = range(10)
STUDIES = [
    ("node", "Cora"),
    ("node", "CiteSeer"),
    ("node", "PubMed"),
    ("link", "Cora"),
    ("graph", "MUTAG"),
    ("graph", "NCI1"),
]


def trained(task, name, seed):
    """What `gcn-export train` does, and the seconds that the training took."""
    data, start = datasets.named_dataset(name, pyg_root(name), task), time.perf_counter()
    outcome = tasks.TASKS[task].train(data, recipe=deployment.recipe_for(task, data), seed=seed)
    return outcome, time.perf_counter() - start


def score_through_file(task, name, seed):
    outcome, path = trained(task, name, seed)[0], scratch() / "model.onnx"
    job = Job.of(outcome.trained, outcome.example)
    gcn_export.export(job.model, job.example, path, normalize_features=job.normalize_features)
    return outcome.score(gcn_runtime.load(path)).first[1]


def fit_in_pyg(model, first_weight, recipe, batches, logits):
    """`batches(part)` yields data; `logits(data, part)` gives that part's scores and labels."""
    others = [parameter for parameter in model.parameters() if parameter is not first_weight]
    groups = [{"params": [first_weight], "weight_decay": recipe.weight_decay}, {"params": others}]
    optimizer, best, start = (
        torch.optim.Adam(groups, recipe.learning_rate),
        (np.inf,),
        time.perf_counter(),
    )

    @torch.no_grad()
    def results(part):
        model.eval()
        return map(torch.cat, zip(*(logits(data, part) for data in batches(part)), strict=True))

    for _ in range(recipe.epochs):
        model.train()
        for data in batches("train"):
            optimizer.zero_grad()
            F.cross_entropy(*logits(data, "train")).backward()
            optimizer.step()
        if (loss := float(F.cross_entropy(*results("val")))) < best[0]:
            best = loss, copy.deepcopy(model.state_dict())
    seconds = time.perf_counter() - start
    model.load_state_dict(best[1])
    scores, labels = results("test")
    return float((scores.argmax(1) == labels).float().mean()), seconds


def nodes_in_pyg(name):
    data, recipe = dataset(name)[0], tasks.TASKS["node"].recipe
    model, x = (
        Stack(data.num_features, recipe.hidden, int(data.y.max()) + 1, cached=True),
        F.normalize(data.x, p=1),
    )

    def logits(data, part):
        hidden = model.convs[0](
            F.dropout(x, recipe.dropout, model.training), data.edge_index
        ).relu()
        scores = model.convs[1](F.dropout(hidden, recipe.dropout, model.training), data.edge_index)
        return scores[data[f"{part}_mask"]], data.y[data[f"{part}_mask"]]

    return fit_in_pyg(model, model.convs[0].lin.weight, recipe, lambda _: [data], logits)


def graphs_in_pyg(name, seed):
    graphs, recipe = dataset(name), tasks.TASKS["graph"].recipe
    parts = dict(
        zip(
            ("train", "val", "test"),
            gcn_models.split_indices(graphs.y, tasks.GRAPH_SHARES, seed),
            strict=True,
        )
    )
    loaders = {
        part: DataLoader(list(graphs[chosen]), recipe.batch_size, shuffle=part == "train")
        for part, chosen in parts.items()
    }
    model = Pooled(graphs.num_features, *[recipe.hidden] * recipe.layers)
    for conv in model.stack.convs:
        conv.reset_parameters()
    return fit_in_pyg(
        model,
        model.stack.convs[0].lin.weight,
        recipe,
        loaders.get,
        lambda b, _: (model(b.x, b.edge_index, b.batch), b.y),
    )


def in_pyg(task, name, seed):
    torch.manual_seed(seed)
    return graphs_in_pyg(name, seed) if task == "graph" else nodes_in_pyg(name)


def summary(scores):
    return f"{100 * np.mean(scores):.1f} ± {100 * np.std(scores):.1f}"


@click.command()
@click.argument("names", nargs=-1)
@click.option("--time", "timed", is_flag=True, help="Time one training beside PyG's instead.")
def main(names, timed):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    print_header("Seconds" if timed else "10 seeds", "ours", "PyG")
    for task, name in (study for study in STUDIES if not names or study[1] in names):
        if not timed:
            ours = summary([score_through_file(task, name, seed) for seed in SEEDS])
            peer = summary([in_pyg(task, name, s)[0] for s in SEEDS]) if task == "graph" else ""
            print_row(f"{name}, {task}", ours, peer)
        elif task != "link":
            print_row(f"{name}, {task}", trained(task, name, 0)[1], in_pyg(task, name, 0)[1])


if __name__ == "__main__":
    main()
