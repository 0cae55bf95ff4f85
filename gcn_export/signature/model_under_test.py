"""The user's model as a function from the inputs of a file to its outputs."""

import warnings
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, Literal

import torch
from torch import Tensor, nn

from gcn_export.errors import ExportError
from gcn_export.signature.results import flat_outputs
from gcn_export.signature.template import Template, graph_count
from gcn_export.signature.working_copy import duplicate, moved
from gcn_models.adjacency import EdgeList, Matrix
from gcn_models.normalization import normalize_rows, row_mean, symmetric
from gcn_runtime.contract import Array, Contract, Feeds, Role, TensorSpec, find_role
from gcn_runtime.serving.synthetic import draw_inputs

NORMALIZATIONS = {"symmetric": symmetric, "row": row_mean}


@dataclass(frozen=True)
class SparseInput:
    """A sparse matrix argument, and the inputs of the file that stand for it."""

    edges: str
    weights: str | None
    layout: torch.layout
    shape: tuple[int | str, ...]


@dataclass(frozen=True)
class ModelUnderTest:
    """A model with the preprocessing and the calling convention that its file must reproduce.

    Capture traces `forward` and the verifier runs it eagerly; they share nothing else.
    """

    model: nn.Module
    template: Template
    contract: Contract
    example: Feeds
    sparse: Mapping[str, SparseInput]
    held: Mapping[str, Tensor] = field(default_factory=dict)
    """Inputs of the model that the file does not take, with the value that each has for ever."""
    specs: tuple[TensorSpec, ...] = ()
    """Every tensor that `forward` needs: the contract's inputs, held ones and ignored ones."""

    counts: Mapping[str, str] = field(default_factory=dict)
    """Integer arguments of the model that follow the length of an axis."""
    in_float64: tuple[nn.Module, Feeds] | None = None
    """The model and all of the example as they were given, if either holds float64."""
    tidy_by: Literal[0, 1] | None = None
    """If it rejects untidy graphs, the end by which generated edges are sorted."""
    remarks: tuple[str, ...] = ()
    """What was found out on the way, for the report."""

    @property
    def inputs(self) -> tuple[TensorSpec, ...]:
        return self.contract.inputs

    @property
    def ignored(self) -> list[str]:
        """The tensors of the example that play no part in the result."""
        used = {*(spec.name for spec in self.inputs), *self.held}
        used |= {name for name, entry in self.sparse.items() if entry.edges in used}
        return [name for name in self.template.leaves if name not in used]

    @property
    def example_sizes(self) -> dict[str, int]:
        return {
            axis: size
            for spec in self.inputs
            for axis, size in zip(spec.shape, self.example[spec.name].shape, strict=True)
            if isinstance(axis, str)
        }

    def varies(self, axis: int | str) -> bool:
        return isinstance(axis, str) and axis not in self.contract.fixed_sizes

    def answer(self, feeds: Feeds) -> list[Array] | None:
        """The eager outputs, or None if the model rejects `feeds`."""
        try:
            return self.run(feeds)
        except Exception:  # Whatever the user's model raises is its answer.
            return None

    def amended(self, **facts: Any) -> ModelUnderTest:
        return replace(self, contract=replace(self.contract, **facts))

    def without(self, names: Iterable[str]) -> ModelUnderTest:
        """The same model behind a file that does not take the inputs `names`."""
        dropped = set(names)
        inputs = tuple(spec for spec in self.inputs if spec.name not in dropped)
        example = {spec.name: self.example[spec.name] for spec in inputs}
        return replace(self.amended(inputs=inputs), example=example)

    def draw(self, nodes: int, edges: int | Array, seed: int, **sizes: int) -> Feeds:
        """Random inputs on the given edges, or on that many random ones."""
        given = None if isinstance(edges, int) else edges
        wanted = {"nodes": nodes, "edges": edges if isinstance(edges, int) else edges.shape[1]}
        return draw_inputs(self.contract, wanted | sizes, seed, edges=given, tidy_by=self.tidy_by)

    def accepted(self, nodes: int, edges: int, seed: int) -> Feeds:
        """Such random inputs if the model takes them, and else the example."""
        feeds = self.draw(nodes, edges, seed)
        return self.example if self.answer(feeds) is None else feeds

    def run(
        self,
        feeds: Feeds,
        *,
        model: nn.Module | None = None,
        mode: AbstractContextManager[Any] | None = None,
        device: str = "cpu",
    ) -> list[Array]:
        """Eager outputs, from a fresh copy of the model so that no run affects the next."""
        model = moved(duplicate(self.model) if model is None else model, device)
        tensors = {name: torch.tensor(array, device=device) for name, array in feeds.items()}
        tensors.update({name: tensor.to(device) for name, tensor in self.held.items()})
        with torch.no_grad(), warnings.catch_warnings(action="ignore"), mode or nullcontext():
            outputs = self.forward(model, tensors, device)
        return [output.numpy(force=True) for output in outputs]

    def forward(
        self, model: nn.Module, tensors: Mapping[str, Tensor], device: str = "cpu"
    ) -> list[Tensor]:
        return flat_outputs(self.template.call(model, self._leaves(tensors), device))[1]

    def _leaves(self, given: Mapping[str, Tensor]) -> dict[str, Any]:
        """The tensors of the call to the model, from those of the file."""
        tensors = {name: tensor.clone() for name, tensor in {**self.held, **given}.items()}
        sizes: dict[int | str, int] = {**self.contract.fixed_sizes}  # type: ignore[dict-item]
        for spec in self.specs:
            if spec.name in tensors:
                named = zip(spec.shape, tensors[spec.name].shape, strict=True)
                sizes.update({axis: size for axis, size in named if isinstance(axis, str)})
        for spec in self.specs:
            if spec.name not in tensors:
                shape = [
                    axis if isinstance(axis, int) else sizes.get(axis, 1) for axis in spec.shape
                ]
                tensors[spec.name] = torch.zeros(shape, dtype=getattr(torch, spec.dtype))
            elif spec.role is Role.FEATURES and self.contract.normalize_features:
                tensors[spec.name] = normalize_rows(tensors[spec.name])
            elif spec.role is Role.ADJACENCY and self.contract.normalize:
                tensors[spec.name] = self._normalized(Matrix(tensors[spec.name].float())).values
        if self.contract.normalize and not self.sparse and find_role(self.specs, Role.EDGES):
            tensors.update(self._normalized_edge_list(tensors, sizes["nodes"]))
        for name, entry in self.sparse.items():
            shape = [sizes[axis] if isinstance(axis, str) else axis for axis in entry.shape]
            tensors[name] = self._sparse_matrix(entry, tensors, shape)
        if "graphs" in self.counts.values() and "graphs" not in sizes:
            batches = (tensors[spec.name] for spec in self.specs if spec.role is Role.BATCH)
            sizes["graphs"] = reduce(torch.sym_max, map(graph_count, batches))
        return {
            **tensors,
            **{name: sizes[axis] for name, axis in self.counts.items() if axis in sizes},
        }

    def _normalized(self, graph: Any) -> Any:
        normalize = self.contract.normalize
        return NORMALIZATIONS[normalize](graph.plus_identity()) if normalize else graph

    def _sparse_matrix(
        self, entry: SparseInput, tensors: dict[str, Tensor], shape: list[int]
    ) -> Tensor:
        weights = tensors.pop(entry.weights) if entry.weights else None
        graph = self._normalized(_edge_list(tensors.pop(entry.edges), weights, shape[0]))
        entries = torch.stack([graph.target, graph.source])
        matrix = torch.sparse_coo_tensor(entries, graph.weight, shape, check_invariants=True)
        return matrix.coalesce().to_sparse(layout=entry.layout)

    def _normalized_edge_list(self, tensors: dict[str, Tensor], nodes: int) -> dict[str, Tensor]:
        edges, weights = (find_role(self.specs, role) for role in (Role.EDGES, Role.WEIGHTS))
        if edges is None or weights is None:
            raise ExportError(
                "normalize= hands the model a weight for each edge, but the example has none. "
                "Add edge weights to the example (ones, for an unweighted graph)."
            )
        graph = self._normalized(_edge_list(tensors[edges.name], tensors[weights.name], nodes))
        return {edges.name: torch.stack([graph.source, graph.target]), weights.name: graph.weight}


def _edge_list(edges: Tensor, weights: Tensor | None, nodes: int) -> EdgeList:
    if weights is None:
        weights = torch.ones(edges.size(1), device=edges.device)
    return EdgeList(edges[0], edges[1], weights, nodes)
