"""Link prediction with a graph auto-encoder (Kipf and Welling 2016)."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from gcn_models.checkpoint import Trained
from gcn_models.training.loop import OnEpoch, Recipe, fit, is_undirected

RECIPE = Recipe(hidden=32, dropout=0.0, weight_decay=0.0, normalize_features=None)
VALIDATION_SHARE, TEST_SHARE = 0.05, 0.1


@dataclass(frozen=True)
class Pairs:
    """Node pairs [2, P], and whether each is an edge [P]."""

    pairs: Tensor
    is_edge: Tensor


@dataclass(frozen=True)
class EdgeSplit:
    """`edge_index` carries the messages. It holds no held-out edge, in either direction."""

    edge_index: Tensor
    edge_weight: Tensor | None
    validation: Pairs
    test: Pairs


def split_edges(
    edge_index: Tensor, nodes: int, seed: int = 0, edge_weight: Tensor | None = None
) -> EdgeSplit:
    """Hold out 5% and 10% of the linked pairs, each with as many pairs that are not linked.

    `edge_index` [2, E] and the optional `edge_weight` [E] are a graph of that many `nodes`. The
    same `seed` gives the same split.
    """
    generator = torch.Generator().manual_seed(seed)
    keys = _keys(edge_index, nodes)
    linked = keys[edge_index[0] != edge_index[1]].unique()
    sizes = [max(round(share * len(linked)), 1) for share in (VALIDATION_SHARE, TEST_SHARE)]
    if len(linked) <= sum(sizes) or nodes * (nodes - 1) // 2 - len(linked) < 2 * sum(sizes):
        raise ValueError(
            f"{len(linked)} links among {nodes} nodes leave too few pairs to hold out."
        )
    held = linked[torch.randperm(len(linked), generator=generator)[: sum(sizes)]]
    absent = held[:0]
    while len(absent) < len(held):
        drawn = torch.randint(nodes, (2, 2 * len(held)), generator=generator)
        drawn = _keys(drawn[:, drawn[0] != drawn[1]], nodes)
        absent = torch.cat([absent, drawn[~torch.isin(drawn, linked)]]).unique()
    absent = absent[torch.randperm(len(absent), generator=generator)[: len(held)]]
    validation, test = (
        Pairs(
            torch.stack([torch.cat(both) // nodes, torch.cat(both) % nodes]),
            torch.arange(2 * len(both[0])) < len(both[0]),
        )
        for both in zip(held.split(sizes), absent.split(sizes), strict=True)
    )
    kept = ~torch.isin(keys, held)
    return EdgeSplit(
        edge_index[:, kept], None if edge_weight is None else edge_weight[kept], validation, test
    )


def train_link_predictor(
    x: Tensor,
    split: EdgeSplit,
    *,
    recipe: Recipe = RECIPE,
    seed: int = 0,
    device: str = "cpu",
    on_epoch: OnEpoch = None,
) -> Trained:
    """Train a `LinkPredictor`, whose embeddings are half as wide as `recipe.hidden`.

    Args:
        x: Features [N, F].
        split: The edges, from `split_edges`. Its test pairs are not read.
        recipe: The model's size and the optimiser's settings.
        seed: The same seed gives the same weights, on the same machine and thread count.
        device: "cpu", "cuda" or "cuda:N".
        on_epoch: A function that is called with the number of each finished epoch.
    """
    facts = {
        "weighted": split.edge_weight is not None,
        "undirected": is_undirected(split.edge_index),
    }
    config = recipe.configure("link", x, max(recipe.hidden // 2, 1), **facts)
    features, edges = recipe.prepared(x).to(device), split.edge_index.to(device)
    weights = None if split.edge_weight is None else split.edge_weight.to(device)
    is_edge = (torch.arange(2 * edges.size(1), device=device) < edges.size(1)).float()

    def losses(model: nn.Module) -> Iterator[Tensor]:
        pairs = torch.cat([edges, torch.randint_like(edges, len(x))], dim=1)
        yield binary_cross_entropy_with_logits(model(features, edges, pairs, weights), is_edge)

    def validate(model: nn.Module) -> float:
        scores = model(features, edges, split.validation.pairs.to(device), weights)
        return area_under_curve(scores.cpu(), split.validation.is_edge)

    return fit(
        config,
        recipe,
        losses,
        validate,
        rows=lambda: x,
        seed=seed,
        device=device,
        on_epoch=on_epoch,
    )


def area_under_curve(scores: Tensor, is_edge: Tensor) -> float:
    """The chance that an edge outscores a pair that is none. Ties count half."""
    if scores.isnan().any():
        return float("nan")
    others, edges = scores[~is_edge].sort().values, scores[is_edge]
    beaten = torch.searchsorted(others, edges) + torch.searchsorted(others, edges, right=True)
    return float(beaten.double().mean()) / (2 * len(others))


def _keys(pairs: Tensor, nodes: int) -> Tensor:
    """One number for each pair, whichever way round it is."""
    return pairs.min(0).values * nodes + pairs.max(0).values
