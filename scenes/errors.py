"""Errors that users are meant to read."""

import difflib
from collections.abc import Iterable


class SceneError(ValueError):
    """Bad input. The message names the file, the key and the remedy."""


class DivergedError(ArithmeticError):
    """A frame blew up. The simulation is left at the frame before."""


def unknown(what: str, word: object, choices: Iterable[str]) -> str:
    names = list(choices)
    close = difflib.get_close_matches(str(word).lower(), names, n=1)
    remedy = f"did you mean {close[0]!r}?" if close else f"the choices are {', '.join(names)}"
    return f"unknown {what} {word!r}; {remedy}"
