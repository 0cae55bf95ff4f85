"""Reading a model and its example: what goes in, what comes out, and which axes may vary."""

from gcn_export.signature.reading import read_signature
from gcn_export.signature.subject import Subject

__all__ = ["Subject", "read_signature"]
