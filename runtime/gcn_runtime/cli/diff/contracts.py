"""What two files say differently about themselves."""

from collections.abc import Callable
from itertools import takewhile

from gcn_runtime.contract import Contract
from gcn_runtime.graph.names import listed
from gcn_runtime.serving.description import facts_of


def differences(old: Contract, new: Contract) -> dict[str, tuple[str, str]]:
    """For each line of `gcn-runtime info` that differs, both versions."""
    before, after = (facts_of(contract) for contract in (old, new))
    for label, names in _NAMES.items():  # A list that is cut short could hide the difference.
        ours, theirs = names(old), names(new)
        before[label], after[label] = _names_beside(ours, theirs), _names_beside(theirs, ours)
    return {
        label: (before[label].replace("\n", "; "), after[label].replace("\n", "; "))
        for label in before
        if before[label] != after[label] and label not in ("Operators", "Live graphs")
    }


def _columns(contract: Contract) -> tuple[str, ...]:
    typed = contract.feature_names_by_type.items()
    return contract.feature_names + tuple(f"{kind}.{n}" for kind, names in typed for n in names)


_NAMES: dict[str, Callable[[Contract], tuple[str, ...]]] = {
    "Columns": _columns,
    "Node ids": lambda contract: contract.node_ids,
    "Classes": lambda contract: contract.classes,
}


def _names_beside(ours: tuple[str, ...], theirs: tuple[str, ...]) -> str:
    """Ours, from the first place at which they differ."""
    same = len([*takewhile(lambda pair: pair[0] == pair[1], zip(ours, theirs, strict=False))])
    return listed(["..."] * (same > 0) + [*ours[same:]])
