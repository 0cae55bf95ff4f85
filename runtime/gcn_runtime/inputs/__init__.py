"""The one way from a caller's arguments to the arrays that an engine is fed."""
