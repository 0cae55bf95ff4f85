"""What the three tasks share: the recipe, the splits, and the choice of the best epoch."""

import math
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from gcn_models.checkpoint import Config, Trained
from gcn_models.determinism import repeatable
from gcn_models.normalization import Standardizer, normalize_rows

SPARSE_BELOW = 0.2
OnEpoch = Callable[[int], object] | None


@dataclass(frozen=True)
class Recipe:
    """How to train. The defaults are those of Kipf and Welling (2017) for node classification.

    Attributes:
        hidden: The width between layers.
        layers: The number of layers.
        dropout: The share of each layer's input that is dropped.
        learning_rate: That of Adam.
        weight_decay: As in the paper, it applies to the first layer's weights only.
        epochs: How long to train. The epoch with the best validation result is kept.
        batch_size: The graphs in one step, for graph classification.
        normalize_features: "row" divides each row of features by its sum.
        standardize: Whether the model standardises its columns, as they are in the training split.
        balance: Whether each class weighs the same in the loss, however rare it is.
        root_weight: Whether a node's own features get their own weight, as in `GCN`.
    """

    hidden: int = 16
    layers: int = 2
    dropout: float = 0.5
    learning_rate: float = 0.01
    weight_decay: float = 5e-4
    epochs: int = 200
    batch_size: int = 64
    normalize_features: Literal["row"] | None = "row"
    standardize: bool = False
    balance: bool = False
    root_weight: bool = False

    def configure(self, task: Any, x: Tensor, outputs: int, **facts: Any) -> Config:
        sizes = (x.size(1), self.hidden, outputs, self.layers)
        facts |= {"standardize": self.standardize, "root_weight": self.root_weight}
        return Config(task, *sizes, self.dropout, self.normalize_features, **facts)

    def scaled(self, x: Tensor) -> Tensor:
        return normalize_rows(x.float()) if self.normalize_features else x.float()

    def prepared(self, x: Tensor) -> Tensor:
        """Scaled, and as CSR if it is mostly zeros, which dropout and the first layer then skip."""
        x = self.scaled(x)
        is_sparse = not self.standardize and x.count_nonzero() < SPARSE_BELOW * x.numel()
        with warnings.catch_warnings(action="ignore"):  # torch calls CSR a beta feature.
            return x.to_sparse_csr() if is_sparse else x

    def class_weights(self, targets: Tensor, classes: int) -> Tensor | None:
        counts = torch.bincount(targets, minlength=classes).clamp(min=1)
        return len(targets) / (classes * counts) if self.balance else None


def fit(
    config: Config,
    recipe: Recipe,
    losses: Callable[[nn.Module], Iterable[Tensor]],
    validate: Callable[[nn.Module], float],
    *,
    rows: Callable[[], Tensor],
    seed: int,
    device: str,
    on_epoch: OnEpoch,
) -> Trained:
    """`losses` yields the loss of each batch of an epoch. `validate` gives a score to maximise.

    `rows` gives the features of the training split.
    """
    with repeatable(seed, torch.device(device)):
        model = config.build().to(device)
        for module in (each for each in model.modules() if isinstance(each, Standardizer)):
            module.fit(recipe.scaled(rows()))
        first, *others = model.parameters()
        groups: list[dict[str, Any]] = [
            {"params": [first], "weight_decay": recipe.weight_decay},
            {"params": others},
        ]
        optimizer = torch.optim.Adam(groups, lr=recipe.learning_rate, fused=True)
        best_score, best_weights = -math.inf, None
        for epoch in range(recipe.epochs):
            for loss in losses(model.train()):
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
            with torch.no_grad():
                score = validate(model.eval())
            if score > best_score:
                best_score, best_weights = (
                    score,
                    {k: v.clone() for k, v in model.state_dict().items()},
                )
            if on_epoch is not None:
                on_epoch(epoch)
    if best_weights is None:
        raise ValueError(
            "No epoch had a finite validation score. Are weights negative, or features huge?"
        )
    model.load_state_dict(best_weights)
    return Trained(model.cpu().eval(), config)


def is_undirected(edge_index: Tensor) -> bool:
    there, back = (
        torch.unique(ends[0] << 32 | ends[1]) for ends in (edge_index, edge_index.flip(0))
    )
    return torch.equal(there, back)


def split_indices(
    labels: Tensor, shares: tuple[float, float], seed: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Training, validation and test positions, with each class spread over them in proportion.

    `labels` [N] holds each item's class, or a negative number to leave it out. `shares` are those
    of validation and test, as in (0.2, 0.2). The same `seed` gives the same split.
    """
    known = (labels >= 0).nonzero()[:, 0]
    shuffled = known[torch.randperm(len(known), generator=torch.Generator().manual_seed(seed))]
    rank = torch.empty(len(known))
    for label in labels[known].unique():
        members = labels[shuffled] == label
        rank[members] = torch.arange(int(members.sum())) / members.sum()
    ordered = shuffled[rank.argsort(stable=True)]
    validation, test = (max(round(share * len(known)), 1) for share in shares)
    if len(known) <= validation + test:
        raise ValueError(f"{len(known)} labelled items are too few to train, validate and test.")
    train, validate, hold_out = ordered.split([len(known) - validation - test, validation, test])
    return train, validate, hold_out
