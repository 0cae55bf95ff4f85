"""Finding out from the model's program what it takes: its axes, its ids and their roles."""

from gcn_export.survey.reading import read_signature

__all__ = ["read_signature"]
