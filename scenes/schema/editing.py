"""Adds, removes and replaces a scene's entries. Each function returns a new scene."""

from itertools import count

from drapelab.scenes.errors import SceneError, unknown
from drapelab.scenes.schema.scene import Scene, data_of, raw_of, source_of, with_raw
from drapelab.scenes.schema.sections import ENTRY_SECTIONS, TomlTable, entry_name
from drapelab.scenes.schema.validation import to_builtins


def _named_entries(scene: Scene) -> dict[str, list[TomlTable]]:
    """Returns each section's entries with their names written out, since default names depend on position."""
    lists: dict[str, list[TomlTable]] = {section: [] for section in ENTRY_SECTIONS}
    for name, (section, index) in data_of(scene).places.items():
        lists[section].append(raw_of(scene)[section][index] | {"name": name})
    return lists


def free_name(scene: Scene, stem: str) -> str:
    """Returns the first of stem, stem2, stem3, ... that no entry has."""
    names = (entry_name(stem, index, None) for index in count())
    return next(name for name in names if name not in data_of(scene).places)


def with_entry(scene: Scene, section: str, keys: TomlTable) -> tuple[Scene, str]:
    """Returns the scene with an entry added to a section, and the name that the entry has."""
    if section not in ENTRY_SECTIONS:
        raise SceneError(f"{source_of(scene)}: {unknown('section', section, ENTRY_SECTIONS)}")
    lists, entry = _named_entries(scene), to_builtins(keys)
    if entry.get("name") is None:
        entry["name"] = free_name(scene, section)
    lists[section].append(entry)
    return with_raw(scene, raw_of(scene) | lists), entry["name"]


def _without_follow(entry: TomlTable, name: str) -> TomlTable:
    """Returns a copy of an entry in which neither it nor its pins follow the collider `name`."""
    entry = {key: value for key, value in entry.items() if (key, value) != ("follow", name)}
    if "pins" in entry:
        entry["pins"] = [_without_follow(pin, name) for pin in entry["pins"]]
    return entry


def _entries_without(scene: Scene, name: str) -> dict[str, list[TomlTable]]:
    if not isinstance(name, str) or name not in data_of(scene).places:
        raise SceneError(f"{source_of(scene)}: {unknown('name', name, data_of(scene).places)}")

    def stays(entry: TomlTable) -> bool:
        ends = entry.get("body"), entry.get("to"), *(spot["body"] for spot in entry.get("between", ()))
        return name not in (entry["name"], *ends)

    return {
        section: [_without_follow(entry, name) for entry in entries if stays(entry)]
        for section, entries in _named_entries(scene).items()
    }


def without_entry(scene: Scene, name: str) -> Scene:
    """Returns the scene without an entry, and without the joints and spans that are attached to it.

    Whatever followed it no longer moves.
    """
    return with_raw(scene, raw_of(scene) | _entries_without(scene, name))


def with_entry_as(scene: Scene, name: str, section: str, keys: TomlTable) -> Scene:
    """Returns the scene with an entry removed, and another of the same name added to `section`."""
    lists = _entries_without(scene, name)
    lists[section].append({"name": name} | keys)
    return with_raw(scene, raw_of(scene) | lists)
