"""A compute shader's text, put together from the files in shaders/compute and shaders/elements."""

import re
from collections.abc import Mapping
from functools import cache
from importlib.resources import files

from drapelab.solver.gpu.coverage import SHAPE_NAMES
from drapelab.solver.methods import xpbd
from drapelab.solver.methods.vbd import blocks, guess
from drapelab.solver.terms import air, contact_law
from drapelab.solver.terms.contact import fields

THREADS = 64  # The size of a work group, which must be a power of two.
Constants = Mapping[str, int | float | str]

# The shaders take their physical constants from the solver's own modules.
_TAKEN = {
    air: "PLATE_DRAG PLATE_LIFT SKIN_DRAG ROPE_DRAG",
    contact_law: "DEPENETRATION_SPEED",
    fields: "SWEEP_STRIDE SWEEP_MARCH GRAZING IN_CONTACT",
    guess: "DAMPING_ONSET RISE_DAMPING CORRECTION_DAMPING SMALL_CORRECTION",
    blocks: "LEVENBERG_ONSET LEVENBERG_SHARE",
    xpbd: "LARGE_STRAIN",
}
_COMMON = {
    "THREADS": THREADS,
    **{name.upper(): number for number, name in enumerate(SHAPE_NAMES)},
    **{name: getattr(module, name) for module, names in _TAKEN.items() for name in names.split()},
}


@cache
def source_of(name: str, constants: tuple[tuple[str, int | float | str], ...]) -> tuple[str, list[str]]:
    """A shader's text and the names of its storage blocks.

    A constant that is text names a file to include.
    """
    folders = (files("drapelab.shaders") / folder for folder in ("compute", "elements"))
    unread = {file.name: file for folder in folders for file in folder.iterdir()}
    defined = _COMMON | dict(constants)

    def expand(name: str) -> str:
        """Include each file once, without its comments, whose symbols some drivers refuse."""
        file = unread.pop(str(defined.get(name, name)), None)
        text = re.sub(r"//.*", "", file.read_text("utf-8")) if file else ""
        return re.sub(r'#include "?([\w.]+)"?', lambda found: expand(found[1]), text)

    if not (body := expand(f"{name}.comp")):
        raise FileNotFoundError(f"There is no shader {name}.comp.")
    used = {key: value for key, value in defined.items() if key in body}
    source = "#version 430 core\n" + "".join(f"#define {key} {value}\n" for key, value in used.items()) + body
    return source, re.findall(r"^(?:INPUT|STORE)\(\w+, (\w+)\)", body, re.MULTILINE)
