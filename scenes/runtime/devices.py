"""Where a run steps: on the device that its scene asks for, or else on the CPU, with the reason."""

from drapelab.solver.engine import Engine, Plan
from drapelab.solver.gpu.coverage import DeviceError, beyond_gpu
from drapelab.solver.model.model import Model
from drapelab.solver.model.state import State


class Placement:
    def __init__(self, threads: int | None) -> None:
        self.device, self.obstacle = "cpu", ""  # why it is not on the GPU, if it asks to be
        self.failure = ""  # of the driver; it stands until the GPU is asked for anew
        self._threads = threads

    def choose(self, asked: str, model: Model, plan: Plan) -> None:
        self.failure *= asked == "gpu"
        self.obstacle = (self.failure or beyond_gpu(model, plan) or _absence()) if asked == "gpu" else ""
        self.device = "cpu" if self.obstacle else asked

    def engine(self, model: Model, state: State, plan: Plan) -> Engine:
        if self.device == "cpu":
            return Engine(model, state, plan, threads=self._threads)
        from drapelab.solver.gpu.engine import GpuEngine  # loads OpenGL

        return GpuEngine(model, state, plan)

    def move(self, old: Engine, start: State, plan: Plan) -> Engine:
        """As with another method, the motion goes on without its history."""
        try:
            state = old.state
        except DeviceError as error:
            state = start.copy()
            state.frame, state.time = old.host_state.frame, old.host_state.time
            self.obstacle = self.failure = f"{error}, and lost the motion"
        state.history, state.origin, state.intersecting = {}, None, None
        return self.engine(old.model, state, plan)


def _absence() -> str:
    from drapelab.solver.gpu.device import current_device  # loads OpenGL

    try:
        current_device()
    except DeviceError as error:
        return str(error)
    return ""
