"""The commands that need no window: `run` and `render`. Each returns its exit status."""

import json
import statistics
import sys
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from tqdm import tqdm

from drapelab.app.errors import UsageError
from drapelab.app.results import Results, replacing
from drapelab.scenes.errors import DivergedError
from drapelab.scenes.run import Run

DIVERGED = 3


def _progress(frames: int) -> Iterable[int]:
    return tqdm(range(1, frames + 1), unit="frame", leave=False, disable=None, delay=0.5)


def _warn(message: str) -> None:
    if message:
        tqdm.write(f"drapelab: {message}", sys.stderr)


def summary_of(run: Run, seconds: list[float], diverged: bool) -> dict[str, Any]:
    engine = run.engine
    strain = engine.strain.measure(engine.state.x)
    return {
        "solver": engine.plan.method,
        "device": "cpu",
        "substeps": engine.plan.budget.substeps,
        "iterations": engine.plan.budget.iterations,
        "frames": engine.state.frame,
        "vertices": sum(len(body.rest) for body in engine.model.everything),
        "ms_per_frame": 1e3 * statistics.median(seconds or [0.0]),
        "max_strain": strain.largest,
        "mean_strain": strain.mean,
        "contacts": len(engine.contact_points()),
        "diverged": diverged,
    }


def simulate(run: Run, frames: int, every: int, out: Path | None, as_json: bool) -> int:
    seconds, diverged = [], False
    with ExitStack() as stack:
        if out:
            file = stack.enter_context(replacing(out))
            results = Results(run, stack.enter_context(tempfile.TemporaryFile(dir=out.parent)))
            results.add_frame()
        for remark in run.engine.remarks():
            _warn(remark)
        try:
            for frame in _progress(frames):
                run.step()
                seconds.append(run.engine.step_seconds)
                if out and frame % every == 0:
                    results.add_frame()
        except DivergedError as error:
            diverged = True
            _warn(str(error))
        if out:
            results.write(file, stack.enter_context(tempfile.TemporaryFile(dir=out.parent)))
    summary = summary_of(run, seconds, diverged)
    if as_json:
        print(json.dumps(summary))
    else:
        print(
            "{frames} frames of {vertices:,} vertices under {solver} at {substeps}x{iterations}: "
            "{ms_per_frame:.2f} ms a frame; strain {mean_strain:.2%} mean, {max_strain:.2%} at most".format(
                **summary
            )
        )
    return DIVERGED if diverged else 0


def render(
    run: Run,
    methods: Sequence[str],
    threads: int | None,
    view: str,
    frames: int,
    size: tuple[int, int],
    out: Path,
) -> int:
    # Imported here, so that `run` loads no OpenGL.
    from drapelab.app.comparison import Comparison
    from drapelab.app.render.context import offscreen_context
    from drapelab.app.still import photograph

    with ExitStack() as stack:
        file, gl = stack.enter_context(replacing(out)), offscreen_context()
        stack.callback(gl.release)
        if max(size) > (limit := gl.info["GL_MAX_RENDERBUFFER_SIZE"]):
            raise UsageError(f"--size: this graphics driver draws at most {limit} pixels a side")
        comparison = stack.enter_context(closing(Comparison(run, methods, threads)))
        comparison.view = view
        comparison.prepare()
        finished = all(comparison.step() for _ in _progress(frames))
        _warn(comparison.notice)
        photograph(gl, comparison.snapshot(), size).save(file, "PNG")
    return 0 if finished else DIVERGED
