import argparse
import pathlib
from collections import OrderedDict, defaultdict, deque

import numpy as np
import pytest
import torch
import torch_geometric.nn as pyg
from safetensors.torch import save_file, save_model

from gcn_export.cli.loading.checkpoint_files import read_checkpoint
from gcn_export.cli.loading.weights import load_weights
from gcn_runtime import InputError


def network():
    return torch.nn.ModuleDict(
        {"conv": pyg.GCNConv(4, 4), "cheb": pyg.ChebConv(4, 3, 2), "norm": pyg.BatchNorm(3)}
    )


def prefixed(prefix, state):
    return OrderedDict((prefix + key, value) for key, value in state.items())


def as_pyg_1(state):
    state = dict(state)
    state["conv.weight"] = state.pop("conv.lin.weight").T
    state["cheb.weight"] = torch.stack([state.pop(f"cheb.lins.{k}.weight").T for k in (0, 1)])
    return state


COMPANIONS = {
    "best": np.float64(0.8),
    "history": np.arange(3),
    "torch": torch.__version__,
    "recent": deque([0.5, 0.4], maxlen=5),
    "scores": {pathlib.Path("a"): 1, pathlib.Path("b"): 2},
    "counts": defaultdict(list, losses=[1.0]),
    "others": [{1, 2}, frozenset("a"), b"bytes", range(3), torch.device("cpu"), torch.float16],
    "args": argparse.Namespace(out=pathlib.Path("runs"), lr=0.1),
}
LAYOUTS = {
    "plain": lambda state: state,
    "nested": lambda state: {
        "epoch": 3,
        "model": {"weights": state},
        "optimizer": {"state": {0: {"step": torch.ones(1)}}},
    },
    "companions": lambda state: {"net": state, **COMPANIONS},
    "Lightning": lambda state: {
        "state_dict": prefixed("model.", state),
        "hyper_parameters": {"hidden": 4},
    },
    "wrapped": lambda state: prefixed("module._orig_mod.", state),
    "PyG 1.x": as_pyg_1,
}


@pytest.mark.parametrize("layout", [*LAYOUTS, "safetensors", "legacy, from a GPU"])
def test_layouts(layout, tmp_path, monkeypatch):
    state, path = network().state_dict(), tmp_path / "best"
    if layout == "safetensors":
        save_file(state, path)
    elif layout in LAYOUTS:
        torch.save(LAYOUTS[layout](state), path)
    else:
        monkeypatch.setattr(torch.serialization, "location_tag", lambda _: "cuda:0")
        torch.save({"net": state, **COMPANIONS}, path, _use_new_zipfile_serialization=False)
    model = network()
    load_weights(model, path)
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_later_pickle_protocols(protocol, zipped, tmp_path):
    state, model, path = network().state_dict(), network(), tmp_path / "w.pt"
    options = {"pickle_protocol": protocol, "_use_new_zipfile_serialization": zipped}
    torch.save({"net": state, **COMPANIONS}, path, **options)
    load_weights(model, path)
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)


class Scaled(torch.nn.Linear):
    scale = None

    def get_extra_state(self):
        return {"scale": self.scale}

    def set_extra_state(self, state):
        self.scale = state["scale"]


def test_extra_state_is_loaded_whole_or_refused(tmp_path):
    saved, model, path = Scaled(2, 2), Scaled(2, 2), tmp_path / "w.pt"
    saved.scale = (0.5, "row")
    torch.save({"model": prefixed("module.", saved.state_dict())}, path)
    load_weights(model, path)
    assert model.scale == saved.scale
    saved.scale = np.ones(2)
    torch.save(saved.state_dict(), path)
    with pytest.raises(InputError, match=r"_extra_state in .* cannot be loaded"):
        load_weights(model, path)


def test_tied_weights_in_safetensors(tmp_path):
    def tied():
        layer = torch.nn.Linear(2, 2)
        return torch.nn.Sequential(layer, torch.nn.Linear(2, 2), layer)

    saved, model = tied(), tied()
    save_model(saved, tmp_path / "w.safetensors")
    load_weights(model, tmp_path / "w.safetensors")
    torch.testing.assert_close(model.state_dict(), saved.state_dict(), rtol=0, atol=0)


def test_a_mismatch_lists_keys_and_shapes(tmp_path):
    state = network().state_dict()
    del state["cheb.bias"]
    torch.save({**state, "conv.bias": torch.ones(9), "extra": torch.ones(2)}, tmp_path / "w.pt")
    with pytest.raises(
        InputError,
        match=r"(?s)conv.bias is \[9\] in the file, \[4\]"
        r".*missing +cheb.bias \[3\].*unexpected +extra \[2\]",
    ):
        load_weights(network(), tmp_path / "w.pt")


def test_two_sets_of_weights_are_a_question(tmp_path):
    model, ema = network(), network().state_dict()
    torch.save({"model": network().state_dict(), "ema": ema}, tmp_path / "w.pt")
    with pytest.raises(InputError, match="--weights-key"):
        load_weights(model, tmp_path / "w.pt")
    load_weights(model, tmp_path / "w.pt", "ema")
    torch.testing.assert_close(model.state_dict(), ema)


@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize("runner", ["eval", "numpy", "torch"])
def test_no_code_runs(runner, protocol, tmp_path):
    mark = tmp_path / "sprung.npy"

    class Trap:
        def __reduce__(self):
            return {
                "eval": (eval, (f"open({str(mark)!r}, 'w')",)),
                "numpy": (np.save, (str(mark), 1)),
                "torch": (torch.save, (1, str(mark))),
            }[runner]

    torch.save({"trap": Trap()}, tmp_path / "w.pt", pickle_protocol=protocol)
    with pytest.raises(InputError):
        load_weights(network(), tmp_path / "w.pt")
    assert not mark.exists()


def test_a_whole_module_or_a_damaged_file_gets_a_message(tmp_path):
    torch.save(torch.nn.Linear(2, 2), tmp_path / "w.pt")
    with pytest.raises(InputError, match=r"model.state_dict\(\)"):
        read_checkpoint(tmp_path / "w.pt")
    (tmp_path / "w.pt").write_bytes((tmp_path / "w.pt").read_bytes()[:200])
    with pytest.raises(InputError, match="cannot be read as a checkpoint"):
        read_checkpoint(tmp_path / "w.pt")


def test_public_checkpoints_of_awkward_kinds(data):
    convs = {f"conv{n}": pyg.GCNConv(width, 20) for n, width in enumerate((14, 20, 20), start=1)}
    model, path = (
        torch.nn.ModuleDict({**convs, "lin": torch.nn.Linear(40, 2)}),
        data / "checkpoints/pyg_old_mutagenicity",
    )
    load_weights(model, path)
    assert torch.equal(
        model.conv2.lin.weight.T,
        torch.load(path, weights_only=True)["model_state_dict"]["conv2.weight"],
    )
    assert any(
        isinstance(part, dict)
        for part in read_checkpoint(data / "checkpoints/dig_mutag_gcn_best.pth").values()
    )
    with pytest.raises(InputError, match="whole saved module"):
        read_checkpoint(data / "checkpoints/pyg_GCN_model_Cora.pth")
