"""`drapelab doctor`: reports the versions and the hardware that Drapelab finds."""

import os
import platform
from importlib.metadata import version

from drapelab.app.errors import MissingPrerequisiteError
from drapelab.app.render.context import offscreen_context
from drapelab.app.window.settings import settings_file
from drapelab.solver.engine import ROWS_A_THREAD
from drapelab.solver.gpu.coverage import DeviceError
from drapelab.solver.gpu.device import current_device, is_software
from drapelab.solver.simd.cache import cache_folder
from drapelab.solver.simd.kernel import native_width
from drapelab.solver.simd.team import usable_cores

_PACKAGES = ("drapelab", "numpy", "numba", "llvmlite", "pydantic", "pyglet", "moderngl", "imgui-bundle")


def _opengl() -> str:
    try:
        gl = offscreen_context()
    except MissingPrerequisiteError as error:
        return str(error)
    found = f"{gl.info['GL_VERSION']} on {gl.info['GL_RENDERER']}"
    found += "; a software renderer, so the window starts with lighter settings" if is_software(gl) else ""
    gl.release()
    return found


def _gpu() -> str:
    try:
        return f"compute shaders on {current_device().name}"
    except DeviceError as error:
        return str(error)


def report() -> str:
    folder = cache_folder()
    remark = " (not writable, so every start compiles; set NUMBA_CACHE_DIR)"
    rows = {
        **{package: version(package) for package in _PACKAGES},
        "Python": f"{platform.python_version()} on {platform.platform()}",
        "OpenGL": _opengl(),
        "GPU path": _gpu(),
        "vector width": f"{native_width()} lanes of float64",
        "threads": f"{usable_cores()} cores; a simulation uses one for each {ROWS_A_THREAD:,} vertices",
        "cache folder": f"{folder}{'' if os.access(folder, os.W_OK) else remark}",
        "settings": str(settings_file()),
    }
    return "\n".join(f"{name:<14}{value}" for name, value in rows.items())
