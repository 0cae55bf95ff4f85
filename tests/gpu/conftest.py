from contextlib import nullcontext

import pytest

from benchmarks.gpu import pretended_gpu
from gcn_export.testing import why_unavailable


@pytest.fixture
def gpu(parity_device):
    """The device "cuda": a real one, or in a rehearsal the CPU provider under that name."""
    with pretended_gpu() if parity_device == "cpu" else nullcontext():
        yield "cuda"


@pytest.fixture
def real_gpu(request):
    if reason := why_unavailable("cuda"):
        (pytest.fail if request.config.getoption("--gcn-require-gpu") else pytest.skip)(reason)
    return "cuda"
