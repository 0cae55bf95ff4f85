"""The user's model as a function of named tensors, which can be run on others than the example."""

from gcn_export.signature.model_under_test import ModelUnderTest

__all__ = ["ModelUnderTest"]
