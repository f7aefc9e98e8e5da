"""Keeps what is costly to work out from a mesh, so that a tear or a change of settings need not repeat it."""

from collections.abc import Callable
from typing import TypeVar, cast

Value = TypeVar("Value")


class Memo:
    """Results that depend only on a mesh as it was before any tear. An empty memo must give the same run.

    All the copies of a batch, a body or a collider's rows share one: torn, renumbered or with other settings.
    """

    __slots__ = ("_results",)

    def __init__(self) -> None:
        self._results: dict[object, tuple[object, object]] = {}

    def has(self, name: object, tag: object = None) -> bool:
        kept = self._results.get(name)
        return kept is not None and (kept[0] is tag or kept[0] == tag)

    def keep(self, name: object, value: object, tag: object = None) -> None:
        """The `tag` is whatever else the value depends on. Only the latest value of each name is kept."""
        self._results[name] = tag, value

    def get(self, name: object, compute: Callable[[], Value], tag: object = None) -> Value:
        if not self.has(name, tag):
            self.keep(name, compute(), tag)
        return cast(Value, self._results[name][1])
