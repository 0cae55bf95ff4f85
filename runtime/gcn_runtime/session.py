"""An exported model, ready to answer."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gcn_runtime.contract import METADATA_KEY, Array, Contract, Feeds
from gcn_runtime.engines.onnx_runtime import Engine
from gcn_runtime.errors import InputError, ModelFileError, ProviderError
from gcn_runtime.graph import Graph
from gcn_runtime.graph.arrays import as_array, converted, require_node_ids
from gcn_runtime.inputs.binding import Binder
from gcn_runtime.inputs.intake import Intake
from gcn_runtime.inputs.ordering import with_ordered_edges
from gcn_runtime.inputs.validation import require_in_range, validated
from gcn_runtime.serving import packing
from gcn_runtime.serving.queries import restricted

if TYPE_CHECKING:
    from gcn_runtime.serving.self_tests import SelfTest

MAX_FILE_BYTES = 2**31


def load(
    path: str | os.PathLike[str],
    *,
    device: str = "cpu",
    threads: int | None = None,
    tf32: bool = False,
) -> Session:
    """Open an exported file on "cpu", "cuda", "cuda:N" or, to let it choose, "auto"."""
    try:
        if Path(path).stat().st_size > MAX_FILE_BYTES:
            raise ModelFileError("It is larger than the 2 GiB that an ONNX file can have.")
        return Session(Path(path).read_bytes(), device=device, threads=threads, tf32=tf32)
    except OSError as error:
        raise ModelFileError(f"{path}: {error.strerror}.") from None
    except ModelFileError as error:
        raise ModelFileError(f"{path}: {error}") from None


class Session:
    """Call it like the model's `forward`, or with one graph. Threads may share it; it pickles.

    `device` is where it runs, and `device_note` says why if that was left to "auto".
    """

    def __init__(
        self, model: bytes, *, device: str = "cpu", threads: int | None = None, tf32: bool = False
    ) -> None:
        self._reopen = partial(Session, model, device=device, threads=threads, tf32=tf32)
        start = partial(Engine, model, threads=threads, tf32=tf32)
        self.device_note = ""
        try:
            self.engine = start(device="cuda" if device == "auto" else device)
        except ProviderError as error:
            if device != "auto":
                raise
            self.engine, self.device_note = start(), f" {error}"
        self.device = self.engine.device
        if device == "auto":
            self.device_note = f"Chose {self.device}.{self.device_note}"
        self.contract = _read_contract(self.engine)
        self._binder = Binder(self.contract)
        self._intake = Intake(self._binder)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reopen, ()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """An array, or a tuple or dict of arrays where the model returns one."""
        return self._shaped_like_forward(self.engine.run(self._intake(args, kwargs)))

    def predict_nodes(self, graph: Any, nodes: Any) -> Any:
        """The outputs of `nodes` (row numbers), computed from only what they depend on.

        Pass the same `Graph` each time: it keeps the index that the first query builds.
        """
        contract = self.contract
        if not all("nodes" in spec.shape for spec in contract.outputs):
            described = ", ".join(map(str, contract.outputs))
            raise InputError(f"The model does not answer node by node: it gives {described}.")
        graph = self._require_graph(graph)
        queried = np.atleast_1d(as_array("nodes", nodes))
        if queried.ndim > 1 or queried.dtype == bool:
            raise InputError("nodes must be a flat list of row numbers. For a mask, use nonzero.")
        queried = converted("nodes", queried, "int64")
        whole = {"nodes": self._binder.node_count(graph), "edges": graph.edge_index.shape[1]}
        require_node_ids("nodes", queried, whole["nodes"])
        given, outputs = self._binder.bind((graph,), {}), None
        if contract.reach is not None and queried.size:
            for axis, size in whole.items():
                require_in_range(contract, axis, size)
            part = graph.index(whole["nodes"]).around(queried, contract.reach)
            with suppress(InputError):  # The whole graph's check names the fault by its own rows.
                outputs = self._run(restricted(contract.inputs, given, part, whole))
                queried = part.queried
        outputs = outputs or self._run(given, graph.ids)
        return self._shaped_like_forward(
            [
                output.take(queried, axis=spec.shape.index("nodes"))
                for spec, output in zip(contract.outputs, outputs, strict=True)
            ]
        )

    def predict_many(self, graphs: Iterable[Any]) -> Iterator[Any]:
        """What calling the session on each graph gives, lazily and in order, but in packs.

        A graph is anything that a call takes alone, or a tuple or dict of a call's arguments.
        """
        contract = self.contract
        members = (self._member(number, graph) for number, graph in enumerate(graphs))
        groups = packing.packs(members) if contract.packable else ([m] for m in members)
        done = 0
        for group in groups:
            yield from map(self._shaped_like_forward, self._run_group(group, done))
            done += len(group)

    def to_device(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Check a call's arguments once and copy them to the device, as `OrtValue`s by name."""
        feeds = validated(self.contract, self._binder.bind(args, kwargs))
        return {name: self.engine.upload(array) for name, array in feeds.items()}

    def run_on_device(self, inputs: Mapping[str, Any]) -> Any:
        """Run on what `to_device` gave, and leave the outputs on the device as `OrtValue`s."""
        return self._shaped_like_forward(self.engine.run_on_device(inputs))

    def self_test(self) -> SelfTest:
        """Replay the cases that the exporter recorded from PyTorch, on this device."""
        from gcn_runtime.serving.self_tests import replay  # numpy.random is slow to import.

        return replay(self.contract, self.engine)

    def _run(self, given: Mapping[str, Any], ids: Array | None = None) -> list[Array]:
        feeds = validated(self.contract, given, ids)
        return self.engine.run(with_ordered_edges(self.contract, feeds))

    def _member(self, number: int, graph: Any) -> Feeds:
        """Copies, since the caller may refill its arrays while a pack is being collected."""
        try:
            return {
                n: (v if type(v) is np.ndarray else as_array(n, v)).copy()
                for n, v in self._binder.bind_one(graph).items()
            }
        except InputError as error:
            raise InputError(f"Graph {number}: {error}") from None

    def _run_group(self, group: list[Feeds], first: int) -> Iterable[Sequence[Array]]:
        """Graphs are checked as one pack, and only if that fails one by one."""
        contract = self.contract
        if len(group) > 1:
            with suppress(packing.Misfit, InputError):
                feeds, lengths = packing.pack(contract.inputs, group)
                for axis in contract.size_ranges.keys() & lengths:
                    require_in_range(contract, axis, lengths[axis].min())
                return packing.unpack(contract.outputs, self._run(feeds), lengths)
        return (self._run_alone(number, given) for number, given in enumerate(group, first))

    def _run_alone(self, number: int, given: Feeds) -> list[Array]:
        try:
            return self._run(given)
        except InputError as error:
            raise InputError(f"Graph {number}: {error}") from None

    def _require_graph(self, value: Any) -> Graph:
        graph = self._binder.as_graph(value)
        if graph is None:
            raise InputError(f"Expected a Graph(x, edge_index), not a {type(value).__name__}.")
        return graph

    def _shaped_like_forward(self, outputs: Sequence[Array]) -> Any:
        if self.contract.returns == "array":
            return outputs[0]
        if self.contract.returns == "tuple":
            return tuple(outputs)
        return {spec.name: out for spec, out in zip(self.contract.outputs, outputs, strict=True)}


def _read_contract(engine: Engine) -> Contract:
    text = engine.metadata.get(METADATA_KEY)
    if text is None:
        raise ModelFileError(
            "It is an ONNX file, but gcn-export did not write it: it has no contract. "
            "Export the model with gcn-export, or check this file with `gcn-export verify`."
        )
    contract = Contract.from_json(text)
    stated = [(spec.name, len(spec.shape)) for spec in contract.inputs]
    actual = list(engine.input_ranks.items())
    if stated != actual or len(contract.outputs) != len(engine.output_names):
        raise ModelFileError("Its contract does not describe its inputs and outputs.")
    return contract
