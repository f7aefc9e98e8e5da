"""A leaner pipeline of numba's, for the functions that wrap kernels. It shortens their time to compile."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from llvmlite import binding
from numba.core import codegen, compiler


class _OnePassLibrary(codegen.JITCodeLibrary):
    """Numba runs the optimiser three times, to prune reference counts. A kernel has none, so once will do."""

    level: int

    def _optimize_functions(self, module: binding.ModuleRef) -> None:
        module.data_layout = self.codegen._data_layout

    def _optimize_final_module(self) -> None:
        # Traced code is already in lanes, and the vectorisers only spoil it.
        options = {"opt": self.level, "loop_vectorize": False, "slp_vectorize": False}
        manager, builder = self.codegen._module_pass_manager(**options)
        manager.run(self._final_module, builder)


class KernelPipeline(compiler.Compiler):
    level = 3  # of LLVM's optimiser

    def compile_extra(self, function: object) -> compiler.CompileResult:
        library = self.state.library = _OnePassLibrary(self.state.targetctx.codegen(), "kernel")
        library.level = self.level
        library.enable_object_caching()
        return super().compile_extra(function)


class ProceduralPipeline(KernelPipeline):
    """Procedural kernels are long, and the higher levels make them no faster."""

    level = 1


@contextmanager
def collector_paused() -> Iterator[None]:
    """Tracing makes a great many objects that all live on, so collecting garbage meanwhile is wasted."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
