"""A compute shader's text, put together from the files in shaders/compute and shaders/elements."""

import re
from collections.abc import Mapping
from functools import cache
from importlib.resources import files

from drapelab.solver.gpu.coverage import SHAPE_NAMES
from drapelab.solver.methods import xpbd
from drapelab.solver.methods.vbd import kernels as vbd_kernels
from drapelab.solver.terms import air
from drapelab.solver.terms.contact import field_kernels, fields

THREADS = 64  # in a work group; a power of two
Constants = Mapping[str, int | float | str]

# The shaders take their physical constants from the solver's own modules.
_TAKEN = {
    air: "PLATE_DRAG PLATE_LIFT SKIN_DRAG ROPE_DRAG",
    fields: "ESCAPE_SPEED",
    field_kernels: "SWEEP_STRIDE SWEEP_MARCH GRAZING IN_CONTACT",
    vbd_kernels: "UNSOLVED BRAKE REIN GENTLE BALLASTED BALLAST",
    xpbd: "VIOLENT",
}
_COMMON = {
    "THREADS": THREADS,
    **{name.upper(): number for number, name in enumerate(SHAPE_NAMES)},
    **{name: getattr(module, name) for module, names in _TAKEN.items() for name in names.split()},
}


@cache
def source_of(name: str, constants: tuple[tuple[str, int | float | str], ...]) -> tuple[str, list[str]]:
    """And the names of its storage blocks. A constant that is text names a file to include."""
    folders = (files("drapelab.shaders") / folder for folder in ("compute", "elements"))
    unread = {file.name: file for folder in folders for file in folder.iterdir()}
    defined = _COMMON | dict(constants)

    def expand(name: str) -> str:
        """Each file comes once, and without its comments, whose symbols some drivers refuse."""
        file = unread.pop(str(defined.get(name, name)), None)
        text = re.sub(r"//.*", "", file.read_text("utf-8")) if file else ""
        return re.sub(r'#include "?([\w.]+)"?', lambda found: expand(found[1]), text)

    body = expand(f"{name}.comp")
    used = {key: value for key, value in defined.items() if key in body}
    source = "#version 430 core\n" + "".join(f"#define {key} {value}\n" for key, value in used.items()) + body
    return source, re.findall(r"^(?:INPUT|STORE)\(\w+, (\w+)\)", body, re.MULTILINE)
