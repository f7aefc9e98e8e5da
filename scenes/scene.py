"""A checked scene: read from a file, built in code, or derived from another by changing one key."""

import tomllib
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

from drapelab.scenes.errors import SceneError, unknown
from drapelab.scenes.presets import PRESETS
from drapelab.scenes.schema import SECTIONS, SceneData
from drapelab.scenes.validation import plain, validate
from drapelab.solver.methods import METHODS

MAX_FILE_BYTES = 64 << 20
_BUNDLED = files("drapelab.scenes") / "bundled"


class Scene:
    """The keyword arguments are the keys of a scene file, such as `cloth=[{"name": "sheet"}]`."""

    def __init__(self, **keys: Any) -> None:
        self._adopt(plain(keys), "scene")

    def _adopt(self, raw: dict[str, Any], source: str) -> "Scene":
        self._raw, self._source, self._data = raw, source, validate(raw, source)
        return self

    @property
    def title(self) -> str:
        return self._data.title or Path(self._source).stem

    @property
    def description(self) -> str:
        return self._data.description


def _make(raw: dict[str, Any], source: str) -> Scene:
    return Scene.__new__(Scene)._adopt(raw, source)


def data_of(scene: Scene) -> SceneData:
    return scene._data


def source_of(scene: Scene) -> str:
    return scene._source


def bundled_names() -> list[str]:
    """In the order of the menu, which the files' numeric prefixes give."""
    return list(_bundled_files())


def _bundled_files() -> dict[str, Any]:
    found = sorted(
        (file for file in _BUNDLED.iterdir() if file.name.endswith(".toml")), key=lambda file: file.name
    )
    return {file.name.removesuffix(".toml").partition("-")[2]: file for file in found}


def load_scene(scene: str | PathLike[str]) -> Scene:
    """Read a bundled scene by name, or a TOML file by path."""
    source, bundled = str(scene), _bundled_files()
    path = Path(source).expanduser()
    if source not in bundled and not path.suffix and len(path.parts) <= 1 and not path.is_file():
        raise SceneError(unknown("scene", source, bundled))
    try:
        with (bundled[source] if isinstance(scene, str) and source in bundled else path).open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise SceneError(f"{source}: the file is past the limit of {MAX_FILE_BYTES >> 20} MB")
        raw = tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise SceneError(f"{source}: cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SceneError(f"{source}: not UTF-8 text; save the scene as a UTF-8 .toml file") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SceneError(f"{source}: not valid TOML: {error}") from None
    return _make(raw, source)


def _path(scene: Scene, key: str) -> list[str | int]:
    head, *rest = key.split(".")
    places = data_of(scene).places
    if head not in (*SECTIONS, *places, "title", "description"):
        raise SceneError(f"{source_of(scene)}: {key}: {unknown('name', head, [*SECTIONS, *places])}")
    return [*places.get(head, (head,)), *rest]


def read_key(scene: Scene, key: str) -> Any:
    value: Any = data_of(scene)
    for part in _path(scene, key):
        fields = getattr(type(value), "model_fields", {})
        if isinstance(part, str) and part not in fields:
            raise SceneError(f"{source_of(scene)}: {key}: {unknown('key', part, fields)}")
        value = value[part] if isinstance(part, int) else getattr(value, part)
    return value.model_dump() if hasattr(value, "model_dump") else value


def with_keys(scene: Scene, changes: dict[str, Any]) -> Scene:
    """A copy in which dotted keys, such as "sheet.material.bend", have new values. They beat the file."""
    raw = scene._raw
    for key, value in changes.items():
        path = _path(scene, key)
        if path[-2:] == ["material", "preset"]:
            for overridden in next(iter(PRESETS.get(str(path[0]), {"": {}}).values())):
                raw = _replace(raw, [*path[:-1], overridden], None)
        if path in (["solver", "substeps"], ["solver", "iterations"]):
            for method in METHODS:
                raw = _replace(raw, ["solver", method, path[1]], None)
        raw = _replace(raw, path, plain(value))
    return _make(raw, source_of(scene))


def _replace(container: Any, path: list[str | int], value: Any) -> Any:
    """Copies only the containers along the path. None removes the key."""
    if not path:
        return value
    key, *rest = path
    if isinstance(key, int):
        return [_replace(item, rest, value) if index == key else item for index, item in enumerate(container)]
    table = dict(container) if isinstance(container, dict) else {}
    inner = table.pop(key, None)
    inner = _replace(
        {"preset": inner} if key == "material" and isinstance(inner, str) else inner, rest, value
    )
    return table if inner is None else table | {key: inner}
