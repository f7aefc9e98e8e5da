"""A scene as TOML. Written over the text that it came from, it keeps that text's comments and layout.

tomlkit edits one table at a time here. Given the whole file, it would regroup the tables by kind, and take
the comment above each for the end of the one before.
"""

import re
import tomllib
from collections import Counter
from collections.abc import Iterator, MutableMapping
from contextlib import suppress
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import AoT, InlineTable

from drapelab.scenes.schema.sections import LISTS, SECTIONS, entry_name

_LONG = 100  # characters, past which a list of lists has a line for each
_HEADER = re.compile(
    rf"^(?:[ \t]*\n)*(?:[ \t]*#.*\n)*[ \t]*\[\[?[ \t]*(?:{'|'.join((*SECTIONS, *LISTS))})[ \t]*\]",
    re.MULTILINE,
)
_STRING_OR_COMMENT = re.compile(r""""{3}[\s\S]*?"{3}|'{3}[\s\S]*?'{3}|"(?:\\.|[^"\\\n])*"|'[^'\n]*'|(#.*)""")
_CLOSING_NOTES = re.compile(r"(?<=\n)\n(?:[ \t]*(?:#.*)?\n)*\Z")

Raw = dict[str, Any]


def _spelt(value: Any) -> str:
    if isinstance(value, dict):
        return (
            "{ " + ", ".join(f"{key} = {_spelt(item)}" for key, item in value.items()) + " }"
            if value
            else "{}"
        )
    if not isinstance(value, list):
        return tomlkit.item(value).as_string()
    items = [_spelt(item) for item in value]
    is_long = sum(map(len, items)) > _LONG and len(items) > 1 and isinstance(value[0], list | dict)
    return "[\n" + "".join(f"    {item},\n" for item in items) + "]" if is_long else f"[{', '.join(items)}]"


def _table(header: str, keys: Raw) -> str:
    named_first = sorted(keys, key=lambda key: key != "name")
    return f"\n{header}\n" + "".join(f"{key} = {_spelt(keys[key])}\n" for key in named_first)


def _update(table: MutableMapping[str, Any], old: Raw, new: Raw) -> None:
    for key, value in new.items():
        was, item = old.get(key), table.get(key)
        if was == value:
            continue
        if (
            isinstance(value, dict)
            and value
            and isinstance(item, MutableMapping)
            and not isinstance(item, InlineTable)
        ):
            _update(item, old[key], value)
        elif isinstance(item, AoT) and value:
            for at in reversed(range(len(value), len(item))):
                del item[at]
            for entry, earlier, later in zip(item, old[key], value, strict=False):
                _update(entry, earlier, later)
            item.extend(value[len(item) :])
        else:
            table[key] = tomlkit.value(_spelt(value))
    for key in old.keys() - new.keys():
        del table[key]


def _afresh(raw: Raw) -> str:
    pieces = [f"{key} = {_spelt(value)}\n" for key, value in raw.items() if key not in (*SECTIONS, *LISTS)]
    pieces += [_table(f"[{section}]", raw[section]) for section in SECTIONS if section in raw]
    return "".join(
        pieces + [_table(f"[[{section}]]", entry) for section in LISTS for entry in raw.get(section, ())]
    )


def _says(text: str, raw: Raw) -> bool:
    try:
        return tomllib.loads(text) == raw
    except tomllib.TOMLDecodeError:
        return False


def _edited(text: str, old: Raw, new: Raw) -> str:
    """A comment inside a value that is replaced goes to the end."""
    if old == new:
        return text
    edited = ""
    with suppress(LookupError, TypeError, ValueError, TOMLKitError):  # it trips on some mixes of dotted keys
        _update(document := tomlkit.parse(text), old, new)
        edited = document.as_string()
    edited = edited if _says(edited, new) else _afresh(new)
    before, after = (Counter(filter(None, _STRING_OR_COMMENT.findall(each))) for each in (text, edited))
    return edited + "".join(f"{comment}\n" for comment in (before - after).elements())


def _blocks(text: str) -> Iterator[tuple[str, Raw]]:
    """The keys at the top, and then each table with the comments above it."""
    start = 0
    for end in [*(found.start() for found in _HEADER.finditer(text)), len(text)]:
        with suppress(tomllib.TOMLDecodeError):  # then the header was inside a string
            yield text[start:end], tomllib.loads(text[start:end])
            start = end


def _by_blocks(text: str, raw: Raw) -> str:
    (top, own), *blocks = _blocks(text)
    rest = {key: value for key, value in raw.items() if key not in own and key in (*SECTIONS, *LISTS)}
    pieces = [_edited(top, own, {key: value for key, value in raw.items() if key not in rest})]
    waiting = {
        section: {
            entry_name(section, at, entry.get("name")): entry
            for at, entry in enumerate(rest.pop(section, ()))
        }
        for section in LISTS
    }
    counts = dict.fromkeys(LISTS, 0)
    for block, own in blocks:
        section = next(iter(own))
        if section in LISTS:
            name, entries = (
                entry_name(section, counts[section], own[section][0].get("name")),
                waiting[section],
            )
            counts[section] += 1
            if name in entries:
                for earlier in list(entries)[: list(entries).index(name)]:
                    pieces.append(_table(f"[[{section}]]", entries.pop(earlier)))
                pieces.append(_edited(block, own, {section: [entries.pop(name)]}))
        elif section in rest:
            pieces.append(_edited(block, own, {section: rest.pop(section)}))
    pieces[1:1] = [_table(f"[{section}]", keys) for section, keys in rest.items()]
    pieces += [_table(f"[[{section}]]", entry) for section in LISTS for entry in waiting[section].values()]
    return "".join(pieces).lstrip("\n")


def _without_blanks(value: Any) -> Any:
    """TOML has no None, which stands for a key that is not given."""
    if isinstance(value, dict):
        return {key: _without_blanks(item) for key, item in value.items() if item is not None}
    return [_without_blanks(item) for item in value] if isinstance(value, list) else value


def as_toml(raw: Raw, earlier: str = "") -> str:
    raw = {key: value for key, value in _without_blanks(raw).items() if value != []}
    text = earlier.replace("\r\n", "\n").removesuffix("\n") + "\n" * bool(earlier)
    if _says(text, raw):
        return earlier
    notes = found[0] if (found := _CLOSING_NOTES.search(text)) else ""
    new = _by_blocks(text.removesuffix(notes), raw) + notes
    if not _says(new, raw):  # the file has a table's parts in several places
        new = _edited(text, tomllib.loads(text), raw)
    return new.replace("\n", "\r\n") if "\r\n" in earlier else new
