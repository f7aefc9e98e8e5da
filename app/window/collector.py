"""Keeps Python's garbage collector away from the objects that compiling leaves behind.

Numba keeps so many that a full collection stops all threads for over a tenth of a second, and it sets one off
every few seconds.
"""

import gc

from drapelab.solver.simd.kernel import compiled_count


class CompilerHeap:
    def __init__(self) -> None:
        self._compiled, self._is_frozen = compiled_count(), False

    def freeze(self) -> None:
        """After each newly compiled kernel, has the collector skip all that is alive now."""
        if self._compiled != (compiled := compiled_count()):
            if self._is_frozen:  # The first collection would be a long one.
                gc.collect()
            gc.freeze()
            self._compiled, self._is_frozen = compiled, True

    def thaw(self) -> None:
        if self._is_frozen:
            gc.unfreeze()
