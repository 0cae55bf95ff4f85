"""The inputs of a model that cannot be traced, and so only verified, read by PyG's conventions."""

from gcn_export.signature.conventions import meaning_of
from gcn_export.survey.findings import Axis, Column, Findings, Length, Purpose, Use
from gcn_runtime.contract import Array, Feeds


def conventional(example: Feeds, outputs: list[tuple[int, ...]]) -> Findings:
    """Leading axes of one length count as one, which at worst leaves some graphs untried."""
    features = next((a for a in example.values() if a.dtype.kind == "f" and a.ndim > 1), None)
    edge_lists = [name for name, array in example.items() if _is_edge_list(array)]
    free = {len(array) for name, array in example.items() if array.ndim and name not in edge_lists}
    free |= {example[name].shape[1] for name in edge_lists}
    nodes = None if features is None else features.shape[-2]

    def axes(shape: tuple[int, ...], is_edge_list: bool = False) -> tuple[Axis, ...]:
        is_square = len(shape) > 1 and shape[-1] == shape[-2] == nodes
        return tuple(
            f"n{size}"
            if (n == is_edge_list and size in free)
            or (size == nodes and (is_square or n == len(shape) - 2))
            else size
            for n, size in enumerate(shape)
        )

    findings = Findings(
        {name: axes(array.shape, name in edge_lists) for name, array in example.items()},
        {f"n{size}": size for size in {*free, nodes or 0}},
        outputs=[tuple(map(Length.of, axes(shape))) for shape in outputs],
    )
    for name in example:
        if name in edge_lists and nodes is not None:
            findings.uses[Column(name)] = {Use(Length.of(f"n{nodes}"), Purpose.SENDS_ROWS)}
        elif meaning_of(name) == "batch":
            findings.uses[Column(name)] = {Use(Length((name,), 0, "of values"), Purpose.SENDS_ROWS)}
    return findings


def _is_edge_list(array: Array) -> bool:
    return array.dtype.kind == "i" and array.ndim == 2 and len(array) == 2
