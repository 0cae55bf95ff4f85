"""Reading a model and its example: what goes in, what comes out, and which axes may vary."""

from gcn_export.signature.model_under_test import ModelUnderTest
from gcn_export.signature.reading import read_signature

__all__ = ["ModelUnderTest", "read_signature"]
