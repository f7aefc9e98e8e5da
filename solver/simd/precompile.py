"""On the first launch, a second process compiles kernels into the cache, so that a second core helps.

It takes the list from the end, while the program that needs the kernels takes it from the start and loads any
that are there by then. Neither waits for the other, so if the second process fails, only time is lost.
"""

import atexit
import os
import pickle
import pkgutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from contextlib import suppress

from drapelab.solver.simd.cache import cache_folder
from drapelab.solver.simd.kernel import Variant, compile_kernel, is_ours
from drapelab.solver.simd.team import usable_cores


def claim_first_launch() -> bool:
    """True at most once for each cache, and only with a core to spare."""
    try:
        (cache_folder() / "used").touch(exist_ok=False)
    except OSError:
        return False
    return usable_cores() > 1 and not getattr(sys, "frozen", False)


def compile_in_background(variants: Iterable[Variant]) -> None:
    """Start the second process on kernels in the order that they will be needed. It ends with this one."""
    ours = (variant for variant in variants if is_ours(*variant[:2]))
    named = [(f"{kernel.__module__}:{kernel.__qualname__}", *rest) for kernel, *rest in ours]
    places = {"PYTHONPATH": os.pathsep.join(sys.path), "NUMBA_CACHE_DIR": str(cache_folder().parent)}
    with suppress(OSError), tempfile.TemporaryFile() as file:
        pickle.dump(named, file)
        file.seek(0)
        command = [sys.executable, "-c", f"from {__name__} import serve; serve()"]
        process = subprocess.Popen(
            command, stdin=file, env=os.environ | places, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        atexit.register(_stop, process)


def _stop(process: subprocess.Popen) -> None:
    process.kill()
    process.wait()


def serve() -> None:
    """The second process's work."""
    for name, signature, width in reversed(pickle.load(sys.stdin.buffer)):
        compile_kernel(pkgutil.resolve_name(name), signature, width)
