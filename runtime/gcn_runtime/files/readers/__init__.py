"""Reading graphs from the files in which people keep them. `docs/files.md` lists the forms."""

from gcn_runtime.files.readers.reading import read_graph

__all__ = ["read_graph"]
