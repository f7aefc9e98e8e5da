"""Where compiled code is kept between runs."""

import hashlib
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

import numba
import platformdirs
from numba.core.compiler_lock import global_compiler_lock

KEPT_VERSIONS = 4

Function = TypeVar("Function", bound=Callable[..., object])


@cache
def cache_folder() -> Path:
    """The cache folder, named by a hash of all solver sources: numba only watches a function's own file."""
    digest = hashlib.sha256(f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        if source.parent.name != "gpu":  # That package has no kernels.
            digest.update(source.read_bytes())
    root = Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir("drapelab", appauthor=False))
    folder = root / f"drapelab-kernels-{digest.hexdigest()[:16]}"
    with suppress(OSError):  # An unwritable cache only costs compile time.
        folder.mkdir(parents=True, exist_ok=True)
        folder.touch()
        newest_first = sorted(root.glob("drapelab-kernels-*"), key=lambda path: -path.stat().st_mtime)
        for stale in newest_first[KEPT_VERSIONS:]:
            shutil.rmtree(stale)
    return folder


@contextmanager
def own_cache() -> Iterator[bool]:
    """Point numba at our folder, leaving the caches of the user's code alone. Yields whether it exists."""
    with global_compiler_lock:
        folder, theirs = cache_folder(), numba.config.CACHE_DIR
        numba.config.CACHE_DIR = str(folder)
        try:
            yield folder.is_dir()
        finally:
            numba.config.CACHE_DIR = theirs


def compiled(function: Function) -> Function:
    """Mark a numba function that Python calls directly. It releases the GIL and shares the kernels' cache."""
    with own_cache() as usable:
        return numba.njit(cache=usable, nogil=True, error_model="numpy")(function)
