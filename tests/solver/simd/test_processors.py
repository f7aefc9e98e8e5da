"""On other processors the kernels give the same answers, and with AVX2 they are still vectorised.

Each processor compiles its kernels afresh, so it runs one kind of body under each method.
"""

import json
import os
import subprocess
import sys

import pytest
from llvmlite import binding
from numpy.testing import assert_allclose

from drapelab import Scene, Simulation

SCRIPT = """
import json, re, sys
import drapelab
from drapelab.solver.simd import kernel, program

cases, inspect = json.loads(sys.argv[1])
made, compile_kernel = [], program.compile_kernel
program.compile_kernel = lambda *given: made.append(compile_kernel(*given)) or made[-1]
if inspect:
    kernel.is_ours = lambda *_: False  # a kernel from the cache has no assembly
ends = []
for method, scene in cases.items():
    sim = drapelab.Simulation(drapelab.Scene(**scene), method)
    sim.step(5)
    ends.append(sim.body(sim.bodies[0]).positions.tolist())
text = "".join(each._library.get_asm_str() for each in set(made)) if inspect else ""
counts = [len(re.findall(pattern, text)) for pattern in (r"vfn?m\\w+pd.*ymm", r"v(fn?m\\w+|mul)sd", "zmm")]
print(json.dumps([kernel.native_width(), ends, counts]))
"""
SHEET = {"cloth": [{"resolution": 5, "pins": [{"vertices": [0, 4]}]}]}
BLOCK = {"soft": [{"resolution": 2, "pins": [{"top": 0}]}]}
HAS_AVX2 = "+avx2" in binding.get_host_cpu_features().flatten()


def compare_with_native(cases, inspect=False, **environment):
    """Returns the other processor's SIMD width, and its counts of AVX2, scalar and AVX-512 instructions."""
    command = [sys.executable, "-c", SCRIPT, json.dumps([cases, inspect])]
    width, ends, counts = json.loads(subprocess.check_output(command, env=os.environ | environment))
    for (method, scene), end in zip(cases.items(), ends, strict=True):
        sim = Simulation(Scene(**scene), method)
        sim.step(5)
        assert_allclose(end, sim.body(sim.bodies[0]).positions, rtol=0, atol=1e-9)
    return width, counts


@pytest.mark.skipif(not HAS_AVX2, reason="this processor has no AVX2")
def test_with_avx2_alone_the_kernels_are_right_and_in_vectors():
    width, (vector, scalar, wider) = compare_with_native(
        {"xpbd": BLOCK, "vbd": SHEET}, True, NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="+avx2,+fma"
    )
    assert (width, wider) == (4, 0)
    assert vector > 200 > 10 * scalar


def test_a_generic_processor_and_the_workqueue_layer_give_the_same():
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_THREADING_LAYER": "workqueue"}
    compare_with_native({"xpbd": SHEET, "vbd": BLOCK}, **generic)
