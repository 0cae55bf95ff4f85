"""Giving each tensor of the example a role and naming its axes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor

from gcn_export.errors import ExportError
from gcn_export.signature.conventions import MATRIX_NAME
from gcn_runtime.contract import Role, TensorSpec

_FEATURE_NAME = re.compile(r"(?i)x|h|(node_)?(feats?|features?)")
_PAIR_NAME = re.compile(r"label|pair|pos_|neg_|quer|candidate|link")
_ID_NAME = re.compile(
    r"(?i)(^|_)(idx|ind(ex|ices)|ids?|nodes?|src|dst|sources?|targets?|rows?|cols?)($|_)"
)
_DTYPES = {torch.bool: "bool", torch.int32: "int32"}


@dataclass(frozen=True)
class SparseInput:
    """A sparse matrix argument, and the inputs of the file that stand for it."""

    edges: str
    weights: str | None
    layout: torch.layout


@dataclass
class Roles:
    """The inputs of the file, with the example's value of each and the lengths of its axes."""

    specs: dict[str, TensorSpec] = field(default_factory=dict)
    example: dict[str, Tensor] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    sparse: dict[str, SparseInput] = field(default_factory=dict)

    def add(self, name: str, tensor: Tensor, role: Role, axes: Mapping[int, str]) -> None:
        dtype = "float32" if tensor.is_floating_point() else _DTYPES.get(tensor.dtype, "int64")
        tensor = tensor.to(getattr(torch, dtype))
        named = {position % tensor.dim(): axis for position, axis in axes.items()}
        self.sizes.update({axis: tensor.size(position) for position, axis in named.items()})
        self.example[name] = tensor
        is_category = dtype.startswith("int") and role in (Role.FEATURES, Role.VALUES)
        self.specs[name] = TensorSpec(
            name,
            dtype,  # type: ignore[arg-type]
            tuple(named.get(position, size) for position, size in enumerate(tensor.shape)),
            role,
            signed=bool((tensor < 0).any()),
            categories=_categories(tensor) if is_category else 1,
        )

    def has(self, role: Role) -> bool:
        return any(spec.role is role for spec in self.specs.values())


def assign_roles(leaves: Mapping[str, Tensor]) -> Roles:
    """Place the graph first, then the features, then the rest by the lengths that they share."""
    roles, rest = Roles(), dict(leaves)
    features = _features_among(leaves)
    x = rest.pop(features).to_dense() if features else None
    may_be_two_nodes = x is None or 2 in x.shape[: max(x.dim() - 1, 1)]
    for name, tensor in list(rest.items()):
        if tensor.layout != torch.strided:
            _add_sparse(roles, name, rest.pop(name), taken=set(leaves))
        elif _is_id_pairs(tensor, x) and not (may_be_two_nodes and _is_matrix(name, tensor, None)):
            _add_id_pairs(roles, name, rest.pop(name))
    for name, tensor in list(rest.items()):
        if _is_matrix(name, tensor, None if roles.has(Role.EDGES) else x):
            stacked = x is not None and tensor.dim() > 2 and x.dim() > 2 and len(tensor) == len(x)
            axes = {-2: "nodes", -1: "nodes"} | ({0: "batch"} if stacked else {})
            roles.add(name, rest.pop(name), Role.ADJACENCY, axes)
    if not roles.has(Role.EDGES) and not roles.has(Role.ADJACENCY):
        _add_endpoint_vectors(roles, rest, x)
    if features and x is not None:
        roles.add(features, x, Role.FEATURES, _feature_axes(roles, x))
    for name, tensor in sorted(rest.items(), key=lambda item: "batch" not in item[0]):
        roles.add(name, tensor, *_by_length(roles, name, tensor))
    return roles


def highest_id(roles: Roles) -> int:
    with_ids = (Role.EDGES, Role.SOURCES, Role.TARGETS, Role.NODE_IDS)
    ids = [roles.example[name] for name, spec in roles.specs.items() if spec.role in with_ids]
    return max((int(each.max()) for each in ids if each.numel()), default=0)


def _features_among(leaves: Mapping[str, Tensor]) -> str | None:
    named = [name for name in leaves if _FEATURE_NAME.fullmatch(name)]
    shaped = [
        name
        for name, tensor in leaves.items()
        if tensor.is_floating_point() and tensor.dim() > 1 and not MATRIX_NAME.fullmatch(name)
    ]
    return next(iter(named + [name for name in shaped if not name.startswith("edge")]), None)


def _is_integer(tensor: Tensor) -> bool:
    return not tensor.is_floating_point() and tensor.dtype != torch.bool


def _is_id_pairs(tensor: Tensor, x: Tensor | None) -> bool:
    if not _is_integer(tensor) or tensor.dim() != 2:
        return False
    return len(tensor) == 2 or (tensor.size(1) == 2 and (x is None or len(tensor) != len(x)))


def _is_matrix(name: str, tensor: Tensor, x: Tensor | None) -> bool:
    if tensor.dim() < 2 or tensor.size(-1) != tensor.size(-2):
        return False
    return bool(MATRIX_NAME.fullmatch(name)) or (x is not None and tensor.size(-1) in x.shape[:-1])


