"""Keep Python's cycle collector out of a compiler's way."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused(leaves_cycles: bool = True) -> Iterator[None]:
    """Nearly everything made here lives to the end, so the cycle collector would scan it in vain."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not leaves_cycles:  # These two move every object to the oldest generation, without a scan.
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()
