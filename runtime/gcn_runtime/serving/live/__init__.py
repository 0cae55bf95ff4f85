"""A graph that changes between queries."""
