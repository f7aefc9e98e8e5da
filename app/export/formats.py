"""Steps a comparison and writes it, in the format that a file's name asks for."""

import glob
import importlib.util
import os
import tempfile
from collections.abc import Callable, Iterator
from itertools import count, takewhile
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from drapelab.app.errors import MissingPrerequisiteError
from drapelab.app.export import film, sequences
from drapelab.app.export.gltf import write_glb
from drapelab.app.export.npz import write_npz
from drapelab.app.export.source import ExportSource
from drapelab.app.files import staging_folder
from drapelab.app.session.comparison import Comparison
from drapelab.app.view.camera import Camera
from drapelab.scenes.schema.scene import data_of

Progress = Callable[[float], None]
Writer = Callable[[ExportSource, Path], Iterator[float]]  # it yields the share done


def _write_usd(source: ExportSource, path: Path) -> Iterator[float]:
    from drapelab.app.export.usd import write_usd

    return write_usd(source, path)


class Format(NamedTuple):
    title: str
    write: Writer | None = None  # none for a film
    is_sequence: bool = False


FORMATS = {
    ".glb": Format("Animated GLB, for Blender and the web", write_glb),
    ".obj": Format("OBJ sequence", sequences.write_obj, True),
    ".ply": Format("PLY sequence", sequences.write_ply, True),
    ".pvd": Format("VTK series with strain, for ParaView", sequences.write_vtk, True),
    ".vtu": Format("", sequences.write_vtk, True),
    ".vtk": Format("", sequences.write_vtk, True),
    ".usdc": Format("USD", _write_usd),
    ".usd": Format("", _write_usd),
    ".usda": Format("", _write_usd),
    ".npz": Format("NumPy arrays", write_npz),
    ".mp4": Format("MP4 film"),
    ".gif": Format("GIF film"),
}
DATA = tuple(suffix for suffix, each in FORMATS.items() if each.write)
FILMS = tuple(suffix for suffix, each in FORMATS.items() if not each.write)


def first_file(path: Path) -> Path:
    return sequences.numbered(path, 0) if FORMATS[path.suffix.lower()].is_sequence else path


def overwritten(path: Path) -> Path:
    """A file that an export to `path` would replace, if there is any."""
    first = first_file(path)
    pattern = glob.escape(first.name).replace("_0000.", "_[0-9][0-9][0-9][0-9].") if first != path else None
    return min(path.parent.glob(pattern), default=first) if pattern and os.path.isdir(path.parent) else first  # noqa: PTH112


def _stored(stepping: Iterator[int], every: int) -> Iterator[int]:
    yield 0
    yield from (frame for frame in stepping if frame % every == 0)


def write_data(
    comparison: Comparison,
    stepping: Iterator[int],
    every: int,
    path: Path,
    on_writing: Progress,
    pane: int = 0,
) -> None:
    """`stepping` advances the comparison, and yields the count of frames so far."""
    kind = FORMATS[path.suffix.lower()]
    if kind.write is _write_usd and importlib.util.find_spec("pxr") is None:
        raise MissingPrerequisiteError('USD needs its library; run: pip install "drapelab[usd]"')
    assert kind.write
    with staging_folder(path) as folder, tempfile.TemporaryFile(dir=folder) as scratch:
        source, replaces = ExportSource(scratch), kind.is_sequence and first_file(path).exists()
        for _ in _stored(stepping, every):
            source.add_frame(comparison.panes[min(pane, len(comparison.panes) - 1)].run)
        for share in kind.write(source, folder / path.name):
            on_writing(share)
    # The end of a longer sequence that this one replaces would play on after it.
    for stale in (
        takewhile(Path.exists, (sequences.numbered(path, at) for at in count(len(source.times))))
        if replaces
        else ()
    ):
        stale.unlink()


def write_film(
    comparison: Comparison,
    stepping: Iterator[int],
    every: int | None,
    path: Path,
    size: tuple[int, int],
    camera: Camera | None = None,
) -> None:
    from drapelab.app.render.offscreen import OffscreenRenderer  # loads OpenGL, which `run` must not

    fps, is_gif = data_of(comparison.run.scene).solver.fps, path.suffix.lower() == ".gif"
    stride = every or (max(round(fps / film.GIF_RATE), 1) if is_gif else 1)
    with staging_folder(path) as folder, OffscreenRenderer.offscreen(size) as renderer:

        def images() -> Iterator[Image.Image]:
            for _ in _stored(stepping, stride):
                comparison.prepare()
                yield renderer.render(comparison.publish(), camera)

        (film.write_gif if is_gif else film.write_mp4)(images(), fps / stride, folder / path.name)
