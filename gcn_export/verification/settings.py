"""The options that `verify` and `export` share, checked before any work is done."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gcn_runtime import InputError
from gcn_runtime.engines.providers import require_device
from gcn_runtime.files.atomic import require_writable


@dataclass(frozen=True)
class Settings:
    """The options that `verify` and `export` share, checked before any work is done."""

    graphs: Sequence[Any] = ()
    devices: Sequence[str] = ("cpu",)
    seed: int = 0
    rtol: float | None = None
    atol: float | None = None
    min_agreement: float = 0.99
    max_error: float = 0.03
    save_failure: str | os.PathLike[str] | None = None
    progress: Callable[[str], None] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.devices, str) or not self.devices:
            raise InputError('devices must list at least one device, as in ("cpu", "cuda").')
        if not isinstance(self.graphs, list | tuple):
            raise InputError("graphs must be a list of graphs.")
        if not 0 <= self.seed < 2**32:
            raise InputError(f"The seed must be between 0 and 2**32 - 1, not {self.seed}.")
        if not all(0 <= (value or 0) < np.inf for value in (self.rtol, self.atol)):
            raise InputError("rtol and atol must be finite and not negative.")
        if not 0 <= self.min_agreement <= 1:
            raise InputError(f"min_agreement is a share from 0 to 1, not {self.min_agreement}.")
        if not self.max_error >= 0:
            raise InputError(f"max_error is a share of a column's range, not {self.max_error}.")
        if self.save_failure is not None:
            require_writable(Path(self.save_failure))
        for device in self.devices:
            require_device(device)

    def say(self, message: str) -> None:
        if self.progress is not None:
            self.progress(message)
