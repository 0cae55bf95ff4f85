"""Which axes vary, what they are called, and so the specs of the file's inputs and outputs.

An axis varies if the program leaves it free and it holds rows: nodes, edges, the members of a
batch, or whatever ids name. Any other, such as a width or a number of steps, keeps its length.
"""

from collections.abc import Iterator
from dataclasses import replace

from gcn_export.errors import ExportError
from gcn_export.survey.domains import Domain, Indexing
from gcn_export.survey.findings import Axis, Findings, Length
from gcn_export.survey.roles import Roles
from gcn_export.survey.ties import renamed
from gcn_runtime.contract import EDGE_ROLES, Array, Feeds, Ids, Role, TensorSpec

_ATTRIBUTES = ("x", "x_dict", "edge_index", "edge_index_dict")


class Naming:
    def __init__(
        self, example: Feeds, findings: Findings, ids: dict[str, Indexing], roles: Roles
    ) -> None:
        self._example, self._findings, self._ids, self._roles = example, findings, ids, roles
        self._shapes = {name: self._without_columns(name) for name in example}
        self.names: dict[Axis, str] = {}
        for axis, name in self._row_axes():
            if axis is not None and axis not in self.names:
                is_taken = name in self.names.values()
                self.names[axis] = f"{name}_{len(self.names)}" if is_taken else name
        self.fixed = {name: axis for axis, name in self.names.items() if isinstance(axis, int)}
        self.inputs = {name: self._input(name) for name in example}

    def axis(self, symbol: Axis) -> int | str:
        """The name of an axis that holds rows, and else its length."""
        return self.names.get(symbol) or Length.of(symbol).at(self._findings.lengths)

    @property
    def sizes(self) -> dict[str, int]:
        """The example's length of each named axis."""
        lengths = self._findings.lengths
        return {name: Length.of(axis).at(lengths) for axis, name in self.names.items()}

    def output(self, name: str, lengths: tuple[Length, ...], example: Array) -> TensorSpec:
        if example.dtype.name not in ("float32", "int64", "int32", "bool"):
            raise ExportError(
                f"The model's {name} is {example.dtype}. Return float32, int64, int32 or bool."
            )
        counted = {
            length: self._own_axis(owner)
            for owner, indexing in self._ids.items()
            for domain in indexing.columns.values()
            for length in (filter(self._is_counted, domain.ends) if domain.ends else domain.counted)
            if self._roles[owner] is Role.BATCH
        }
        shape: list[int | str] = []
        for n, (length, size) in enumerate(zip(lengths, example.shape, strict=True)):
            is_constant = length.kind != "of values" and not self.names.keys() & {*length.symbols}
            known = self.names.get(length.axis) if length.symbols and length.axis else None
            shape.append(known or counted.get(length) or (size if is_constant else f"{name}_{n}"))
        constants = [n for n, size in enumerate(shape) if size == self._roles.nodes]
        inner = [n for n in constants if n < len(shape) - 1]
        if len(found := inner or constants) == 1:  # Otherwise, a query could take the wrong axis.
            shape[found[0]] = "nodes"
        return TensorSpec(name, example.dtype.name, tuple(shape))  # type: ignore[arg-type]

    def _without_columns(self, name: str) -> list[Axis]:
        shape, columns = list(self._findings.shapes[name]), self._ids[name].column_axis
        if columns is not None:
            shape[columns] = self._example[name].shape[columns]
        return shape

    def _row_axes(self) -> Iterator[tuple[Axis | None, str]]:
        """Each axis of rows with a name for it. The first name that an axis gets is the best."""
        roles, shapes = self._roles, self._shapes
        yield roles.nodes, "nodes"
        if roles.edges != roles.nodes:
            yield roles.edges, "edges"
        owners = {
            a: name for name, shape in reversed(shapes.items()) for a in shape if isinstance(a, str)
        }
        for each in roles.edge_lists:
            yield _if_free(each.along), f"{_stem(each.names[0])}_edges"
        for axis in (end.axis for each in roles.edge_lists for end in each.ends):
            if isinstance(axis, str) and axis in owners:
                yield axis, f"{_stem(owners[axis])}_nodes"
        for name in (name for name in shapes if roles[name] is Role.BATCH):
            if (axis := self._ids[name].columns[None].axis) in owners:
                yield axis, "graphs"
        for symbol in self._indexed_symbols():
            if symbol in owners:
                yield symbol, f"{_stem(owners[symbol])}_rows"
        rows = set(self.names)
        for name in sorted(shapes, key=lambda name: name != roles.features):
            yield from self._further_rows(name, rows)

    def _indexed_symbols(self) -> Iterator[str]:
        for indexing in self._ids.values():
            for domain in indexing.columns.values():
                yield from (symbol for end in domain.ends for symbol in end.symbols)

    def _further_rows(self, name: str, rows: set[Axis]) -> Iterator[tuple[Axis, str]]:
        """An input's first free axis, each one of a list of ids, and both sides of a matrix."""
        shape, array = self._shapes[name], self._example[name]
        free = [(n, axis) for n, axis in enumerate(shape) if isinstance(axis, str)]
        if (
            self._ids[name].purpose is not None
            and array.dtype.kind == "i"
            and rows.isdisjoint(shape)
        ):
            partners = sum(shape == other for other in self._shapes.values())
            are_pairs = len(self._ids[name].columns) > 1 or partners > 1
            yield from ((axis, "pairs" if are_pairs else "selected") for _, axis in free)
        names_rows = any(isinstance(d.axis, str) for d in self._ids[name].columns.values())
        if names_rows and array.dtype.kind == "i":  # As a table of neighbours, padded to the most.
            yield from ((axis, f"{name}_columns") for _, axis in free[1:])
        for n, axis in free[:1]:
            if n == 0 or n < len(shape) - 1 or (array.dtype.kind == "i" and shape[0] == 2):
                is_batch = name == self._roles.features or not rows.isdisjoint(shape[n + 1 :])
                yield axis, "batch" if is_batch else f"{_stem(name)}_rows"
        if array.ndim > 1 and array.shape[-1] == array.shape[-2]:
            others = {axis for other, own in self._shapes.items() if other != name for axis in own}
            if isinstance(shape[-2], str) and isinstance(shape[-1], str) and others & {*shape[-2:]}:
                yield from zip(shape[-2:], (f"{name}_rows", f"{name}_columns"), strict=True)

    def _input(self, name: str) -> TensorSpec:
        array, indexing, role = self._example[name], self._ids[name], self._roles[name]
        shape = [self.axis(axis) if isinstance(axis, str) else axis for axis in self._shapes[name]]
        self._name_constants(name, shape)
        limits = {
            column: tuple(self._limits(name, domain))
            for column, domain in indexing.columns.items()
            if array.dtype.kind == "i" or domain.purpose is not None
        }
        if len(set(limits.values())) == 1 and len(limits) == len(indexing.columns):
            limits = {None: next(iter(limits.values()))}
        ids = tuple(replace(one, column=column) for column, each in limits.items() for one in each)
        return TensorSpec(
            name,
            array.dtype.name,  # type: ignore[arg-type]
            tuple(shape),
            role,
            signed=bool((array < 0).any()),
            ids=() if role is Role.ADJACENCY else ids,
            column_axis=indexing.column_axis or 0,
        )

    def _name_constants(self, name: str, shape: list[int | str]) -> None:
        """Where the program fixes the number of nodes or edges, say which axis that is."""
        roles, columns = self._roles, self._ids[name].column_axis
        constant = [
            n for n, a in enumerate(self._shapes[name]) if isinstance(a, int) and n != columns
        ]
        if roles[name] is Role.ADJACENCY:
            shape[-2:] = "nodes", "nodes"
        elif roles[name] in EDGE_ROLES | {Role.WEIGHTS} and roles[name] is not Role.RELATION:
            shape[columns == 0] = "edges"
            if isinstance(roles.edges, int):
                self.fixed["edges"] = roles.edges
        elif "nodes" not in shape and (fits := [n for n in constant if shape[n] == roles.nodes]):
            inner = [n for n in fits if n < len(shape) - 1]
            if inner or name == roles.features or len(shape) == 1:
                shape[(inner or fits)[-1]] = "nodes"
        elif constant[:1] == [0] and shape[0] == roles.edges:
            shape[0] = "edges"
        # The report lists the named axes that are fixed, and a user must hear of these.
        for n in constant:
            is_lone = not any(isinstance(axis, str) for axis in shape)
            holds_ids = (
                self._ids[name].purpose is not None and self._example[name].dtype.kind == "i"
            )
            is_leading = n == 0 and name == roles.features
            if isinstance(size := shape[n], int) and (
                is_leading or (name, n) in self._findings.entangled or (holds_ids and is_lone)
            ):
                is_batch = is_leading and "batch" not in self.names.values()
                shape[n] = label = "batch" if is_batch else f"{name}_{n or 'rows'}"
                self.fixed[label] = size

    def _limits(self, name: str, domain: Domain) -> Iterator[Ids]:
        role = self._roles[name]
        for end in domain.ends:
            if role is Role.BATCH and self._is_counted(end):
                yield Ids(("graphs",))
            elif isinstance(end.axis, int) and end.axis == self._roles.nodes:
                yield Ids(("nodes",), least=domain.least)
            else:
                named = renamed(end, {symbol: self.axis(symbol) for symbol in end.symbols})
                yield Ids(named.symbols, named.plus, domain.least)
        if domain.ends:
            return
        is_unused_end = role in EDGE_ROLES - {Role.RELATION} and not domain.counted
        if is_unused_end and domain.values.max(initial=0) < self.sizes["nodes"]:
            yield Ids(("nodes",), least=domain.least)
        elif role is Role.BATCH or (domain.counted and domain.least == 0):
            yield Ids((self._own_axis(name),))
        else:
            seen = max(int(domain.values.max(initial=0)), self._findings.compared.get(name, 0)) + 1
            lowest = (
                int(domain.values.min(initial=seen - 1))
                if domain.purpose is not None
                else domain.least
            )
            safe = min(seen, domain.safe_end or seen)
            yield Ids(plus=safe, least=min(lowest, safe - 1), enforced=False)

    def _is_counted(self, end: Length) -> bool:
        """Whether it is the length that an argument such as `num_graphs` gives."""
        carried = {axis for shape in self._shapes.values() for axis in shape}
        return (
            isinstance(end.axis, str)
            and end.axis not in carried
            and "graphs" not in self.names.values()
        )

    def _own_axis(self, name: str) -> str:
        is_batch = self._roles[name] is Role.BATCH and "graphs" not in self.names.values()
        return "graphs" if is_batch else f"{_stem(name)}_groups"


def _if_free(axis: Axis) -> str | None:
    return axis if isinstance(axis, str) else None


def _stem(name: str) -> str:
    """The type in `x_dict.user` or `user.x`. Any other name stays as it is."""
    return ".".join(part for part in name.split(".") if part not in _ATTRIBUTES) or name
