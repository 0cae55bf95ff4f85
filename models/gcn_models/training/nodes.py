"""Semi-supervised node classification."""

from collections.abc import Iterator, Sequence

from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from gcn_models.checkpoint import Trained
from gcn_models.training.loop import OnEpoch, Recipe, compact, fit, is_undirected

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
    """`train` and `validation` are masks or positions. No other node's label is read."""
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
        t if t is None else t.to(device)
        for t in (compact(recipe.scaled(x)), edge_index, edge_weight)
    ]

    def losses(model: nn.Module) -> Iterator[Tensor]:
        yield cross_entropy(model(*graph)[train], targets)

    def validate(model: nn.Module) -> float:
        return -float(cross_entropy(model(*graph)[validation], checks))

    return fit(config, recipe, losses, validate, seed=seed, device=device, on_epoch=on_epoch)
