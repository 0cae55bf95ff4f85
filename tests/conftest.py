import gc
import gzip
import hashlib
import os
import sys
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

import gcn_export
import gcn_export.cli
import gcn_runtime
import gcn_runtime.cli
from benchmarks.common import DATA
from tests.zoo import ZOO

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# Tracing makes many objects, and torch leaves many for the collector to look through.
gc.set_threshold(50_000, 20, 20)


@dataclass(frozen=True)
class Exported:
    model: torch.nn.Module
    example: tuple
    path: Path
    session: gcn_runtime.Session

    def eager(self, *inputs):
        with torch.no_grad():
            return self.model(
                *(torch.tensor(a) if isinstance(a, np.ndarray) else a for a in inputs)
            )


def pytest_addoption(parser):
    parser.addoption("--share", default="0/1", help="K/N: of each N slow tests, run number K.")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """The first `quick` cases of a sweep stay in `make test`, and the others are marked slow."""
    seen = Counter()
    for item in items:
        if sweep := item.get_closest_marker("sweep"):
            seen[item.function] += 1
            if seen[item.function] > sweep.kwargs.get("quick", 1):
                item.add_marker("slow")
    own, shares = map(int, config.getoption("share").split("/"))
    slow = [item for item in items if item.get_closest_marker("slow")]
    others = {*slow} - {*slow[own::shares]}
    items[:] = [item for item in items if item not in others]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """A model of the zoo with its file, made once for all tests and workers."""
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own

    @cache
    def export(name, **options):
        with torch.random.fork_rng():
            torch.manual_seed(0)
            model, example = ZOO[name].model().eval(), ZOO[name].inputs(25, 80)
        path = shared / hashlib.sha256(repr((name, options)).encode()).hexdigest() / "model.onnx"
        if not path.exists():
            draft = tmp_path_factory.mktemp("exported")
            gcn_export.export(model, example, draft / path.name, **ZOO[name].options, **options)
            with suppress(OSError):  # Another worker was quicker.
                draft.rename(path.parent)
        return Exported(model, example, path, gcn_runtime.load(path))

    return export


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        stop = pytest.fail if os.environ.get("GCN_REQUIRE_DATA") else pytest.skip
        stop("The public data is absent; point GCN_DATA at it.")
    return DATA


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working directory, whose modules are forgotten afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield tmp_path
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__", "") if module else "").startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def file(tmp_path):
    def write(contents, name="edges.csv"):
        raw = contents.encode() if isinstance(contents, str) else contents
        (tmp_path / name).write_bytes(gzip.compress(raw) if name.endswith(".gz") else raw)
        return tmp_path / name

    return write


def _command(main):
    def run(*words, code=0):
        result = CliRunner().invoke(main, [str(word) for word in words])
        assert result.exit_code == code, result.output
        return result

    return run


@pytest.fixture
def export_command(folder):
    return _command(gcn_export.cli.main)


@pytest.fixture
def runtime_command(folder):
    return _command(gcn_runtime.cli.main)
