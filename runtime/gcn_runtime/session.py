"""An exported model, ready to answer."""

from __future__ import annotations  # Or inspecting `self_test` would need its import.

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gcn_runtime.contract import METADATA_KEY, Array, Contract, Nest
from gcn_runtime.engines.failures import REJECTED
from gcn_runtime.engines.gpu.engine import RoutedEngine, engine_for
from gcn_runtime.engines.onnx_runtime import Engine
from gcn_runtime.errors import InputError, ModelFileError, ProviderError
from gcn_runtime.inputs.binding import Bound
from gcn_runtime.inputs.by_name import in_callers_order, in_model_order
from gcn_runtime.inputs.intake import Intake
from gcn_runtime.serving.live.graph import LiveGraph
from gcn_runtime.serving.packs import run_in_packs
from gcn_runtime.serving.queries import run_query
from gcn_runtime.serving.routing import EngineName, Router

if TYPE_CHECKING:
    from gcn_runtime.serving.self_tests import SelfTest

MAX_FILE_BYTES = 2**31
WITHOUT_ROUTES = (
    "The file is from an earlier release or has been edited, so it has no routes for a GPU. "
    "Its own operators are slow there, and can be wrong beyond 2^24 numbers in a tensor. "
    "Export it again."
)


def load(
    path: str | os.PathLike[str],
    *,
    device: str = "cpu",
    threads: int | None = None,
    tf32: bool = False,
    engine: EngineName = "auto",
) -> Session:
    """Open a file that `gcn_export.export` wrote.

    Args:
        path: The ONNX file.
        device: "cpu", "cuda" or "cuda:N", none of which ever falls back to another. "auto" takes
            the GPU if it starts, and `Session.device_note` then says what was chosen and why.
        threads: The threads that one call may use. By default, the cores that the process may use.
        tf32: Whether a GPU may round the factors of matrix products to 10 bits of mantissa.
        engine: "onnx" runs the file's own operators, and "fused" the faster kernels of the extra
            `fast`. "auto" takes those if they are installed, except on graphs too small to gain.

    Raises:
        ModelFileError: The file is missing, damaged, too new, or from another tool.
        ProviderError: The device cannot run it.
        MissingExtraError: "fused" was asked for, and is not installed.
    """
    try:
        if Path(path).stat().st_size > MAX_FILE_BYTES:
            raise ModelFileError("It is larger than the 2 GiB that an ONNX file can have.")
        model = Path(path).read_bytes()
        return Session(model, device=device, threads=threads, tf32=tf32, engine=engine)
    except OSError as error:
        raise ModelFileError(f"{path}: {error.strerror}.") from None
    except ModelFileError as error:
        raise ModelFileError(f"{path}: {error}") from None


