"""Finds out which kernels a recording needs without compiling any, so that progress can be shown."""

from dataclasses import dataclass, field

from drapelab.solver.simd.calls import Call
from drapelab.solver.simd.kernel import Kernel, Variant, pack_call, width_of
from drapelab.solver.simd.program import Program, ProgramFactory
from drapelab.solver.simd.team import ThreadTeam


class _DryProgram(Program):
    """Notes the kernel of each call, and runs none."""

    def __init__(self, survey: "Survey") -> None:
        super().__init__(survey.width, threads=survey.threads)
        self._survey = survey

    def bind(self, kernel: Kernel, *arguments: object) -> Call:
        signature = pack_call(kernel, arguments, self.width, [], {})
        self._survey.variants[kernel, signature, width_of(kernel, self.width)] = None
        return 0, 0

    def part(self) -> Program:
        return self._survey()

    def run(self, repeats: int = 1, team: ThreadTeam | None = None) -> float:
        return 0.0


@dataclass
class Survey(ProgramFactory):
    """Its programs do nothing. So it can be wrong about a kernel that another one's result calls for."""

    variants: dict[Variant, None] = field(default_factory=dict)  # The keys are in the order of first use.

    def __call__(self) -> Program:
        return _DryProgram(self)
