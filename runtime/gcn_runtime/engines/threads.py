"""Sharing blocks of work among threads."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from concurrent.futures import Executor


def even_blocks(count: int, most: int) -> list[slice]:
    blocks = max(math.ceil(count / max(most, 1)), 1)
    return [slice(*ends) for ends in pairwise(count * n // blocks for n in range(blocks + 1))]


def share(task: Callable[[slice], None], blocks: Sequence[slice], threads: int) -> None:
    """Run `task` on each block. This thread works too, so a busy pool holds nobody up."""

    def drain(pending: Iterator[slice]) -> None:
        for block in pending:
            task(block)

    pending, helpers = iter(blocks), []
    with suppress(RuntimeError):  # Python starts no threads while it exits.
        for _ in range(min(threads, len(blocks)) - 1):
            helpers.append(_pool().submit(drain, pending))
    try:
        drain(pending)
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()


@cache
def _pool() -> Executor:
    from concurrent.futures import ThreadPoolExecutor  # It is slow to import.

    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="gcn_runtime")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # A child has none of its threads.
