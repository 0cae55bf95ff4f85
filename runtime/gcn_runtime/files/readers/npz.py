"""NumPy's archives: ours, scipy's, and the `adj_*` and `attr_*` layout. Nothing is unpickled."""

import tokenize
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gcn_runtime.contract import Array
from gcn_runtime.errors import InputError
from gcn_runtime.files.readers import storage
from gcn_runtime.graph import Graph
from gcn_runtime.graph.edges import is_matrix

MAX_UNPACKED_BYTES = 4 * storage.FREE_EXPANSION_BYTES  # One-hot features pack a thousandfold.
_ID_KEYS, _LABEL_KEYS = ("ids", "node_names"), ("y", "labels")
_ESSENTIAL = ("x", "edge_index", "edge_weight", "batch", "adj", *_ID_KEYS)


def read_npz(path: Path, rows: Any) -> Graph:
    arrays = read_arrays(path)
    x = _sparse(arrays, "attr_") if "attr_indptr" in arrays else arrays.pop("attr_matrix", None)
    x = arrays.pop("x", x)
    ids = next((arrays.pop(key) for key in _ID_KEYS if key in arrays), None)
    if "labels" in arrays:
        arrays.setdefault("y", arrays.pop("labels"))
    if "edge_index" in arrays:
        graph = Graph(x, arrays.pop("edge_index"), arrays.pop("edge_weight", None), copy=False)
    elif "adj" in arrays and arrays["adj"].ndim == 2:
        graph = Graph.from_matrix(x, arrays.pop("adj"), rows=rows, copy=False)
    elif "adj_indptr" in arrays or "format" in arrays:
        matrix = _sparse(arrays, "adj_" if "adj_indptr" in arrays else "")
        graph = replace(Graph.from_matrix(x, matrix, rows=rows, copy=False), maybe_undirected=True)
    else:
        graph = Graph(x, [], has_edge_list=False, copy=False)
    if x is None and not graph.edge_index.size and not arrays and graph.ids is None:
        raise InputError("it holds no arrays.")
    if x is None and any(key.startswith("arr_") for key in arrays):
        raise InputError(
            "its arrays have no names. Save them as np.savez(path, x=..., edge_index=...)."
        )
    counts = graph.x.shape[:-1] if x is not None and x.ndim > 2 else [graph.num_nodes]
    if ids is not None and not (ids.ndim == 1 and len(np.unique(ids)) == len(ids) in counts):
        raise InputError(f"its ids must name each of the {graph.num_nodes} nodes once.")
    ids = graph.ids if ids is None else ids.astype(str) if ids.dtype.kind == "S" else ids
    return replace(graph, ids=ids, batch=arrays.pop("batch", None), extras=arrays)


def read_lone_array(path: Path, rows: Any, *, is_graph: bool) -> Graph:
    """An `.npy` file holds the features or, if those come from elsewhere, the graph."""
    array = read_npy(path)
    if not is_graph:
        return Graph(array, [], has_edge_list=False)
    return Graph.from_matrix(None, array, rows=rows) if is_matrix(array) else Graph(None, array)


def read_npz_features(path: Path) -> Any:
    arrays = read_arrays(path)
    if "format" in arrays or "attr_indptr" in arrays:
        return _sparse(arrays, "" if "format" in arrays else "attr_")
    if "x" not in arrays and len(arrays) != 1:
        raise InputError(f"it holds {', '.join(arrays) or 'nothing'}; name the features x.")
    return arrays.get("x", next(iter(arrays.values())))


def read_npy(path: Path) -> Array:
    with _parsing(".npy"):
        array: Array = np.lib.format.open_memmap(path, mode="r")
    return array


def read_arrays(path: Path) -> dict[str, Array]:
    """Every array that needs no unpickling. Side notes that do, such as dicts, are left out."""
    arrays = {}
    with _parsing(".npz"), zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
        limit = max(MAX_UNPACKED_BYTES, storage.MAX_EXPANSION * path.stat().st_size)
        if size > min(limit, storage.MAX_ARRAY_BYTES):
            raise InputError(f"it would expand to {size / 2**30:,.1f} GiB. Save it uncompressed.")
        for member in (name for name in archive.namelist() if name.endswith(".npy")):
            key = member.removesuffix(".npy")
            try:
                with archive.open(member) as stream:
                    arrays[key] = np.lib.format.read_array(stream, allow_pickle=False)
            except ValueError as error:
                if "allow_pickle" not in str(error):
                    raise
                if key in _ESSENTIAL or key.startswith("edge_"):
                    raise InputError(
                        f"{key} is a pickled object, which is never loaded. Save a plain array."
                    ) from None
    return arrays


@contextmanager
def _parsing(kind: str) -> Iterator[None]:
    damage = (ValueError, TypeError, SyntaxError, RuntimeError, OverflowError, MemoryError)
    try:
        yield
    except InputError:
        raise
    except (*damage, tokenize.TokenError, zipfile.BadZipFile) as error:
        raise InputError(f"it cannot be read as a {kind} file: {error}") from None


def _sparse(arrays: dict[str, Array], prefix: str) -> Any:
    """Take the parts of a scipy matrix out of `arrays`. scipy itself would trust their indices."""
    from scipy import sparse

    parts = {}
    for name in ("format", "shape", "data", "indices", "indptr", "row", "col", "coords"):
        with suppress(KeyError):
            parts[name] = arrays.pop(prefix + name)
    arrays.pop("_is_array", None)
    try:
        shape = tuple(int(size) for size in parts["shape"])
        storage.require_size(*shape)
        layout = str(np.asarray(parts.get("format", "csr")).astype(str))
        if layout == "coo":
            places = parts["coords"] if "coords" in parts else (parts["row"], parts["col"])
            return sparse.coo_array((parts["data"], tuple(places)), shape=shape)
        if layout not in ("csr", "csc"):
            raise InputError(f"its matrix has the format {layout}; save it as csr, csc or coo.")
        make = getattr(sparse, f"{layout}_array")
        matrix = make((parts["data"], parts["indices"], parts["indptr"]), shape=shape)
        matrix.check_format(full_check=True)
    except KeyError as error:
        raise InputError(f"its sparse matrix lacks the array {prefix}{error.args[0]}.") from None
    except InputError:
        raise
    except (ValueError, TypeError) as error:
        raise InputError(f"its sparse matrix is damaged: {error}.") from None
    return matrix
