"""The `gcn-runtime` command."""

from gcn_runtime.cli.commands import main

__all__ = ["main"]
