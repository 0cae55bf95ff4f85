"""Holding an ONNX file to the user's eager model, on graphs that it was not traced on."""

from gcn_export.verification.settings import Settings
from gcn_export.verification.verifier import (
    ONE_AT_A_TIME,
    Verification,
    check_file,
    contract_of,
    verify,
)

__all__ = ["ONE_AT_A_TIME", "Settings", "Verification", "check_file", "contract_of", "verify"]
