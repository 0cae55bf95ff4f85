"""A graph with its features, and the work on arrays that it rests on."""

from gcn_runtime.graph.graph import Graph

__all__ = ["Graph"]
