"""Rewrites of the captured graph, one a file. Each keeps the result, and saves work or rounding."""

from gcn_export.passes.schedule import simplified

__all__ = ["simplified"]
