"""Getting at a file's contents, within limits, and with its name in every error."""

import gzip
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gcn_runtime.errors import InputError
from gcn_runtime.extras import optional_imports
from gcn_runtime.files.readers.choices import option

MAX_NODES = 50_000_000
MAX_TEXT_BYTES = 2**31
MAX_ARRAY_BYTES = 2**36
# A compressed file may grow a hundredfold, and to 256 MiB in any case.
MAX_EXPANSION, FREE_EXPANSION_BYTES = 100, 2**28


def format_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def name_of(source: object, role: str) -> str:
    return str(source) if isinstance(source, str | os.PathLike) else f"the frame of {role}"


@contextmanager
def reading(path: object) -> Iterator[None]:
    try:
        with optional_imports():
            yield
    except InputError as error:
        joint = ", " if str(error).startswith(("line ", "row ")) else ": "
        raise InputError(f"{path}{joint}{error}") from None
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}.") from None


def read_bytes(path: Path) -> bytes:
    """The contents of a file, gzipped or not."""
    size, compressed = path.stat().st_size, path.suffix.lower() == ".gz"
    limit = min(MAX_TEXT_BYTES, max(FREE_EXPANSION_BYTES, MAX_EXPANSION * size))
    if size <= limit:
        with (gzip.open if compressed else open)(path, "rb") as stream:
            contents = stream.read(limit + 1 if compressed or not path.is_file() else -1)
        if len(contents) <= limit:
            return bytes(contents)
    cure = "Unpack it first, if it is genuine." if limit < MAX_TEXT_BYTES else "Save it as .npz."
    raise InputError(f"it holds more than the limit of {limit / 2**20:,.0f} MiB of text. {cure}")


def read_text(path: Path, encoding: str | None) -> str:
    contents = read_bytes(path)
    try:
        text = contents.decode(encoding or "utf-8")
    except LookupError:
        raise InputError(f"there is no encoding {encoding!r}.") from None
    except UnicodeError as error:
        line = contents.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"line {line}: this is not {encoding or 'UTF-8'} text. Name its encoding, such as "
            f"cp1252 or utf-16, with {option('encoding')}."
        ) from None
    if re.search("[\0-\2]", text[:4096]):
        raise InputError(f"it is no text, or is in UTF-16. See {option('encoding')}.")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def require_size(rows: int, columns: int) -> None:
    if not 0 <= min(rows, columns) <= max(rows, columns) <= MAX_NODES:
        raise InputError(
            f"its matrix is {rows:,} x {columns:,}; the limit is {MAX_NODES:,} a side."
        )
