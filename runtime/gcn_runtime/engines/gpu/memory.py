"""Memory from a session's pools. Asking the driver for it would take longer than a small call."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gcn_runtime.contract import Array
from gcn_runtime.engines.onnx_runtime import Engine
from gcn_runtime.engines.providers import onnxruntime
from gcn_runtime.engines.threads import even_blocks, share

ON_DEVICE, PINNED = 0, 5  # ONNX Runtime's `OrtDeviceMemoryType`.
UINT8 = 2  # Its number in ONNX.
BLOCK_BYTES = 2**20
MOST_THREADS = 8


def device_copy(engine: Engine, value: Any) -> Any:
    copy = _allocated(engine, value.shape(), value.element_type(), ON_DEVICE)
    copy.update_inplace(value)
    return copy


def pinned_copy(engine: Engine, array: Array, threads: int) -> tuple[Array, Array]:
    """A copy that the GPU reads by itself, and its least and largest value.

    From other memory, the driver makes such a copy first, on one thread. Here several do, and
    each looks at a block while it is in the cache, which saves the checks a pass of their own.
    """
    copy = _allocated(engine, [array.nbytes], UINT8, PINNED).numpy().view(array.dtype)
    source, extremes = array.reshape(-1), list[Any]()

    def copy_block(block: slice) -> None:
        copy[block] = values = source[block]
        extremes.extend((values.min(), values.max()))

    blocks = even_blocks(array.size, BLOCK_BYTES // array.itemsize)
    share(copy_block, blocks, min(threads, MOST_THREADS))
    return copy.reshape(array.shape), np.array([np.min(extremes), np.max(extremes)])


def _allocated(engine: Engine, shape: Sequence[int], onnx_type: int, memory: int) -> Any:
    """The public form of this call takes no `memory`, and ties the value to one session."""
    runtime = onnxruntime()
    gpu = runtime.OrtDevice.make(*engine.place)._get_c_device()
    place = type(gpu)(gpu.device_type(), memory, gpu.vendor_id(), gpu.device_id())
    create = engine.session._sess.create_ortvalue_from_shape_and_onnx_type
    return runtime.OrtValue(create(shape, onnx_type, place))
