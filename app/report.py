"""`drapelab compare`: each method's error and cost, as text, as JSON, or as one self-contained page."""

import base64
import io
import json
from contextlib import ExitStack, closing
from functools import partial
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, StrictUndefined
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from tqdm import tqdm

from drapelab.app.errors import MissingPrerequisiteError
from drapelab.app.results import replacing
from drapelab.scenes.accuracy import Accuracy, measure_accuracy
from drapelab.scenes.run import Run
from drapelab.solver.methods import METHODS

_PICTURE = 1500, 520  # pixels
_INK, _FAINT, _RULE = "#e6e9ef", "#9aa3b2", "#2c313c"
_FLOOR = 1e-9  # mm: a log axis has no zero


def _data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _picture(run: Run, frames: int) -> tuple[str, str]:
    """The methods side by side, and any remark. Without OpenGL the rest of the report still stands."""
    # Imported here, so that a comparison without a page loads no OpenGL.
    from drapelab.app.comparison import Comparison
    from drapelab.app.render.context import offscreen_context
    from drapelab.app.still import photograph

    try:
        gl = offscreen_context()
    except MissingPrerequisiteError as error:
        return "", f"There is no picture. {error}"
    with ExitStack() as stack:
        stack.callback(gl.release)
        panes = stack.enter_context(closing(Comparison(run, list(METHODS), threads=1)))
        panes.prepare()
        all(panes.step() for _ in range(frames))
        photograph(gl, panes.snapshot(), _PICTURE).save(file := io.BytesIO(), "JPEG", quality=90)
        return _data_url("image/jpeg", file.getvalue()), panes.notice


def _plot(accuracy: Accuracy, error_mm: float) -> str:
    """A line for each method through the budgets that nothing cheaper beats."""
    figure = Figure((9.5, 4.6), layout="constrained")
    axes = figure.add_subplot(xscale="log", yscale="log")
    for name, method in METHODS.items():
        points = sorted(
            (t.ms_per_frame, max(t.rms_error_mm, _FLOOR), f"{t.substeps}×{t.iterations}")
            for t in accuracy.trials
            if t.solver == name and t.rms_error_mm is not None
        )
        best = [point for index, point in enumerate(points) if all(point[1] < p[1] for p in points[:index])]
        axes.scatter(
            [p[0] for p in points], [p[1] for p in points], 14, method.colour, alpha=0.4, linewidths=0
        )
        axes.plot([p[0] for p in best], [p[1] for p in best], "o-", c=method.colour, ms=5, label=name.upper())
        for cost, error, budget in best[-1:]:
            axes.annotate(
                budget, (cost, error), (6, 3), textcoords="offset points", color=method.colour, size=8
            )
    axes.axhline(error_mm, color=_FAINT, linestyle=":", label=f"{error_mm:g} mm")
    axes.set_xlabel("Time for a frame, ms", color=_INK)
    axes.set_ylabel("Error of a frame, mm (root mean square)", color=_INK)
    axes.xaxis.set_minor_locator(LogLocator(subs=(2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("{x:g}")
    axes.tick_params(which="both", colors=_FAINT)
    axes.spines[:].set_color(_RULE)
    axes.grid(color=_RULE)
    axes.legend(frameon=False, labelcolor=_INK, loc="lower left")
    figure.savefig(
        file := io.BytesIO(), format="svg", transparent=True, metadata=dict.fromkeys(("Date", "Creator"))
    )
    return _data_url("image/svg+xml", file.getvalue())


def _page(run: Run, accuracy: Accuracy, frames: int, error_mm: float) -> str:
    template = files("drapelab.assets").joinpath("report.html").read_text(encoding="utf-8")
    picture, remark = _picture(run, frames)
    return (
        Environment(autoescape=True, undefined=StrictUndefined)
        .from_string(template)
        .render(
            scene=run.scene,
            methods=METHODS,
            accuracy=accuracy,
            frames=frames,
            error_mm=error_mm,
            picture=picture,
            plot=_plot(accuracy, error_mm),
            remarks=[text for text in (*accuracy.remarks, remark) if text],
        )
    )


def compare(run: Run, frames: int, error_mm: float, out: Path | None, as_json: bool) -> int:
    with ExitStack() as stack:
        file = stack.enter_context(replacing(out)) if out else None
        accuracy = measure_accuracy(
            run, frames, partial(tqdm, unit="reference frame", leave=False, disable=None)
        )
        if file:
            file.write(_page(run, accuracy, frames, error_mm).encode())
    cheapest = {name: accuracy.cheapest(name, error_mm) for name in METHODS}
    if as_json:
        found = {name: trial and trial._asdict() for name, trial in cheapest.items()}
        trials = [trial._asdict() for trial in accuracy.trials]
        print(
            json.dumps(
                {"error_mm": error_mm, "cheapest": found, "trials": trials, "remarks": accuracy.remarks}
            )
        )
        return 0
    print(f"The cheapest budgets within {error_mm:g} mm of the reference over one frame:")
    for name, t in cheapest.items():
        verdict = (
            f"{t.substeps}x{t.iterations}, {t.ms_per_frame:.2f} ms a frame" if t else "none of those tried"
        )
        print(f"  {name:<6}{verdict}")
    for remark in accuracy.remarks:
        print(remark)
    return 0
