"""Refusing, before any work, to write where we cannot, over an input, or twice to one file."""

import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from gcn_runtime import InputError
from gcn_runtime.files.atomic import require_writable


def require_destinations(options: Mapping[str, Any], written: Collection[str]) -> None:
    """`written` names those of a command's `options` that it will write to."""
    paths = list(_paths_among(options))
    for name, path in paths:
        if name not in written:
            continue
        require_writable(path)
        for other, other_path in paths:
            if other != name and other_path.resolve() == path.resolve():
                raise InputError(f"{path} is both the {name} and the {other}; choose another name.")


def _paths_among(options: Mapping[str, Any]) -> Iterator[tuple[str, Path]]:
    for name, value in options.items():
        if name == "model":
            yield name, Path(re.sub(r"(?<=\.py):.*", "", value))
        for each in value if isinstance(value, tuple) else [value]:
            if isinstance(each, Path):
                yield name, each
