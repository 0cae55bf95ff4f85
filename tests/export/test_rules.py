"""Each rewrite rule on small graphs, before and after, against eager PyTorch."""

import logging
import pkgutil
from contextlib import suppress
from importlib import import_module

import numpy as np
import onnx_ir as ir
import pytest
import torch

import gcn_export
from gcn_export import ExportError, pipeline
from gcn_export.capture import capture
from gcn_export.ir.canonical import ONNXSCRIPT_RULES
from gcn_export.ir.rules import Rule, rule
from gcn_export.passes import schedule
from gcn_export.survey import read_signature
from gcn_runtime import InputError
from gcn_runtime.contract import PLAN_KEY
from gcn_runtime.engines.fused import Unfit
from gcn_runtime.engines.fused.engine import FusedEngine
from gcn_runtime.engines.fused.plan import opened
from gcn_runtime.engines.onnx_runtime import Engine
from tests.export import gpu_cases, plan_cases, rule_cases
from tests.export.rule_cases import Stages
from tests.gpu.provider import parsed, routes_of
from tests.steps import summed
from tests.zoo import ZOO

RULES = rule_cases.RULES | plan_cases.RULES | gpu_cases.RULES
SIZES = ((7, 12), (50, 9000), (1200, 9000))  # They take the plain, dense and tiled branches.


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, e, w):
        return self.function(x, e, w)


def inputs(nodes, edges, width=4):
    """The last node receives nothing."""
    return torch.randn(nodes, width), torch.randint(nodes - 1, (2, edges)), torch.rand(edges) + 0.1


class Compilation:
    """One trace of a function, which can go through the rest of the pipeline several times."""

    def __init__(self, function, monkeypatch, *, fixed_graph=False, width=4):
        self.function, self.example, self.fixed_graph = function, inputs(30, 70, width), fixed_graph
        self.graphs = [self.example] if fixed_graph else [inputs(*size, width) for size in SIZES]
        self.subject = read_signature(Function(function), self.example, fixed_graph=fixed_graph)
        subject, graph = capture(self.subject)
        monkeypatch.setattr(pipeline, "capture", lambda _: (subject, graph.clone()))
        monkeypatch.setattr("gcn_export.emit.stamp.NOT_ON_ACCELERATORS", set())

    def run(self):
        shown = []

        def show(stage, model):
            shown.append(model.clone())

        subject, graph = pipeline.canonical_graph(self.subject, show)
        self.file = pipeline.compiled(subject.contract, graph, show, rewrite=True)
        self.has_plan = PLAN_KEY.encode() in self.file
        self.routes = routes_of(self.file)
        plan = opened(self.file)[1].graph.node if self.has_plan else []
        return Stages(*shown[1:4], plan, list(map(parsed, self.routes)))

    def assert_equals_pytorch(self, *, has_negative_ids=False):
        engines = [Engine(model, threads=1) for model in (self.file, *self.routes)]
        for given in self.graphs:
            arrays = {name: each.numpy() for name, each in zip("xew", given, strict=True)}
            feeds = {name: arrays[name] for name in engines[0].input_ranks}
            results, expected = [each.run(feeds) for each in engines], self.function(*given)
            if self.has_plan:
                fused = FusedEngine(self.file, threads=1)
                with suppress(*[Unfit] * has_negative_ids):
                    results.append(fused.run(feeds, fused.prepare(feeds)))
                    results += [fused.run_small(feeds)] if fused.most_taped_rows else []
            expected = expected if isinstance(expected, tuple) else (expected,)
            for got, wanted in (pair for r in results for pair in zip(r, expected, strict=True)):
                size = float(wanted.abs().max())
                np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5 * size, strict=True)


@pytest.fixture
def outcomes(caplog):
    """For a rule's name, the reason of each refusal so far, and None for each rewrite."""
    caplog.set_level(logging.DEBUG, "gcn_export.rules")
    return lambda name: [r.refusal for r in caplog.records if getattr(r, "rule", None) == name]


def cases(kind):
    """`make test` runs each rule's first case of each kind, and the sweeps run the others."""
    return [
        pytest.param(name, function, id=f"{name}: {case}", marks=[pytest.mark.slow] * (n > 0))
        for name, table in RULES.items()
        for n, (case, function) in enumerate(getattr(table, kind).items())
    ]


def switch_off(name, monkeypatch):
    apply = Rule.apply
    monkeypatch.setattr(
        Rule, "apply", lambda self, *args, **kw: self.name != name and apply(self, *args, **kw)
    )
    monkeypatch.delitem(ONNXSCRIPT_RULES, name, raising=False)


