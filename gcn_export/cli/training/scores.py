"""How well a trained file does on the test data, beside an answer that ignores the input."""

from dataclasses import dataclass

import numpy as np
import torch

from gcn_models.training.links import area_under_curve
from gcn_runtime.contract import Array

STANDARD_ERRORS = 2  # A score this close to the baseline may be luck.


@dataclass(frozen=True)
class Scores:
    """Each metric by its name. The first is the task's own."""

    model: dict[str, float]
    baseline: dict[str, float]
    """The same for always giving the commonest answer."""
    beats_baseline: bool

    @property
    def first(self) -> tuple[str, float]:
        return next(iter(self.model.items()))

    def __str__(self) -> str:
        lines = [
            f"Test {name} through the runtime: {score:.4f} "
            f"(always giving the commonest answer: {self.baseline[name]:.4f})"
            for name, score in self.model.items()
        ]
        warning = (
            "The model does no better than always giving the commonest answer. Do not ship it."
        )
        return "\n".join(lines + [warning] * (not self.beats_baseline))


def of_classes(logits: Array, labels: Array) -> Scores:
    """Balanced accuracy is the mean recall of the classes, and AUC their mean against the rest."""
    classes, counts = np.unique(labels, return_counts=True)
    predicted, chances = logits.argmax(1), torch.tensor(logits).double().log_softmax(1)
    recalls = np.array([(predicted[labels == each] == each).mean() for each in classes])
    model = {"accuracy": (predicted == labels).mean(), "balanced accuracy": recalls.mean()}
    baseline = {"accuracy": counts.max() / counts.sum(), "balanced accuracy": 1 / len(classes)}
    if len(classes) > 1:
        areas = [area_under_curve(chances[:, c], torch.tensor(labels == c)) for c in classes]
        model["AUC"], baseline["AUC"] = np.mean(areas), 0.5
    shares = np.array([(predicted == each).mean() for each in classes])
    luck = np.sqrt((shares * (1 - shares) / counts).sum()) / len(classes)
    beats = model["balanced accuracy"] > baseline["balanced accuracy"] + STANDARD_ERRORS * luck
    return Scores(model, baseline, bool(beats))


def of_links(scores: Array, is_edge: torch.Tensor) -> Scores:
    area = area_under_curve(torch.tensor(scores), is_edge)
    luck = (3 * len(is_edge)) ** -0.5
    return Scores({"AUC": area}, {"AUC": 0.5}, area > 0.5 + STANDARD_ERRORS * luck)
