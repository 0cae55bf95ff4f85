"""Train, save, export, verify and score, in that order."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click
import torch

from gcn_export.cli.loading import Job
from gcn_export.cli.loading.job import described
from gcn_export.cli.training.datasets import Dataset
from gcn_export.cli.training.scores import Scores
from gcn_export.cli.training.tasks import TASKS
from gcn_export.pipeline import export
from gcn_export.reports.report import Report
from gcn_models import Recipe
from gcn_runtime import InputError, ProviderError, load
from gcn_runtime.engines.providers import gpu_number
from gcn_runtime.files.atomic import replacing


@dataclass(frozen=True)
class Deployment:
    report: Report
    checkpoint: Path
    scores: Scores

    def __str__(self) -> str:
        return f"{self.report}\nCheckpoint: {self.checkpoint}\n{self.scores}"

    def to_dict(self) -> dict[str, Any]:
        metric, score = self.scores.first
        summary = {
            "checkpoint": str(self.checkpoint),
            "metric": metric,
            "test_score": score,
            "test_scores": self.scores.model,
            "baseline": self.scores.baseline,
            "beats_baseline": self.scores.beats_baseline,
        }
        return {**summary, **self.report.to_dict()}


def recipe_for(
    task: str, data: Dataset, *, normalize_features: str | None = None, **changes: Any
) -> Recipe:
    """The task's recipe, fitted to the kind of data, with the options that were given."""
    recipe = replace(TASKS[task].recipe, balance=data.is_own)
    if not data.is_bag_of_words:
        recipe = replace(recipe, normalize_features=None)
    if data.has_measurements:
        # A few columns cannot be spared to dropout, nor a node's own values to its neighbours'.
        recipe = replace(recipe, standardize=True, dropout=0.0, root_weight=task == "node")
    if normalize_features is not None:
        recipe = replace(recipe, normalize_features="row" if normalize_features == "row" else None)
    return replace(recipe, **{name: value for name, value in changes.items() if value is not None})


def require_torch_device(device: str) -> None:
    gpu = gpu_number(device)
    if gpu is not None and gpu >= torch.cuda.device_count():
        raise ProviderError(
            f"torch {torch.__version__} sees {torch.cuda.device_count()} GPUs, so it cannot "
            f"train on {device}. Install a CUDA build of torch, or use --device cpu."
        )


def train_and_deploy(
    task: str,
    data: Dataset,
    recipe: Recipe,
    path: Path,
    *,
    seed: int,
    device: str = "cpu",
    progress: Callable[[str], None] | None = None,
) -> Deployment:
    if progress and len(data.labels):
        progress(str(data))
    with click.progressbar(
        length=recipe.epochs, label="Training", file=sys.stderr, hidden=not progress
    ) as bar:
        try:
            outcome = TASKS[task].train(
                data, recipe=recipe, seed=seed, device=device, on_epoch=lambda _: bar.update(1)
            )
        except ValueError as error:
            raise InputError(str(error)) from error
    config = replace(outcome.trained.config, feature_names=data.graphs[0].feature_names)
    trained = replace(outcome.trained, config=config)
    checkpoint, job = path.with_suffix(".safetensors"), Job.of(trained, outcome.example)
    with replacing(
        checkpoint
    ) as draft:  # First, so that a refused export does not cost the training.
        trained.save(draft)
    report = export(
        job.model,
        job.example,
        path,
        normalize_features=job.normalize_features,
        output_kind=job.output_kind,
        classes=job.classes,
        progress=progress,
    )
    report = report.with_sources(checkpoint=described(checkpoint))
    return Deployment(report, checkpoint, outcome.score(load(path)))
