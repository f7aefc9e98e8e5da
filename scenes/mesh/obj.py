"""Rewrites an OBJ file in the one spelling that trimesh reads rightly."""

import codecs
import re
from typing import NamedTuple

import numpy as np

from drapelab.scenes.errors import MeshError
from drapelab.scenes.mesh import polygons


class Tidied(NamedTuple):
    content: bytes
    points: np.ndarray
    polygons: int  # faces that had over three corners


def _absolute(corner: str, counts: dict[str, int]) -> str:
    """A negative number counts back from its own line. trimesh counts from the end of the file."""
    numbers = zip(corner.split("/"), counts.values(), strict=False)
    return "/".join(
        str(count + 1 + int(number)) if number.startswith("-") else number for number, count in numbers
    )


def _check(words: list[str], number: int) -> None:
    if len(words) < 4:
        raise MeshError(f"is cut short or damaged: line {number} has {len(words) - 1} values, not three")
    if words[0] == "f" and any(word.partition("/")[0] == "0" for word in words):
        raise MeshError(f"uses vertex 0 on line {number}; OBJ's vertices are numbered from 1")
    if words[0] == "v" and "," in words[1] + words[2] + words[3]:
        raise MeshError(f"has commas in the numbers on line {number}; write them with decimal points")


def tidy_obj(content: bytes) -> Tidied:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise MeshError("is UTF-16 text; save it as UTF-8")
    counts, lines, points, wide = dict.fromkeys(("v", "vt", "vn"), 0), list[str](), [], {}
    for number, line in enumerate(re.sub(r"\\\r?\n", " ", content.decode(errors="replace")).splitlines(), 1):
        if not (words := line.partition("#")[0].split()):
            continue
        if words[0] in ("v", "f"):
            _check(words, number)
        if words[0] in counts:
            counts[words[0]] += 1
        if words[0] == "v":
            points.append((words := words[:4])[1:])
        elif words[0] == "f":
            words[1:] = [_absolute(word, counts) for word in words[1:]] if "-" in line else words[1:]
            if len(words) > 4:
                wide[len(lines)] = words[1:]
        lines.append(" ".join(words))
    own = np.array(points, float).reshape(-1, 3)
    corners = [[int(word.partition("/")[0]) - 1 for word in words] for words in wide.values()]
    for (at, words), triangles in zip(wide.items(), polygons.split(own, corners), strict=True):
        lines[at] = "\n".join(f"f {words[a]} {words[b]} {words[c]}" for a, b, c in triangles.tolist())
    return Tidied("\n".join([*lines, ""]).encode(), own, len(wide))
