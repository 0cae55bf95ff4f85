"""The routes as a file holds them: ONNX models without weights, in the metadata, under a seal.

Protocol Buffers merges messages that follow one another. So a route's *head*, followed by the bytes
of the file that hold its weights, is a whole model, and making it takes no parser.
"""

import base64
import hashlib
import json
import zlib
from collections.abc import Mapping
from typing import NamedTuple

from gcn_runtime.contract import ROUTES_KEY

VERSION = 1


class Routes(NamedTuple):
    models: list[bytes]
    """Each refuses inputs that are too large for it, which then go to the next."""
    replayable: bool
    """Whether the first may be captured as a CUDA graph."""


def stored_form(
    through_graph: bytes, weights: tuple[int, int], heads: list[bytes], *, replayable: bool
) -> str:
    """`through_graph` is the file up to the end of its graph, and `weights` a span of that."""
    packed = [base64.b64encode(zlib.compress(head)).decode() for head in heads]
    text = json.dumps({"weights": weights, "heads": packed, "replayable": replayable})
    return f"{VERSION}:{len(through_graph)}:{_seal(through_graph, text)}:{text}"


def routes_in(file: bytes, metadata: Mapping[str, str]) -> Routes | None:
    """None if they are absent, damaged or from a later release, or if the graph has been edited."""
    version, length, seal, text = [*metadata.get(ROUTES_KEY, "").split(":", 3), "", "", ""][:4]
    if version != str(VERSION) or not length.isdecimal():
        return None
    if seal != _seal(file[: int(length[:12])], text):
        return None
    fields = json.loads(text)
    weights = file[slice(*fields["weights"])]
    models = [zlib.decompress(base64.b64decode(head)) + weights for head in fields["heads"]]
    return Routes(models, fields["replayable"])


def _seal(through_graph: bytes, text: str) -> str:
    digest = hashlib.sha256(through_graph)
    digest.update(text.encode())
    return digest.hexdigest()
