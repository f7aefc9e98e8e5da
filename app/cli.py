"""The `drapelab` command."""

import io
import json
import sys
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from drapelab.app import batch
from drapelab.app.arguments import parse
from drapelab.app.errors import MissingPrerequisiteError, UsageError
from drapelab.scenes.errors import DivergedError, SceneError
from drapelab.scenes.run import Run
from drapelab.scenes.scene import bundled_names, load_scene

BAD_INPUT, INTERRUPTED = 2, 130


def _changes(arguments: Namespace) -> dict[str, Any]:
    flags = {"method": arguments.solver, "substeps": arguments.substeps, "iterations": arguments.iterations}
    changes = {f"solver.{key}": value for key, value in flags.items() if value is not None}
    return changes | dict(arguments.set)


def _start(arguments: Namespace) -> Run:
    return Run(load_scene(arguments.scene), _changes(arguments))


def _list_scenes(as_json: bool) -> str:
    scenes = {name: load_scene(name) for name in bundled_names()}
    if as_json:
        entries = [
            {"name": name, "title": s.title, "description": s.description} for name, s in scenes.items()
        ]
        return json.dumps(entries)
    return "\n".join(f"{name:<12}{scene.description}" for name, scene in scenes.items())


def _dispatch(given: Namespace) -> int:
    match given.command:
        case "run":
            return batch.simulate(_start(given), given.frames, given.every, given.out, given.json)
        case "render":
            run = _start(given)
            return batch.render(
                run, given.compare, given.threads, given.view, given.frames, given.size, given.out
            )
        case "compare":
            from drapelab.app.report import compare  # its libraries are slow to import

            return compare(_start(given), given.frames, given.error, given.out, given.json)
        case "sweep":
            from drapelab.app.sweep import sweep

            scene, changes = load_scene(given.scene), _changes(given)
            return sweep(scene, changes, given.vary, given.frames, given.out, given.threads, given.scheduler)
        case "scenes":
            print(_list_scenes(given.json))
        case "doctor":
            from drapelab.app.doctor import report  # loads OpenGL, which `run` must not

            print(report())
        case _:
            from drapelab.app.launch import open_window

            open_window(_start(given), given.compare, given.threads, given.view)
    return 0


def main(words: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return _dispatch(parse(sys.argv[1:] if words is None else words))
    except (SceneError, UsageError, MissingPrerequisiteError) as error:
        print(f"drapelab: {error}", file=sys.stderr)
        return BAD_INPUT
    except DivergedError as error:
        print(f"drapelab: {error}", file=sys.stderr)
        return batch.DIVERGED
    except KeyboardInterrupt:
        return INTERRUPTED
