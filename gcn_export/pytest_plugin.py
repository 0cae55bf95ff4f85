"""The `parity_device` fixture. pytest loads this in every run, so it must not import torch."""

import pytest

from gcn_export.testing import why_unavailable


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("gcn-export").addoption(
        "--gcn-require-gpu",
        action="store_true",
        help="Fail, rather than skip, the CUDA cases of the parity_device fixture without a GPU.",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "gpu: needs an NVIDIA GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def parity_device(request: pytest.FixtureRequest) -> str:
    """Each device in turn, for `assert_parity(..., devices=[parity_device])`."""
    device: str = request.param
    if (reason := why_unavailable(device)) is not None:
        if request.config.getoption("--gcn-require-gpu"):
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)
    return device
