"""Finishing a file: its precision, its self-tests and its contract."""
