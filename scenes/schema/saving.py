"""Writes a scene as TOML, keeping the comments and the layout of the text that it was loaded from.

tomlkit is given one table at a time. Given the whole file, it would regroup the tables by kind, and attach
the comment above each table to the end of the one before.
"""

import re
import tomllib
from collections import Counter
from collections.abc import Iterator, MutableMapping
from contextlib import suppress

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import AoT, InlineTable

from drapelab.scenes.schema.sections import ENTRY_SECTIONS, TABLE_SECTIONS, TomlTable, entry_name

_MAX_INLINE = 100  # characters, past which a list of lists or tables is written one item a line
_SECTIONS = (*TABLE_SECTIONS, *ENTRY_SECTIONS)
# Matches a section's header, with the blank lines and comments above it.
_HEADER = re.compile(rf"(?m)^(?:[ \t]*\n)*(?:[ \t]*#.*\n)*[ \t]*\[\[?[ \t]*(?:{'|'.join(_SECTIONS)})[ \t]*\]")
_STRING_OR_COMMENT = re.compile(r""""{3}[\s\S]*?"{3}|'{3}[\s\S]*?'{3}|"(?:\\.|[^"\\\n])*"|'[^'\n]*'|(#.*)""")
_TRAILING_COMMENTS = re.compile(r"(?<=\n)\n(?:[ \t]*(?:#.*)?\n)*\Z")


def _format_value(value: object) -> str:
    if isinstance(value, dict):
        pairs = ", ".join(f"{key} = {_format_value(item)}" for key, item in value.items())
        return f"{{ {pairs} }}" if value else "{}"
    if not isinstance(value, list):
        return tomlkit.item(value).as_string()
    items = [_format_value(item) for item in value]
    is_long = sum(map(len, items)) > _MAX_INLINE and len(items) > 1 and isinstance(value[0], list | dict)
    return "[\n" + "".join(f"    {item},\n" for item in items) + "]" if is_long else f"[{', '.join(items)}]"


def _format_table(header: str, keys: TomlTable) -> str:
    named_first = sorted(keys, key=lambda key: key != "name")
    return f"\n{header}\n" + "".join(f"{key} = {_format_value(keys[key])}\n" for key in named_first)


def _update(table: MutableMapping[str, object], old: TomlTable, new: TomlTable) -> None:
    """Edits a tomlkit table that holds `old` so that it holds `new`, touching only the values that differ."""
    for key, value in new.items():
        if old.get(key) == value:
            continue
        item, is_table = table.get(key), isinstance(value, dict) and bool(value)
        if is_table and isinstance(item, MutableMapping) and not isinstance(item, InlineTable):
            _update(item, old[key], value)
        elif isinstance(item, AoT) and value:
            for at in reversed(range(len(value), len(item))):
                del item[at]
            for entry, earlier, later in zip(item, old[key], value, strict=False):
                _update(entry, earlier, later)
            item.extend(value[len(item) :])
        else:
            table[key] = tomlkit.value(_format_value(value))
    for key in old.keys() - new.keys():
        del table[key]


def _format_document(raw: TomlTable) -> str:
    """Formats TOML data from scratch, with no earlier layout to keep."""
    pieces = [f"{key} = {_format_value(value)}\n" for key, value in raw.items() if key not in _SECTIONS]
    pieces += [_format_table(f"[{section}]", raw[section]) for section in TABLE_SECTIONS if section in raw]
    for section in ENTRY_SECTIONS:
        pieces += [_format_table(f"[[{section}]]", entry) for entry in raw.get(section, ())]
    return "".join(pieces)


def _parses_to(text: str, raw: TomlTable) -> bool:
    try:
        return tomllib.loads(text) == raw
    except tomllib.TOMLDecodeError:
        return False


def _edit_text(text: str, old: TomlTable, new: TomlTable) -> str:
    """Rewrites `text`, which parses to `old`, so that it parses to `new`.

    No comment is lost: one that was inside a replaced value moves to the end.
    """
    if old == new:
        return text
    edited = ""
    with suppress(LookupError, TypeError, ValueError, TOMLKitError):  # tomlkit fails on some dotted keys
        _update(document := tomlkit.parse(text), old, new)
        edited = document.as_string()
    edited = edited if _parses_to(edited, new) else _format_document(new)
    before, after = (Counter(filter(None, _STRING_OR_COMMENT.findall(each))) for each in (text, edited))
    return edited + "".join(f"{comment}\n" for comment in (before - after).elements())


def _blocks(text: str) -> Iterator[tuple[str, TomlTable]]:
    """Yields the text and the data of each block: the top-level keys, then each table with its comments."""
    start = 0
    for end in [*(found.start() for found in _HEADER.finditer(text)), len(text)]:
        with suppress(tomllib.TOMLDecodeError):  # raised if the header was inside a string
            yield text[start:end], tomllib.loads(text[start:end])
            start = end


def _edit_blocks(text: str, raw: TomlTable) -> str:
    """Rewrites `text` block by block so that it parses to `raw`. Entries are matched by name."""
    (top, parsed), *blocks = _blocks(text)
    rest = {key: value for key, value in raw.items() if key not in parsed and key in _SECTIONS}
    pieces = [_edit_text(top, parsed, {key: value for key, value in raw.items() if key not in rest})]
    unwritten = {
        section: {entry_name(section, i, e.get("name")): e for i, e in enumerate(rest.pop(section, ()))}
        for section in ENTRY_SECTIONS
    }
    counts = dict.fromkeys(ENTRY_SECTIONS, 0)
    for block, parsed in blocks:
        section = next(iter(parsed))
        if section in ENTRY_SECTIONS:
            name = entry_name(section, counts[section], parsed[section][0].get("name"))
            entries = unwritten[section]
            counts[section] += 1
            if name in entries:
                for earlier in list(entries)[: list(entries).index(name)]:
                    pieces.append(_format_table(f"[[{section}]]", entries.pop(earlier)))
                pieces.append(_edit_text(block, parsed, {section: [entries.pop(name)]}))
        elif section in rest:
            pieces.append(_edit_text(block, parsed, {section: rest.pop(section)}))
    pieces[1:1] = [_format_table(f"[{section}]", keys) for section, keys in rest.items()]
    for section, entries in unwritten.items():
        pieces += [_format_table(f"[[{section}]]", entry) for entry in entries.values()]
    return "".join(pieces).lstrip("\n")


def _without_none(value: object) -> object:
    """Drops the keys whose value is None, which means "not given" and which TOML cannot write."""
    if isinstance(value, dict):
        return {key: _without_none(item) for key, item in value.items() if item is not None}
    return [_without_none(item) for item in value] if isinstance(value, list) else value


def as_toml(raw: TomlTable, earlier: str = "") -> str:
    """Returns TOML text for a scene's data, changing as little as it can of the `earlier` text."""
    raw = {key: _without_none(value) for key, value in raw.items() if value not in (None, [])}
    text = earlier.replace("\r\n", "\n").removesuffix("\n") + "\n" * bool(earlier)
    if _parses_to(text, raw):
        return earlier
    trailing = found[0] if (found := _TRAILING_COMMENTS.search(text)) else ""
    new = _edit_blocks(text.removesuffix(trailing), raw) + trailing
    if not _parses_to(new, raw):  # this happens if the file spreads one table over several places
        new = _edit_text(text, tomllib.loads(text), raw)
    return new.replace("\n", "\r\n") if "\r\n" in earlier else new
