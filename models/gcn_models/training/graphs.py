"""Graph classification on mini-batches."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from gcn_models.checkpoint import Trained
from gcn_models.training.loop import OnEpoch, Recipe, fit, is_undirected

RECIPE = Recipe(
    hidden=64, layers=3, dropout=0.0, weight_decay=0.0, epochs=100, normalize_features=None
)


def train_graph_classifier(
    graphs: Sequence[tuple[Tensor, Tensor]],
    labels: Tensor,
    train: Tensor,
    validation: Tensor,
    *,
    classes: Sequence[str] = (),
    recipe: Recipe = RECIPE,
    seed: int = 0,
    device: str = "cpu",
    on_epoch: OnEpoch = None,
) -> Trained:
    """Train a `GraphClassifier` that gives logits [G, classes].

    Args:
        graphs: For each graph, its features [N, F] and its edges [2, E].
        labels: Each graph's class [G].
        train: The graphs to learn from, as a mask [G] or as positions.
        validation: The graphs by which the best epoch is chosen, in the same form.
        classes: The names of the classes, which the checkpoint keeps.
        recipe: The model's size and the optimiser's settings.
        seed: The same seed gives the same weights, on the same machine and thread count.
        device: "cpu", "cuda" or "cuda:N".
        on_epoch: A function that is called with the number of each finished epoch.
    """
    train, validation = (torch.arange(len(graphs))[chosen] for chosen in (train, validation))
    scaled = [(recipe.scaled(x), edges) for x, edges in graphs]

    def batches(order: Tensor) -> Iterator[tuple[list[Tensor], Tensor]]:
        for chosen in order.split(recipe.batch_size):
            inputs = _side_by_side([scaled[number] for number in chosen.tolist()])
            yield [tensor.to(device) for tensor in inputs], labels[chosen].to(device)

    checks = list(batches(validation))
    outputs = len(classes) or int(labels[torch.cat([train, validation])].max()) + 1
    undirected = all(is_undirected(inputs[1]) for inputs, _ in checks)
    config = recipe.configure(
        "graph", graphs[0][0], outputs, classes=tuple(classes), undirected=undirected
    )

    weights = recipe.class_weights(labels[train].to(device), outputs)

    def rows() -> Tensor:
        return torch.cat([graphs[number][0] for number in train.tolist()])

    def losses(model: nn.Module) -> Iterator[Tensor]:
        for inputs, targets in batches(train[torch.randperm(len(train))]):
            yield cross_entropy(model(*inputs), targets, weights)

    def validate(model: nn.Module) -> float:
        return -sum(
            float(cross_entropy(model(*inputs), y, weights, reduction="sum"))
            for inputs, y in checks
        )

    return fit(
        config, recipe, losses, validate, rows=rows, seed=seed, device=device, on_epoch=on_epoch
    )


def _side_by_side(graphs: list[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor, Tensor]:
    """The `x`, `edge_index` and `batch` of several graphs as one."""
    xs, edges = zip(*graphs, strict=True)
    nodes, counts = (
        torch.tensor([t.size(axis) for t in part]) for axis, part in enumerate((xs, edges))
    )
    offsets = (nodes.cumsum(0) - nodes).repeat_interleave(counts)
    return torch.cat(xs), torch.cat(edges, dim=1) + offsets, torch.repeat_interleave(nodes)
