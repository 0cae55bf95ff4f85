"""`gcn-runtime diff`: how a new file differs from the one in service."""
