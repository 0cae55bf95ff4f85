"""The errors that users can act on. Each knows the exit code that it gives a command."""


class GcnError(Exception):
    """The base of every error that is not a bug of ours."""

    exit_code = 2


class InputError(GcnError, ValueError):
    """A graph, a file or an option that cannot be used as given."""


class ModelFileError(GcnError):
    """A model file that is missing, damaged, or not one of ours."""


class OutOfMemoryError(GcnError, MemoryError):
    """A sound input that needs more memory than the machine has."""


class ProviderError(GcnError):
    """The device that was asked for cannot run the model."""

    exit_code = 4


class MissingExtraError(GcnError, ImportError):
    """An optional dependency is absent, or installed in a way that cannot work."""

    exit_code = 4
