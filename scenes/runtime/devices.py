"""Where a run steps: on the device that its scene asks for, or else on the CPU, with the reason."""

from drapelab.solver.engine import Engine
from drapelab.solver.gpu.coverage import DeviceError, beyond_gpu
from drapelab.solver.model.model import Model
from drapelab.solver.model.plan import Plan
from drapelab.solver.model.state import State


class DeviceChoice:
    """Chooses the device for a run, and makes its engines."""

    def __init__(self, threads: int | None) -> None:
        self.device = "cpu"
        self.reason = ""  # why it is on the CPU although the scene asks for the GPU
        self.failure = ""  # the driver's error, which keeps it on the CPU until the GPU is asked for anew
        self._threads = threads

    def choose(self, asked: str, model: Model, plan: Plan) -> None:
        if asked == "gpu":
            self.reason = self.failure or beyond_gpu(model, plan) or _why_unavailable()
        else:
            self.reason = self.failure = ""
        self.device = "cpu" if self.reason else asked

    def engine(self, model: Model, state: State, plan: Plan) -> Engine:
        if self.device == "cpu":
            return Engine(model, state, plan, threads=self._threads)
        from drapelab.solver.gpu.engine import GpuEngine  # Importing it loads OpenGL.

        return GpuEngine(model, state, plan)

    def move(self, old: Engine, model: Model, start: State, plan: Plan) -> Engine:
        """Go on from an engine on the other device, without its history.

        If it has failed, go on from `start`.
        """
        try:
            state = old.state
        except DeviceError as error:
            state = start.copy()
            state.frame, state.time = old.host_state.frame, old.host_state.time
            self.reason = self.failure = f"{error}, and lost the motion"
        state.history, state.intersecting = {}, None
        return self.engine(model, state, plan)


def _why_unavailable() -> str:
    """Why this machine has no GPU to step on, or an empty string if it has one."""
    from drapelab.solver.gpu.device import current_device  # Importing it loads OpenGL.

    try:
        current_device()
    except DeviceError as error:
        return str(error)
    return ""