def _add_id_pairs(roles: Roles, name: str, tensor: Tensor) -> None:
    position = 1 if len(tensor) == 2 else 0
    if not roles.has(Role.EDGES) and not _PAIR_NAME.search(name):
        roles.add(name, tensor, Role.EDGES, {position: "edges"})
    elif position == 0 and name.startswith("edge") and len(tensor) == roles.sizes.get("edges"):
        roles.add(name, tensor, Role.VALUES, {0: "edges"})
    else:
        roles.add(name, tensor, Role.NODE_IDS, {position: _unused_axis(roles, "pairs")})


def _add_sparse(roles: Roles, name: str, matrix: Tensor, taken: set[str]) -> None:
    if matrix.dim() != 2 or matrix.size(0) != matrix.size(1):
        raise ExportError(
            f"{name} is a sparse tensor of shape {list(matrix.shape)}; only square matrices can "
            "be sparse inputs. Pass it densely, or as an edge list."
        )
    entries = matrix.to_sparse_coo().coalesce()
    is_first = not roles.has(Role.EDGES) and not {"edge_index", "edge_weight"} & (taken - {name})
    prefix, axis = ("", "edges") if is_first else (f"{name}_", _unused_axis(roles, "entries"))
    weights = None if bool((entries.values() == 1).all()) else f"{prefix}edge_weight"
    roles.sparse[name] = SparseInput(f"{prefix}edge_index", weights, matrix.layout)
    roles.sizes["nodes"] = len(matrix)
    edges = entries.indices().flip(0)
    roles.add(f"{prefix}edge_index", edges, Role.EDGES if is_first else Role.NODE_IDS, {1: axis})
    if weights:
        role = Role.WEIGHTS if is_first else Role.VALUES
        roles.add(weights, entries.values().float(), role, {0: axis})


def _add_endpoint_vectors(roles: Roles, rest: dict[str, Tensor], x: Tensor | None) -> None:
    """An edge list that comes as two vectors, as in `forward(x, src, dst)`."""
    names = [n for n, t in rest.items() if _is_integer(t) and t.dim() == 1 and "batch" not in n][:2]
    if x is not None and len(names) == 2 and rest[names[0]].shape == rest[names[1]].shape:
        names.sort(key=lambda name: bool(re.search(r"dst|dest|target|receiver", name)))
        for name, role in zip(names, (Role.SOURCES, Role.TARGETS), strict=True):
            roles.add(name, rest.pop(name), role, {0: "edges"})


def _feature_axes(roles: Roles, x: Tensor) -> dict[int, str]:
    if x.dim() <= 2:
        return {0: "nodes"}
    if not roles.specs:
        return {0: "batch"}
    known = roles.sizes.get("nodes")
    fits = [
        axis
        for axis in range(x.dim())
        if known == x.size(axis) or (known is None and x.size(axis) > highest_id(roles))
    ]
    # The tightest fit holds the nodes. Among equals, the usual place is just before the features.
    nodes = min(
        fits, key=lambda axis: (axis == x.dim() - 1, x.size(axis), -axis), default=x.dim() - 2
    )
    return {0: "batch", nodes: "nodes"}


def _by_length(roles: Roles, name: str, tensor: Tensor) -> tuple[Role, dict[int, str]]:
    if tensor.dim() == 0:
        return Role.VALUES, {}
    sizes, is_vector = roles.sizes, _is_integer(tensor) and tensor.dim() == 1
    if tensor.shape[:2] == (sizes.get("batch"), sizes.get("nodes")):
        return Role.VALUES, {0: "batch", 1: "nodes"}
    about_edges = re.search(r"edge|weight|norm|^w$|type", name) and "node" not in name
    axes = sorted(sizes, key=lambda axis: axis != ("edges" if about_edges else "nodes"))
    axis = next((axis for axis in axes if sizes[axis] == len(tensor)), None)
    if is_vector and axis == "nodes" and _is_batch(name, tensor) and not roles.has(Role.BATCH):
        sizes["graphs"] = _categories(tensor)
        return Role.BATCH, {0: "nodes"}
    if is_vector and _ID_NAME.search(name) and not name.startswith("edge_type"):
        shared = axis if axis and axis.startswith("selected") else None
        return Role.NODE_IDS, {0: shared or _unused_axis(roles, "selected")}
    is_scalar = tensor.is_floating_point() and tensor.shape[1:] in ((), (1,))
    if axis == "edges" and is_scalar and not roles.has(Role.WEIGHTS):
        return Role.WEIGHTS, {0: "edges"}
    return Role.VALUES, {0: axis} if axis else {}


def _is_batch(name: str, ids: Tensor) -> bool:
    steps = ids.diff()
    counts_up = len(ids) > 0 and ids[0] == 0 and bool(((steps == 0) | (steps == 1)).all())
    return bool(re.search(r"batch|graph", name)) or (bool(counts_up) and not _ID_NAME.search(name))


def _categories(tensor: Tensor) -> int:
    return max(int(tensor.max()) + 1, 1) if tensor.numel() else 1


def _unused_axis(roles: Roles, name: str) -> str:
    return name if name not in roles.sizes else f"{name}_{len(roles.sizes)}"
