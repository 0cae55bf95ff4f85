"""Marks for the tests that run PyTorch on a GPU. They need no CUDA provider."""

import pytest
import torch

ON_GPU = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="torch has no GPU"),
]
DEVICES = ["cpu", pytest.param("cuda", marks=ON_GPU)]
