"""Writing a file so that readers see the old one or the whole new one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gcn_runtime.errors import InputError


def require_writable(path: Path) -> None:
    """Refuse a hopeless destination before any work is spent on it."""
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot write {path}: it is not a regular file.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path that becomes `path` if the block succeeds."""
    require_writable(path)
    path = path.resolve()
    draft = path.with_name(f".{os.urandom(6).hex()}{path.suffix}")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
