"""Holding an ONNX file to the user's eager model, on graphs that it was not traced on."""

from gcn_export.verification.exclusion import exclusively
from gcn_export.verification.settings import Settings
from gcn_export.verification.verifier import (
    Verification,
    check_file,
    contract_of,
    verify,
)

__all__ = ["Settings", "Verification", "check_file", "contract_of", "exclusively", "verify"]
