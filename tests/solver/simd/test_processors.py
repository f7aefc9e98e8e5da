"""The kernels on other processors than this one's: the same answers, and with AVX2 still in vectors."""

import json
import os
import subprocess
import sys

import pytest
from llvmlite import binding
from numpy.testing import assert_allclose

SCRIPT = """
import json, re
import drapelab
from drapelab.solver.lanes import kernel, program

made, compile_kernel = [], program.compile_kernel
program.compile_kernel = lambda *given: made.append(compile_kernel(*given)) or made[-1]
if {inspect}:
    kernel._is_ours = lambda *_: False  # a kernel from the cache has no assembly
sheet = dict(resolution=5, pins=[dict(vertices=[0, 4])])
block = dict(resolution=2, position=[3, 0, 0], pins=[dict(top=0)], layers=[1], mask=[1])
ends = []
for method in ("xpbd", "vbd"):
    sim = drapelab.Simulation(drapelab.Scene(cloth=[sheet], soft=[block]), method)
    sim.step(5)
    ends += [sim.body(name).positions.ravel().tolist() for name in sim.bodies]
text = "".join(each._library.get_asm_str() for each in set(made)) if {inspect} else ""
counts = [len(re.findall(pattern, text)) for pattern in (r"vfn?m\\w+pd.*ymm", r"v(fn?m\\w+|mul)sd", "zmm")]
print(json.dumps([kernel.native_width(), sum(ends, []), counts]))
"""
HAS_AVX2 = "+avx2" in binding.get_host_cpu_features().flatten()


def run(inspect=False, **environment):
    command = [sys.executable, "-c", SCRIPT.format(inspect=inspect)]
    return json.loads(subprocess.check_output(command, env=os.environ | environment))


@pytest.fixture(scope="module")
def native():
    return run()[1]


@pytest.mark.skipif(not HAS_AVX2, reason="this processor has no AVX2")
def test_with_avx2_alone_the_kernels_are_right_and_in_vectors(native):
    width, ends, (vector, scalar, wider) = run(
        True, NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="+avx2,+fma"
    )
    assert_allclose(ends, native, atol=1e-9)
    assert (width, wider) == (4, 0)
    assert vector > 300 > 10 * scalar


def test_a_generic_processor_and_the_workqueue_layer_give_the_same(native):
    ends = run(NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="", NUMBA_THREADING_LAYER="workqueue")[1]
    assert_allclose(ends, native, atol=1e-9)
