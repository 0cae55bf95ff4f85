"""Getting at a file's contents, within limits, and with its name in every error."""

import gzip
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gcn_runtime.errors import InputError

MAX_NODES = 50_000_000
MAX_TEXT_BYTES = 2**31
MAX_ARRAY_BYTES = 2**36
# A compressed file may grow a hundredfold, and to 256 MiB in any case.
MAX_EXPANSION, FREE_EXPANSION_BYTES = 100, 2**28


def format_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        joint = ", " if str(error).startswith("line ") else ": "
        raise InputError(f"{path}{joint}{error}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: this is not UTF-8 text. Save it as UTF-8."
        ) from None
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}.") from None


def read_bytes(path: Path) -> bytes:
    """The contents of a file, gzipped or not."""
    size, compressed = path.stat().st_size, path.suffix.lower() == ".gz"
    limit = min(MAX_TEXT_BYTES, max(FREE_EXPANSION_BYTES, MAX_EXPANSION * size))
    if size <= limit:
        with (gzip.open if compressed else open)(path, "rb") as stream:
            contents = stream.read(limit + 1)
        if len(contents) <= limit:
            return bytes(contents)
    cure = "Unpack it first, if it is genuine." if limit < MAX_TEXT_BYTES else "Save it as .npz."
    raise InputError(f"it holds more than the limit of {limit / 2**20:,.0f} MiB of text. {cure}")


def require_size(rows: int, columns: int) -> None:
    if not 0 <= min(rows, columns) <= max(rows, columns) <= MAX_NODES:
        raise InputError(
            f"its matrix is {rows:,} x {columns:,}; the limit is {MAX_NODES:,} a side."
        )
