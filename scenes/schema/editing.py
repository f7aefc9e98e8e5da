"""Scenes with an entry more or fewer."""

from itertools import count
from typing import Any

from drapelab.scenes.errors import SceneError, unknown
from drapelab.scenes.schema.scene import Scene, data_of, raw_of, source_of, with_raw
from drapelab.scenes.schema.sections import LISTS
from drapelab.scenes.schema.validation import plain


def _lists(scene: Scene) -> dict[str, list[dict[str, Any]]]:
    """With every name written out, since default names go by position."""
    lists: dict[str, list[dict[str, Any]]] = {section: [] for section in LISTS}
    for name, (section, index) in data_of(scene).places.items():
        lists[section].append(raw_of(scene)[section][index] | {"name": name})
    return lists


def free_name(scene: Scene, stem: str) -> str:
    names = (stem + (str(number) if number > 1 else "") for number in count(1))
    return next(name for name in names if name not in data_of(scene).places)


def with_entry(scene: Scene, section: str, keys: dict[str, Any]) -> tuple[Scene, str]:
    """And the entry's name."""
    if section not in LISTS:
        raise SceneError(f"{source_of(scene)}: {unknown('section', section, LISTS)}")
    lists, entry = _lists(scene), plain(keys)
    if entry.get("name") is None:
        entry["name"] = free_name(scene, section)
    lists[section].append(entry)
    return with_raw(scene, raw_of(scene) | lists), entry["name"]


def _unfollowed(entry: dict[str, Any], name: str) -> dict[str, Any]:
    entry = {key: value for key, value in entry.items() if (key, value) != ("follow", name)}
    return entry | {"pins": [_unfollowed(pin, name) for pin in entry["pins"]]} if "pins" in entry else entry


def _lists_without(scene: Scene, name: str) -> dict[str, list[dict[str, Any]]]:
    if not isinstance(name, str) or name not in data_of(scene).places:
        raise SceneError(f"{source_of(scene)}: {unknown('name', name, data_of(scene).places)}")

    def stays(entry: dict[str, Any]) -> bool:
        ends = entry.get("body"), entry.get("to"), *(spot["body"] for spot in entry.get("between", ()))
        return name not in (entry["name"], *ends)

    return {
        section: [_unfollowed(entry, name) for entry in entries if stays(entry)]
        for section, entries in _lists(scene).items()
    }


def without_entry(scene: Scene, name: str) -> Scene:
    """Its joints and spans go with it, and what followed it stays where it is written."""
    return with_raw(scene, raw_of(scene) | _lists_without(scene, name))


def with_entry_as(scene: Scene, name: str, section: str, keys: dict[str, Any]) -> Scene:
    """As if it were removed, and another added under its name."""
    lists = _lists_without(scene, name)
    lists[section].append({"name": name} | keys)
    return with_raw(scene, raw_of(scene) | lists)
