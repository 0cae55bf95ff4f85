"""Finding ONNX Runtime, and turning a device name into one of its providers."""

import os
import re
import sys
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any

from gcn_runtime.errors import InputError, MissingExtraError, ProviderError
from gcn_runtime.extras import optional_imports

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
ERRORS_ONLY = 3
REMOVE_BOTH = "pip uninstall -y onnxruntime onnxruntime-gpu"

# ONNX Runtime reads this once, so it is set as early as possible: when either package is imported.
_TELEMETRY_IS_OURS_TO_DECIDE = "ORT_DISABLE_TELEMETRY" not in os.environ
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


@cache
def onnxruntime() -> Any:
    """The `onnxruntime` module, provided that exactly one of its two wheels is installed."""
    with optional_imports():
        import onnxruntime as module
    if _TELEMETRY_IS_OURS_TO_DECIDE:  # For Windows, and for a program that imported it before us.
        module.disable_telemetry_events()
    site = Path(module.__file__).parents[1]
    if all(any(site.glob(f"{wheel}-*.dist-info")) for wheel in ("onnxruntime", "onnxruntime_gpu")):
        raise MissingExtraError(
            "onnxruntime and onnxruntime-gpu are both installed and overwrite each other. "
            f"Run: {REMOVE_BOTH} && pip install onnxruntime-gpu"
        )
    return module


def gpu_number(device: str) -> int | None:
    """The GPU that `device` names, or None for the CPU."""
    match = re.fullmatch(r"cpu|cuda(?::([0-9]{1,4}))?", str(device))
    if match is None:
        raise InputError(f"The device must be cpu, cuda, cuda:N or auto, not {device!r}.")
    return None if match[0] == "cpu" else int(match[1] or 0)


def require_device(device: str) -> None:
    """Refuse a device that is known to be absent before any session is made."""
    if gpu_number(device) is not None and CUDA not in onnxruntime().get_available_providers():
        raise ProviderError(
            "This ONNX Runtime was built without the CUDA provider. "
            f"Run: {REMOVE_BOTH} && pip install 'onnxruntime-gpu[cuda,cudnn]'"
        )


def cuda_provider(gpu: int, *, tf32: bool, captures: bool = False) -> tuple[str, dict[str, int]]:
    require_device(f"cuda:{gpu}")
    with redirect_stdout(sys.stderr):  # It prints what it cannot find, and stdout is for results.
        onnxruntime().preload_dlls()  # The CUDA libraries that pip installed.
    onnxruntime().set_default_logger_severity(ERRORS_ONLY)  # Each session would warn of plugins.
    return CUDA, {"device_id": gpu, "use_tf32": int(tf32), "enable_cuda_graph": int(captures)}


def cuda_failure(gpu: int, cause: str) -> ProviderError:
    return ProviderError(
        f"The CUDA provider could not start on GPU {gpu}: {cause}. Check that nvidia-smi lists "
        "that GPU, and that CUDA's libraries are there: pip install 'onnxruntime-gpu[cuda,cudnn]'"
    )
