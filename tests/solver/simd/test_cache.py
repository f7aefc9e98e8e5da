"""A kernel cache that is damaged or cannot be written costs only compile time."""

import os
import subprocess
import sys

import pytest

# It runs one plain numba function and one SIMD kernel, and prints their results.
PROGRAM = """
import numpy as np
from drapelab.solver.methods.colouring import colour_elements
from drapelab.solver.simd.memory import allocate, copy_rows
from drapelab.solver.simd.program import ProgramFactory
labels, x, y = colour_elements(np.array([[0, 1], [1, 2], [1, 3]])), allocate((4, 4)), allocate((4, 4))
x[:] = 7
program = ProgramFactory(4, 1)()
program.add(copy_rows, x, y)
program.run(1)
print(labels, y.mean())
"""
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (9, 9))"


def run(folder, preamble=""):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder), "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run([sys.executable, "-c", preamble + PROGRAM], env=environment, capture_output=True)
    assert done.stderr == b""
    return done.stdout.decode().strip()


def test_damaged_files_are_compiled_again_and_replaced(tmp_path):
    assert run(tmp_path) == "[0 1 2] 7.0"
    for pattern, keep in ("*first_fit*.nbi", 0), ("*copy_rows*.nbc", 100), ("*_lead*.nbc", 0):
        (file,) = tmp_path.rglob(pattern)
        file.write_bytes(file.read_bytes()[:keep])
    assert run(tmp_path) == "[0 1 2] 7.0"
    assert all(file.stat().st_size > 100 for file in tmp_path.rglob("*.nb?"))


@pytest.mark.skipif(sys.platform == "win32", reason="it limits the size of files by a POSIX call")
def test_a_full_disk_is_no_error(tmp_path):
    assert run(tmp_path, FULL_DISK) == "[0 1 2] 7.0"
    assert not list(tmp_path.rglob("*.nb?"))
