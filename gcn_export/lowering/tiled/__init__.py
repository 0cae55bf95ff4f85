"""The lowering for large graphs that arrive with the call."""
