"""The lowerings for a graph that is known at export."""
