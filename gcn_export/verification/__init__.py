"""Holding an ONNX file to the user's eager model, on graphs that it was not traced on."""

from gcn_export.verification.verifier import Settings, check_file, contract_of, verify

__all__ = ["Settings", "check_file", "contract_of", "verify"]