class Session:
    """Call it like the model's `forward`, or with one graph. Threads may share it; it pickles.

    `model` is the contents of a file. `device`, `threads`, `tf32` and `engine` are as for `load`.

    Attributes:
        contract: What the file takes and gives, as `gcn-runtime info` shows it.
        device: Where it runs: "cpu" or "cuda:N".
        device_note: Why "auto" chose that, and whether the file is unfit for a GPU.
    """

    def __init__(
        self,
        model: bytes,
        *,
        device: str = "cpu",
        threads: int | None = None,
        tf32: bool = False,
        engine: EngineName = "auto",
    ) -> None:
        self._reopen = partial(
            Session, model, device=device, threads=threads, tf32=tf32, engine=engine
        )
        device = "cpu" if (device, engine) == ("auto", "fused") else device
        start = partial(engine_for, model, threads=threads, tf32=tf32)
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
        if self.engine.gpu is not None and not isinstance(self.engine, RoutedEngine):
            self.device_note = f"{self.device_note} {WITHOUT_ROUTES}".strip()
        self.contract = _read_contract(self.engine)
        self._intake = Intake(self.contract)
        self._bind = self._intake.binder.bind
        self.router = Router(model, self.engine, self._intake, engine, threads)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reopen, ()

    @property
    def engine_name(self) -> str:
        """Either "fused", which under "auto" may leave small graphs to the other, or "onnx"."""
        return "onnx" if self.router.obstacle() else "fused"

    @property
    def engine_note(self) -> str:
        """The engine, with the inputs that it is for or the reason why it is not "fused"."""
        return self.router.described()

    @property
    def node_ids(self) -> Array | None:
        """For a model that is tied to its nodes, the id of each row. Otherwise None."""
        own = self._intake.binder.own_nodes
        return None if own is None else own.ids.copy()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run the model on one graph.

        Pass what `forward` took, by position or by name: usually features `x` [N, F] and
        `edge_index` [2, E], whose first row holds the sources. Dicts and tuples are nested as they
        were for `forward`. Or pass one `Graph`, PyG `Data` or `HeteroData`, or networkx graph, and
        any further inputs by name. Lists, arrays and tensors all do.

        Returns:
            An array, or arrays in the tuples, lists and dicts in which the model returns them.

        Raises:
            InputError: An input is missing, unwanted, of the wrong shape, or holds a bad value.
        """
        return self._like_forward(self._run(self._bind(args, kwargs)))

    def predict_nodes(self, graph: Any, nodes: Any = None, *, ids: Any = None) -> Any:
        """The outputs of a few nodes, computed from only the part of the graph that they need.

        Args:
            graph: A `Graph`, a PyG `Data` or a networkx graph. Pass the same `Graph` each time,
                since it keeps the index that the first query builds.
            nodes: Row numbers [K], in any order.
            ids: In place of `nodes`, the ids [K] that they have in `graph.ids`.

        Returns:
            What a call gives, with those K rows in place of all N.
        """
        return self._like_forward(run_query(self._intake, self._run, graph, nodes, ids))

    def predict_many(self, graphs: Iterable[Any]) -> Iterator[Any]:
        """What a call on each graph would give, but sooner, since small graphs run side by side.

        Args:
            graphs: Any iterable, even an endless one. Each member is a graph, a tuple of a call's
                arguments, or a dict of its keywords.

        Returns:
            An iterator with one result for each graph, in order.
        """
        return (self._like_forward(o) for o in run_in_packs(self._intake, self._run, graphs))

    def watch(self, graph: Any, *, undirected: bool | None = None) -> LiveGraph:
        """A copy of the graph that takes changes, and answers queries without being rebuilt.

        Args:
            graph: A `Graph`, a PyG `Data` or a networkx graph.
            undirected: Whether a change to an edge is made to its reverse too. By default it is if
                every edge has an equal reverse or, without edges, if the model's example had.
        """
        return LiveGraph(graph, undirected, self._intake, self._run, self._like_forward)

    def to_device(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Check the arguments of a call once, and copy them to the device.

        Returns:
            An `OrtValue` for each input, by name, for `run_on_device`.
        """
        # The caller may put in values of their own, which are in the order of their own edges.
        feeds = self._intake.feeds(given := self._bind(args, kwargs))
        if type(given) is Bound and given.rows is not None:
            raise InputError("For to_device, list the nodes in the order of session.node_ids.")
        return {name: self.engine.upload(array) for name, array in feeds.items()}

    def run_on_device(self, inputs: Mapping[str, Any]) -> Any:
        """Run on the `inputs` that `to_device` gave. The outputs are `OrtValue`s on the device."""
        outputs = self.engine.run_on_device(inputs)
        if self.contract.checks:
            self._require_checks(outputs.pop().numpy())
        return self._like_forward(outputs)

    def self_test(self) -> SelfTest:
        """Replay the cases that the exporter recorded from PyTorch, on each engine in use here.

        Returns:
            A result that is true if every case passed, and prints as one line for each.
        """
        from gcn_runtime.serving.self_tests import replay  # numpy.random is slow to import.

        fused = self.router.run_plan if self.router.fused() else None
        return replay(self.contract, self.engine, fused)

    def _run(self, given: dict[str, Any]) -> list[Array]:
        if type(given) is Bound and given.rows is not None:
            feeds = in_model_order(self.contract, self._intake.feeds(given), given.rows)
            return in_callers_order(self.contract, self._run(feeds), given.rows)
        if not self.contract.checks:
            return self.router.run(given)
        try:
            *outputs, holding = self.router.run(given)
        except InputError as error:
            if not str(error).startswith(REJECTED):
                raise
            # The file computes its checks last.
            places = "; ".join(self.contract.checks)
            raise InputError(f"{error}\nThey may fail an assertion of it, in {places}.") from None
        self._require_checks(holding)
        return outputs

    def _require_checks(self, holding: Array) -> None:
        for assertion, holds in zip(self.contract.checks, holding.flat, strict=False):
            if not holds:
                raise InputError(f"These inputs fail an assertion of the model, in {assertion}.")

    def _like_forward(self, outputs: Sequence[Array]) -> Any:
        form = self.contract.result
        return outputs[0] if form.kind == "tensor" else _nested(form, iter(outputs))


def outputs_in(result: Any) -> list[Array]:
    """The arrays of what a session returned, in the order of the contract's outputs."""
    if not isinstance(result, tuple | list | dict):
        return [] if result is None else [result]
    items = result.values() if isinstance(result, dict) else result
    return [output for item in items for output in outputs_in(item)]


def _nested(form: Nest, outputs: Iterator[Array]) -> Any:
    if form.kind in ("tensor", "none"):
        return next(outputs) if form.kind == "tensor" else None
    items = [_nested(item, outputs) for item in form.items]
    if form.kind == "dict":
        return dict(zip(form.keys, items, strict=False))
    return tuple(items) if form.kind == "tuple" else items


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
    counts = {len(contract.outputs), contract.result.tensors}
    if stated != actual or counts != {len(engine.output_names) - bool(contract.checks)}:
        raise ModelFileError("Its contract does not describe its inputs and outputs.")
    return contract
