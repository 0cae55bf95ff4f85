"""Semi-supervised node classification."""

from collections.abc import Iterator, Sequence

from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from gcn_models.checkpoint import Trained
from gcn_models.training.loop import OnEpoch, Recipe, fit, is_undirected

RECIPE = Recipe()


def train_node_classifier(
    x: Tensor,
    edge_index: Tensor,
    labels: Tensor,
    train: Tensor,
    validation: Tensor,
    *,
    edge_weight: Tensor | None = None,
    classes: Sequence[str] = (),
    recipe: Recipe = RECIPE,
    seed: int = 0,
    device: str = "cpu",
    on_epoch: OnEpoch = None,
) -> Trained:
    """Train a `GCN` that gives logits [N, classes].

    Args:
        x: Features [N, F].
        edge_index: Edges [2, E], whose first row holds the sources.
        labels: Each node's class [N]. Only those of `train` and `validation` are read.
        train: The nodes to learn from, as a mask [N] or as positions.
        validation: The nodes by which the best epoch is chosen, in the same form.
        edge_weight: Weights [E], if the edges have any.
        classes: The names of the classes, which the checkpoint keeps.
        recipe: The model's size and the optimiser's settings.
        seed: The same seed gives the same weights, on the same machine and thread count.
        device: "cpu", "cuda" or "cuda:N".
        on_epoch: A function that is called with the number of each finished epoch.
    """
    targets, checks = labels[train].to(device), labels[validation].to(device)
    config = recipe.configure(
        "node",
        x,
        len(classes) or int(max(targets.max(), checks.max())) + 1,
        classes=tuple(classes),
        weighted=edge_weight is not None,
        undirected=is_undirected(edge_index),
    )
    graph = [
        t if t is None else t.to(device) for t in (recipe.prepared(x), edge_index, edge_weight)
    ]

    weights = recipe.class_weights(targets, config.outputs)

    def losses(model: nn.Module) -> Iterator[Tensor]:
        yield cross_entropy(model(*graph)[train], targets, weights)

    def validate(model: nn.Module) -> float:
        return -float(cross_entropy(model(*graph)[validation], checks, weights))

    return fit(
        config,
        recipe,
        losses,
        validate,
        rows=lambda: x[train],
        seed=seed,
        device=device,
        on_epoch=on_epoch,
    )
