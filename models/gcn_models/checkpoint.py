"""A trained network with what it takes to rebuild and deploy it, stored as safetensors."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import nn

from gcn_models.networks import GCN, GraphClassifier, LinkPredictor

METADATA_KEY = "gcn_models.config"
FORMAT = 2


@dataclass(frozen=True)
class Config:
    task: Literal["node", "link", "graph"]
    features: int
    hidden: int
    outputs: int
    layers: int
    dropout: float
    normalize_features: Literal["row"] | None = None
    """The scaling that the features had in training. The network itself does not apply it."""
    classes: tuple[str, ...] = ()
    feature_names: tuple[str, ...] = ()
    weighted: bool = False
    undirected: bool = True
    standardize: bool = False
    root_weight: bool = False
    format: int = FORMAT

    def build(self) -> nn.Module:
        width = self.hidden if self.task == "graph" else self.outputs
        encoder = GCN(
            *(self.features, self.hidden, width, self.layers),
            dropout=self.dropout,
            root_weight=self.root_weight,
            standardize=self.standardize,
        )
        if self.task == "graph":
            return GraphClassifier(encoder, width, self.outputs)
        return LinkPredictor(encoder) if self.task == "link" else encoder


@dataclass(frozen=True)
class Trained:
    """A trained `model`, and the `config` that says how it was built and what it was fed."""

    model: nn.Module
    config: Config

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the weights and the configuration to `path`, as one safetensors file."""
        weights = {name: tensor.cpu() for name, tensor in self.model.state_dict().items()}
        # `save_file` would make the file private, whatever the umask.
        Path(path).write_bytes(save(weights, {METADATA_KEY: json.dumps(asdict(self.config))}))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Trained:
        """Read what `save` wrote to `path`. The model is on the CPU, in eval mode."""
        with safe_open(os.fspath(path), "pt") as file:
            text = (file.metadata() or {}).get(METADATA_KEY)
        if text is None:
            raise ValueError("It holds weights, but not the configuration that training saves.")
        stored = json.loads(text)
        if stored["format"] > FORMAT:
            raise ValueError(f"It has format {stored['format']}, from a later release. Upgrade.")
        stored.update({key: tuple(value) for key, value in stored.items() if type(value) is list})
        config = Config(**stored)
        model = config.build()
        model.load_state_dict(load_file(path))
        return cls(model.eval(), config)
