"""Getting a user's model, weights and example from what they name on the command line."""

from gcn_export.cli.loading.job import Job, load_job

__all__ = ["Job", "load_job"]
