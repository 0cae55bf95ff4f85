"""What the runtime does to the process around it: telemetry, threads and forks."""

import os
import subprocess
import sys

import pytest

from gcn_runtime.engines.cores import usable_cores

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and CPU masks")


def run(script, *words, **environment):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("ORT_")}
    command = [sys.executable, "-c", script, *map(str, words)]
    result = subprocess.run(
        command, env=inherited | environment, capture_output=True, text=True, timeout=60
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


# A stand-in, so that no test ever runs with telemetry on.
WITHOUT_ONNX_RUNTIME = """
import importlib, os, sys, types
importlib.import_module(sys.argv[1])
assert "onnxruntime" not in sys.modules
print(os.environ["ORT_DISABLE_TELEMETRY"])
sys.modules["onnxruntime"] = types.SimpleNamespace(
    __file__="/absent/onnxruntime/__init__.py", disable_telemetry_events=lambda: print("disabled")
)
importlib.import_module("gcn_runtime.engines.providers").onnxruntime()
"""


@pytest.mark.parametrize(
    "module", ["gcn_runtime", "gcn_runtime.cli", "gcn_export", "gcn_export.cli"]
)
def test_telemetry_is_off_before_onnx_runtime_is_imported_unless_the_user_chose(module):
    assert run(WITHOUT_ONNX_RUNTIME, module) == ["1", "disabled"]
    assert run(WITHOUT_ONNX_RUNTIME, module, ORT_DISABLE_TELEMETRY="0") == ["0"]


FORKING = """
import os, signal, sys, numpy, gcn_runtime
session = gcn_runtime.load(sys.argv[1], threads=2, engine=sys.argv[2])
graph = numpy.ones((100_000, 12)), numpy.arange(200_000).reshape(2, -1) // 2
expected = session(*graph)
for uses_it in (False, True):
    if (child := os.fork()) == 0:
        signal.alarm(20)
        sys.exit(int(uses_it and (session(*graph) != expected).any()))
    print(os.waitpid(child, 0)[1])
"""


@on_linux
@pytest.mark.parametrize("engine", ["onnx", "fused"])
def test_a_forked_child_answers_and_exits(exported, engine):
    assert run(FORKING, exported("GCNConv").path, engine) == ["0", "0"]


MASKED = """
import os, sys
os.sched_setaffinity(0, [core := min(os.sched_getaffinity(0))])
import gcn_runtime
session = gcn_runtime.load(sys.argv[1])
assert session.self_test()
print(all(os.sched_getaffinity(int(task)) == {core} for task in os.listdir("/proc/self/task")))
"""


@on_linux
def test_no_thread_leaves_the_cpu_mask(exported):
    assert run(MASKED, exported("GCNConv").path) == ["True"]


SIBLINGS = "sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
MACHINES = {
    "no limits": ({}, 8),
    "two threads a core": ({SIBLINGS.format(n): f"{n % 4},{n % 4 + 4}" for n in range(8)}, 4),
    "no quota": ({"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "max 100000"}, 8),
    "half a core": ({"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "50000 100000"}, 1),
    "a parent's quota": (
        {"proc/self/cgroup": "0::/pod/app", "sys/fs/cgroup/pod/cpu.max": "300000 100000"},
        3,
    ),
    "version 1, in a container": (
        {
            "proc/self/cgroup": "5:memory:/docker/a\n4:cpu,cpuacct:/docker/a",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "250000\n",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
        },
        2,
    ),
}


@on_linux
@pytest.mark.parametrize("name", MACHINES)
def test_default_threads_keep_to_the_cores_and_the_quota(name, tmp_path, monkeypatch):
    files, expected = MACHINES[name]
    for path, text in files.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    assert usable_cores(tmp_path) == expected
