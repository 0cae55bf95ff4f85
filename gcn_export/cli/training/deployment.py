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
    metric: str
    score: float

    def __str__(self) -> str:
        return (
            f"{self.report}\nCheckpoint: {self.checkpoint}\n"
            f"Test {self.metric} through the runtime: {self.score:.4f}"
        )

    def to_dict(self) -> dict[str, Any]:
        summary = {
            "checkpoint": str(self.checkpoint),
            "metric": self.metric,
            "test_score": self.score,
        }
        return {**summary, **self.report.to_dict()}


def recipe_for(
    task: str, data: Dataset, *, normalize_features: str | None = None, **changes: Any
) -> Recipe:
    """The task's recipe, with the options that were given. Rows are scaled only for word counts."""
    recipe = replace(TASKS[task].recipe, **{k: v for k, v in changes.items() if v is not None})
    if normalize_features is None:
        return recipe if data.is_bag_of_words else replace(recipe, normalize_features=None)
    return replace(recipe, normalize_features="row" if normalize_features == "row" else None)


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
    return Deployment(report, checkpoint, TASKS[task].metric, outcome.score(load(path)))
