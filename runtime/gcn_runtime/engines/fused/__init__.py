"""The fused engine: a file's plan, run as Numba kernels between stages in ONNX Runtime.

Kernels check no bounds. Each is private to a module whose functions check every id and length
first, whatever the plan says, and raise `Unfit` if one is wrong.
"""


class Unfit(Exception):
    """A value that the kernels cannot take. The usual checks and the file's operators judge it."""


def require(condition: object) -> None:
    if not condition:
        raise Unfit
