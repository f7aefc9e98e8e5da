"""Errors that users are meant to read."""

import difflib
import reprlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 90
_BRIEF.maxlevel = 2


class SceneError(ValueError):
    """Bad input. The message names the file, the key and the remedy."""


class MeshError(ValueError):
    """Its message is what is wrong with a mesh file, and is to follow the file's name."""


class EntryError(Exception):
    """Its message starts with a key of a body or a joint. `naming` makes a SceneError of it."""


@contextmanager
def naming(source: str, name: str) -> Iterator[None]:
    try:
        yield
    except EntryError as error:
        raise SceneError(f"{source}: {name}.{error}") from None


class DivergedError(ArithmeticError):
    """A frame blew up. The simulation is left at the frame before."""


def shown(value: object) -> str:
    """A value as a message quotes it: on one short line."""
    if isinstance(value, bool):
        return str(value).lower()
    try:
        return _BRIEF.repr(value)
    except ValueError:  # Python refuses to print an integer of thousands of digits
        return "an enormous number"


def closest(word: object, choices: Iterable[str]) -> str | None:
    if not isinstance(word, str):
        return None
    by_lower_case = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return by_lower_case[matches[0]] if matches else None


def unknown(what: str, word: object, choices: Iterable[str]) -> str:
    names = list(choices)
    guess = closest(word, names)
    remedy = f"did you mean {guess!r}?" if guess else f"the choices are {', '.join(names)}"
    return f"unknown {what} {shown(word)}; {remedy}"


def no_such_vertex(vertex: int, count: int) -> str:
    return f"there is no vertex {vertex}; the body has {count}, numbered from 0"
