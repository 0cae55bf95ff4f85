"""The commands. Each imports torch for itself, so that `--help` is quick."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import gcn_export
from gcn_export.cli.destinations import require_destinations
from gcn_export.cli.options import (
    model_options,
    output_option,
    parity_options,
    recipe_options,
    seed_option,
)
from gcn_export.cli.publishing import publish, replacing_old_reports
from gcn_export.errors import ParityError
from gcn_runtime import InputError, __version__
from gcn_runtime.cli.common import (
    FILE,
    Commands,
    graph_options,
    json_option,
    progress,
    show,
)

if TYPE_CHECKING:
    from gcn_export.cli.loading import Job

REPORT_FILES = ("junit", "markdown", "html")
SETTINGS = (
    "graphs",
    "devices",
    "seed",
    "rtol",
    "atol",
    "min_agreement",
    "max_error",
    "save_failure",
)
RECIPE = (
    "hidden",
    "layers",
    "dropout",
    "learning_rate",
    "weight_decay",
    "epochs",
    "normalize_features",
)
WRITTEN = ("output", "checkpoint", "save_failure", *REPORT_FILES)


@click.group(cls=Commands)
@click.version_option(__version__)
def main() -> None:
    """Export graph networks from PyTorch to verified ONNX files."""


@main.command()
@output_option("karate.onnx")
@json_option
def demo(output: Path) -> None:
    """Train on Zachary's karate club, export, verify and predict."""
    from gcn_export.cli.demo import run_demo

    result = run_demo(output, progress)
    show(
        result,
        {**result.report.to_dict(), "predicted": result.predicted, "accuracy": result.accuracy},
    )


@main.command()
@model_options
@output_option("gcn.onnx")
@click.option("--fixed-graph", is_flag=True, help="Put the example's graph inside the file.")
@click.option("--precision", type=click.Choice(["fp32", "fp16", "int8"]), default="fp32")
@click.option(
    "--target",
    type=click.Choice(["cpu", "cuda"]),
    default="cpu",
    help="What to tune the file's own operators for.",
)
@click.option(
    "--output-kind",
    type=click.Choice(["classes", "multilabel", "values"]),
    help="What the result is. Only classes have labels.",
)
@click.option("--classes", help="Class names, separated by commas.")
@click.option(
    "--dump",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder for the graph at each stage, and a log of the rules.",
)
@parity_options
def export(
    output: Path,
    target: Any,
    output_kind: Any,
    classes: str | None,
    dump: Path | None,
    **given: Any,
) -> None:
    """Write MODEL as an ONNX file, once that file has matched it.

    MODEL is models.py:Net, package.module:factory, or a checkpoint of `gcn-export train`.
    """
    with _reporting({**given, "output": output}, output):
        reports, settings = _take(given, REPORT_FILES), _take(given, SETTINGS)
        normalize, scaling = given.pop("normalize"), given.pop("normalize_features")
        job = _load_job(**given)
        try:
            report = gcn_export.export(
                job.model,
                job.example,
                output,
                normalize_features=scaling or job.normalize_features,
                normalize=normalize,
                fixed_graph=given["fixed_graph"],
                precision=given["precision"],
                target=target,
                output_kind=output_kind or job.output_kind,
                classes=classes.split(",") if classes else job.classes,
                dump=dump,
                progress=progress,
                **settings,
            )
        except ParityError as error:
            report = error.report
    publish(report, reports, **job.sources)


@main.command()
@model_options
@click.argument("file", type=FILE)
@parity_options
def verify(file: Path, **given: Any) -> None:
    """Compare the ONNX FILE, from any tool, with MODEL. Exits 1 if they disagree."""
    with _reporting({**given, "file": file}, file):
        from gcn_export.verification import contract_of

        if given["model"].endswith(".onnx"):
            raise InputError(
                "Name the model first, then the file: gcn-export verify MODEL FILE.onnx"
            )
        reports, settings = _take(given, REPORT_FILES), _take(given, SETTINGS)
        normalize, scaling = given.pop("normalize"), given.pop("normalize_features")
        contract = contract_of(file)
        job = _load_job(**given, fixed_graph=contract.fixed_graph, precision=contract.precision)
        report = gcn_export.verify(
            job.model,
            job.example,
            file,
            normalize=normalize,
            normalize_features=scaling or job.normalize_features,
            progress=progress,
            **settings,
        )
    publish(report, reports, **job.sources)


@main.command()
@click.option(
    "--task", type=click.Choice(["node", "link", "graph"]), default="node", show_default=True
)
@click.option("--dataset", help="Cora, CiteSeer, PubMed or, for graphs, a TUDataset.")
@click.option(
    "--root",
    type=click.Path(file_okay=False, path_type=Path),
    default="data",
    help="PyG's data folder.",
)
@click.option("--graph", "--edges", type=FILE, help="Your own graph file, in place of --dataset.")
@graph_options
@click.option("--labels", type=FILE, help="A table of ids and labels. Nodes may be left out.")
@recipe_options
@click.option(
    "--device", default="cpu", show_default=True, help="Where to train: cpu, cuda or cuda:N."
)
@seed_option
@output_option("gcn.onnx")
@json_option
def train(
    task: str,
    dataset: str | None,
    root: Path,
    graph: Path | None,
    device: str,
    seed: int,
    output: Path,
    **given: Any,
) -> None:
    """Train a GCN, export and verify it, and score the file on the test data."""
    from gcn_export.cli.training import datasets, deployment

    checkpoint = output.with_suffix(".safetensors")
    require_destinations(
        {**given, "graph": graph, "output": output, "checkpoint": checkpoint}, WRITTEN
    )
    deployment.require_torch_device(device)
    changes = _take(given, RECIPE)
    if graph is not None and dataset is None:
        data = datasets.own_dataset(graph, task=task, **given)
    elif dataset is not None and graph is None and not any(given.values()):
        data = datasets.named_dataset(dataset, root, task)
    else:
        raise InputError(
            "Name either a --dataset, or your own --graph with its features and labels."
        )
    recipe = deployment.recipe_for(task, data, **changes)
    result = deployment.train_and_deploy(
        task, data, recipe, output, seed=seed, device=device, progress=progress
    )
    show(result, result.to_dict())


@contextmanager
def _reporting(given: dict[str, Any], file: Path) -> Iterator[None]:
    """The body of a command that writes reports, in which the user's code may print."""
    require_destinations(given, REPORT_FILES)
    reports = {name: given[name] for name in REPORT_FILES}
    with replacing_old_reports(reports, file), redirect_stdout(sys.stderr):
        require_destinations(given, WRITTEN)
        yield


def _load_job(**given: Any) -> Job:
    from gcn_export.cli.loading import load_job

    job = load_job(**given)
    progress(*job.remarks)
    return job


def _take(given: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
    return {name: given.pop(name) for name in names}
