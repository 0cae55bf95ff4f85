"""The `gcn-export` command."""

from gcn_export.cli.commands import main

__all__ = ["main"]
