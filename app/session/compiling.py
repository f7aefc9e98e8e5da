"""How far the compiler has got with the kernels that the panes are waiting for."""

from collections.abc import Iterable

from drapelab.solver.engine import Engine
from drapelab.solver.simd.kernel import Variant, compile_cost, compiled_count, is_ready


class CompileProgress:
    """Follows one wait for kernels."""

    def __init__(self) -> None:
        self._compiled_before = compiled_count()
        self._awaited: list[Variant] | None = None

    def share(self, engines: Iterable[Engine]) -> float:
        """The share done, from 0 to 1, which never falls.

        Listing the kernels takes as long as a recording, so it waits until the disk cache has lacked one.
        """
        if self._awaited is None:
            if compiled_count() == self._compiled_before:
                return 0.0
            needed = (engine.kernels_needed() for engine in engines if engine.device == "cpu")
            self._awaited = [variant for variant in set().union(*needed) if not is_ready(variant)]
        total = sum(compile_cost(kernel) for kernel, _, _ in self._awaited)
        done = sum(compile_cost(variant[0]) for variant in self._awaited if is_ready(variant))
        # The kernel that was compiled before the listing counts too.
        return (1 + done) / (1 + total)