@pytest.mark.parametrize(("name", "function"), cases("fires"))
def test_fires(name, function, outcomes, monkeypatch):
    table = RULES[name]
    compilation = Compilation(
        function, monkeypatch, fixed_graph=table.fixed_graph, width=table.width
    )
    assert table.effect(compilation.run())
    assert None in outcomes(name)
    compilation.assert_equals_pytorch(has_negative_ids=name == "count_ids_from_front")
    switch_off(name, monkeypatch)
    assert not table.effect(compilation.run())


@pytest.mark.parametrize(("name", "function"), cases("refuses"))
def test_refuses_with_a_reason(name, function, outcomes, monkeypatch):
    compilation = Compilation(function, monkeypatch, fixed_graph=RULES[name].fixed_graph)
    compilation.run()
    assert any(outcomes(name))
    assert outcomes(name).count(None) == RULES[name].other_rewrites
    compilation.assert_equals_pytorch()


@pytest.mark.parametrize(("name", "function"), cases("ignores"))
def test_ignores(name, function, outcomes, monkeypatch):
    compilation = Compilation(function, monkeypatch, width=RULES[name].width)
    compilation.run()
    assert not outcomes(name)
    compilation.assert_equals_pytorch()


def test_every_rule_has_cases():
    modules = pkgutil.walk_packages(gcn_export.__path__, "gcn_export.")
    values = (value for module in modules for value in vars(import_module(module.name)).values())
    ours = {value.name for value in values if isinstance(value, Rule)}
    assert RULES.keys() == {*ours, *ONNXSCRIPT_RULES}
    for name, table in RULES.items():
        assert table.fires, f"{name} needs a case in which it fires"
        assert table.refuses or table.ignores, f"{name} needs a case in which it must not"


def test_rules_that_never_settle_are_stopped_and_leave_a_right_graph(outcomes, monkeypatch):
    @rule("Tanh")
    def restless(node, ops):
        return ops.Tanh(node.inputs[0])

    monkeypatch.setattr(schedule, "WEIGHT_REWRITES", (restless,))
    compilation = Compilation(lambda x, e, w: summed(x, e).tanh(), monkeypatch)
    compilation.run()
    assert 0 < len(outcomes("restless")) <= schedule.MOST_ROUNDS
    compilation.assert_equals_pytorch()


def test_a_dump_holds_each_stage_and_the_log(folder, export_command, caplog):
    x, edges = ZOO["GCNConv"].inputs(9, 20)
    np.savez("graph.npz", x=x, edge_index=edges)
    (dump := folder / "stages").mkdir()
    (dump / "6-lowered-without-rewrites.txt").write_text("of an earlier export")
    (dump / "mine.txt").write_text("kept")
    model = ("torch_geometric.nn:GCNConv", "--arg", "in_channels=12", "--arg", "out_channels=4")
    export_command("export", *model, "--example", "graph.npz", "--dump", "stages")

    graphs = {path.stem: ir.load(path).graph for path in sorted(dump.glob("*.onnx"))}
    has_aggregates = {
        stage: any(n.op_type == "Aggregate" for n in g) for stage, g in graphs.items()
    }
    assert [stage for stage, has in has_aggregates.items() if has] == ["3-aggregates"]
    assert {path.stem for path in dump.glob("*.txt")} == {*graphs, "mine"}
    assert len(graphs) == 6
    log = (dump / "rules.log").read_text()
    assert all(name in log for name in ("factor_edge_weight", "aggregate_before_widening"))
    assert not [record for record in caplog.records if record.name == "gcn_export.rules"]
    assert not logging.getLogger("gcn_export.rules").handlers


def test_a_refused_export_keeps_the_stages_that_it_reached(tmp_path):
    def loses_the_edges(x, e, w):
        return x if torch.compiler.is_exporting() else summed(x, e)

    with pytest.raises(ExportError):
        gcn_export.export(Function(loses_the_edges), inputs(9, 20), tmp_path / "m", dump=tmp_path)
    assert {path.stem for path in tmp_path.iterdir()} == {"1-captured", "rules"}
    with pytest.raises(InputError, match="does not run on the example"):
        gcn_export.export(Function(None), inputs(9, 20), tmp_path / "m", dump=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["rules.log"]
    with pytest.raises(InputError, match=r"Cannot dump to .*rules\.log"):
        gcn_export.export(Function(summed), inputs(9, 20), "m", dump=tmp_path / "rules.log")
