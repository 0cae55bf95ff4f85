"""The model, example and preprocessing that one `export` or `verify` command is about."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from safetensors import SafetensorError
from torch import nn

from gcn_export.cli.loading.user_code import build_model
from gcn_export.cli.loading.weights import load_weights
from gcn_export.verification.verifier import file_hash
from gcn_models.checkpoint import Trained
from gcn_runtime import Graph, InputError, read_graph
from gcn_runtime.contract import OutputKind
from gcn_runtime.files.readers.npz import read_arrays
from gcn_runtime.graph.edges import dense_matrix
from gcn_runtime.inputs.by_name import in_column_order


@dataclass(frozen=True)
class Job:
    model: nn.Module
    example: Any
    normalize_features: Literal["row"] | None = None
    classes: tuple[str, ...] = ()
    output_kind: OutputKind | None = None
    sources: dict[str, str] = field(default_factory=dict)
    """Where the `model`, its `checkpoint` and the `example` came from, in words."""
    remarks: tuple[str, ...] = ()
    """What the command should tell the user before it starts."""

    @classmethod
    def of(cls, trained: Trained, graph: Graph | None = None) -> Job:
        """Without `graph`, a random one stands in as the example."""
        config, generator = trained.config, torch.Generator().manual_seed(0)
        x = torch.rand(40, config.features, generator=generator)
        edges = torch.randint(40, (2, 100), generator=generator)
        graph = graph or Graph(
            x, torch.cat([edges, edges.flip(0)], 1) if config.undirected else edges
        )
        extras = {"pairs": graph.edge_index[:, :100], **graph.extras}
        if graph.x is None:
            raise InputError("The example holds no features. Name them with --features.")
        x = in_column_order(graph.x, graph.feature_names, config.feature_names)
        graph = replace(graph, x=x, feature_names=config.feature_names or graph.feature_names)
        if graph.edge_weight is None and config.weighted:
            graph = replace(graph, edge_weight=np.ones(graph.edge_index.shape[1]))
        kind: OutputKind = "values" if config.task == "link" else "classes"
        example = replace(graph, extras=extras)
        return cls(trained.model, example, config.normalize_features, config.classes, kind)


def load_job(
    model: str,
    *,
    arguments: Sequence[str],
    weights: Path | None,
    weights_key: str | None,
    example: Path | None,
    dense: bool,
    fixed_graph: bool,
    precision: str,
    **reading: Any,
) -> Job:
    is_checkpoint = model.endswith(".safetensors")
    if example is None and (fixed_graph or precision != "fp32" or not is_checkpoint):
        raise InputError("Name a graph that the model runs on with --example.")
    graph = None if example is None else _example(example, dense, fixed_graph, reading)
    sources = {"model": model, "example": str(example or "a random graph, since none was named")}
    remarks: tuple[str, ...] = graph.notes if graph else ()
    if isinstance(graph, Graph) and graph.maybe_undirected and not graph.symmetric:
        remarks += (
            f"{example} has one-way edges, so the model counts as directed. "
            "If not, pass --undirected.",
        )
    if is_checkpoint:
        if arguments or weights:
            raise InputError(f"{model} holds its own configuration and weights; drop --arg and -w.")
        if not isinstance(graph, Graph | None):
            raise InputError(f"{model} is for a graph with one set of nodes.")
        job = Job.of(_trained(model), graph)
        sources["checkpoint"] = described(Path(model))
        return replace(job, sources=sources, remarks=remarks)
    built, is_class = build_model(model, arguments)
    if weights is not None:
        load_weights(built, weights, weights_key)
        checkpoint = described(weights) + (f", under {weights_key}" if weights_key else "")
    else:
        origin = "its constructor, so they are probably random" if is_class else "its own code"
        checkpoint = f"no checkpoint was loaded (-w): the model has its weights from {origin}"
    return Job(built, graph, sources={**sources, "checkpoint": checkpoint}, remarks=remarks)


def described(checkpoint: Path) -> str:
    return f"{checkpoint}, SHA-256 {file_hash(checkpoint)}"


def require_settled_direction(graph: Graph, path: Path) -> None:
    """For uses of a graph file that no later option can correct."""
    if graph.maybe_undirected and not graph.symmetric:
        raise InputError(
            f"{path} has one-way edges. Say which is meant: --undirected or --directed."
        )
    if graph.rows_unknown:
        raise InputError(
            f"{path} is not symmetric. Say which end a row is: --rows sources|targets."
        )


def _example(path: Path, dense: bool, is_kept: bool, reading: dict[str, Any]) -> Any:
    graph = read_graph(path, **reading)
    if not isinstance(graph, Graph):
        return graph
    if is_kept:
        require_settled_direction(graph, path)
    if "adj" not in graph.extras and (
        dense or (path.suffix == ".npz" and "adj" in read_arrays(path))
    ):
        matrix = dense_matrix(graph.edge_index, graph.edge_weight, graph.num_nodes)
        return replace(graph, extras={**graph.extras, "adj": matrix})
    return graph


def _trained(path: str) -> Trained:
    try:
        return Trained.load(path)
    except (SafetensorError, ValueError, KeyError, TypeError, RuntimeError) as error:
        raise InputError(
            f"{path} is not a checkpoint of `gcn-export train`: {error} "
            f"For other weights, name their model: models.py:Net -w {path}"
        ) from None
