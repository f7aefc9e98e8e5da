"""A recorded list of dispatches, each followed by the barrier that shows its writes to the next."""

from collections.abc import Callable, Mapping
from functools import partial

import moderngl

from drapelab.solver.gpu.coverage import LARGEST_BLOCK, MAX_BLOCKS, MAX_GROUPS
from drapelab.solver.gpu.device import Device
from drapelab.solver.gpu.sources import THREADS, Constants


class Passes:
    """The GPU's `Program`. `common` has buffers and uniforms, by name, for any shader that wants them."""

    def __init__(self, device: Device, common: Mapping[str, object]) -> None:
        self.device, self._common = device, common
        self._calls: list[Callable[[], object]] = []
        self._latest: dict[object, object] = {}  # Each binding and uniform, as the list leaves it.

    def add(
        self, name: str, constants: Constants | None = None, groups: int | None = None, **own: object
    ) -> None:
        """Append a dispatch. Without `groups`, there is a thread for each of the input `count` items."""
        shader = self.device.shader(name, constants or {})
        inputs: dict = {**self._common, **own}
        groups = groups or -(-inputs["count"] // THREADS)
        assert groups <= MAX_GROUPS and len(shader.extra) <= MAX_BLOCKS
        for binding, block in enumerate(shader.extra):
            assert inputs[block].size <= LARGEST_BLOCK
            self._set(binding, inputs[block], partial(inputs[block].bind_to_storage_buffer, binding))
        for key in shader:
            if isinstance(uniform := shader[key], moderngl.Uniform):
                self._set((shader, key), inputs[key], partial(setattr, uniform, "value", inputs[key]))
        barrier = partial(self.device.gl.memory_barrier, moderngl.SHADER_STORAGE_BARRIER_BIT)
        self._calls += partial(shader.run, groups), barrier

    def _set(self, place: object, value: object, call: Callable[[], object]) -> None:
        if self._latest.get(place) != value:
            self._latest[place] = value
            self._calls.append(call)

    def add_host_call(self, action: Callable[[], object]) -> None:
        """Append a call that reads or copies a buffer at this point."""
        barrier = partial(self.device.gl.memory_barrier, moderngl.BUFFER_UPDATE_BARRIER_BIT)
        self._calls += barrier, action

    def run(self) -> None:
        """Run the dispatches. Afterwards the host may read, write and copy the buffers."""
        for call in self._calls:
            call()
        self.device.gl.memory_barrier(moderngl.BUFFER_UPDATE_BARRIER_BIT)
