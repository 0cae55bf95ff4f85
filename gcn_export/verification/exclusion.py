"""Having the process to oneself. Tracing and comparing change its settings while they run."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_LOCK = threading.RLock()
# A trace keeps millions of objects alive, which the collector would go through again and again.
_RARE_COLLECTIONS = (50_000, 20, 20)


@contextmanager
def exclusively() -> Iterator[None]:
    with _LOCK:
        thresholds = gc.get_threshold()
        gc.set_threshold(*_RARE_COLLECTIONS)
        try:
            yield
        finally:
            gc.set_threshold(*thresholds)
