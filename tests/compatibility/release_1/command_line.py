"""A program that uses every command and flag of release 1. It writes files in the working folder."""

import csv
import io
import json
import re
import runpy
import shlex
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import numpy as np
from numpy.testing import assert_allclose
from PIL import Image

CORD = """
title = "Cord"
world = { drag = 20 }

[[rope]]
name = "cord"
points = [[0, 1, 0], [0, 0, 0]]
segments = 4
material = { density = 0.1, stretch = 100 }
pins = [{ vertices = [0] }]
"""
STRIP = """
[[cloth]]
name = "strip"
size = [0.1, 0.4]
resolution = [3, 9]
rotation = [90, 0, 0]
test = "tensile"
pins = [{ top = 0 }]
"""
BUNDLED = """
tablecloth curtain sphere fabrics cantilever jelly squashed chain drift folding twist barrel rollers pile
knot projectile flag hammock basketball strips tear balloons crates ratio bridge cusick bending tensile
drapery slab
"""
FIGURES = {"solver", "substeps", "iterations", "frames", "vertices", "ms_per_frame"}
FIGURES |= {"max_strain", "mean_strain", "contacts"}
TRIAL = {"solver", "substeps", "iterations", "ms_per_frame", "rms_error_mm", "max_error_mm"}
BUDGET = "--substeps 8 --iterations 2 --set world.drag=2 --set cord.material=elastic --threads 1"
METHODS = "pbd", "xpbd", "vbd", "reference"
VIEWS = "surface", "wireframe", "particles", "strain", "classes"


def drapelab(line, status=0):
    """Runs `python -m drapelab` in this process, and returns its output and its errors."""
    out, errors, found = io.StringIO(), io.StringIO(), 0
    with patch.object(sys, "argv", ["drapelab", *shlex.split(line)]), redirect_stdout(out):
        try:
            with redirect_stderr(errors):
                runpy.run_module("drapelab", run_name="__main__")
        except SystemExit as stop:
            found = stop.code or 0
    assert found == status, f"drapelab {line}: status {found}: {errors.getvalue()}"
    return out.getvalue(), errors.getvalue()


def printed(line, status=0):
    return json.loads(drapelab(f"{line} --json", status)[0])


def is_understood(line):
    """The line names something `absent`, so a costly command stops as soon as its flags are accepted."""
    errors = drapelab(line, status=2)[1]
    return "absent" in errors and "usage:" not in errors


def about():
    assert re.match(r"drapelab \d+\.\d+", drapelab("--version")[0])
    for command in "", "run", "render", "compare", "sweep", "claim", "scenes", "doctor":
        assert f"drapelab {command}" in drapelab(f"{command} --help")[0]
    assert "drapelab run" in drapelab("run -h")[0]

    scenes = printed("scenes")
    assert set(BUNDLED.split()) <= {scene["name"] for scene in scenes}
    assert all(scene["title"] and scene["description"] for scene in scenes)
    assert set(BUNDLED.split()) <= set(drapelab("scenes")[0].split())


def run():
    found = printed(f"run cord.toml --solver vbd {BUDGET} --device cpu --frames 6 --every 2 --out cord.npz")
    assert FIGURES | {"device", "diverged", "tests"} <= set(found)
    assert [found[key] for key in ("solver", "device", "substeps", "iterations")] == ["vbd", "cpu", 8, 2]
    assert [found[key] for key in ("frames", "vertices", "contacts", "tests")] == [6, 5, 0, []]
    assert found["diverged"] is False
    assert found["ms_per_frame"] > 0 and 0 < found["mean_strain"] <= found["max_strain"] < 0.1
    with np.load("cord.npz") as arrays:
        assert arrays["format"].shape == ()
        assert_allclose(arrays["time"], np.array([0, 2, 4, 6]) / 60)
        assert (arrays["cord/positions"].shape, arrays["cord/edges"].shape) == ((4, 5, 3), (4, 2))
        assert_allclose(arrays["cord/mass"].sum(), 0.03)

    found = printed("run cord.toml --set solver.substeps=5 --substeps 9")
    assert (found["solver"], found["substeps"], found["frames"]) == ("xpbd", 5, 120)
    for method in METHODS:
        assert printed(f"run cord.toml --solver {method} --frames 1")["solver"] == method

    (test,) = printed("run strip.toml --set world.drag=100 --frames 10")["tests"]
    assert [test[key] for key in ("body", "test", "unit", "asked")] == ["strip", "tensile", "N/m", 260]
    assert test["delivered"] > 0 and test["measured"] > 0


def exports():
    written = {
        "a.glb": {"a.glb": b"glTF"},
        "b.obj": {"b_0000.obj": b"\nf ", "b_0001.obj": b"strip", "b_frames.mtl": b"newmtl"},
        "c.ply": {"c_0000.ply": b"element vertex 27", "c_0001.ply": b"element face 32"},
        "d.pvd": {"d.pvd": b"d_0001.vtu", "d_0000.vtu": b"strain", "d_0001.vtu": b"body"},
        "e.vtu": {"e.pvd": b"e_0001.vtu", "e_0001.vtu": b"strain"},
        "f.vtk": {"f.vtk.series": b"f_0001.vtk", "f_0001.vtk": b"strain"},
    }
    for out, files in written.items():
        drapelab(f"run strip.toml --frames 1 --out {out}")
        for name, part in files.items():
            assert part in Path(name).read_bytes(), name


def statuses():
    errors = drapelab("run cord.toml --set cord.material.stretch=-1", status=2)[1]
    assert "cord.toml" in errors and "stretch" in errors

    wild = "--set world.gravity=[1e6,0,0] --set cord.material.stretch=1e-6 --set world.drag=0"
    found = printed(f"run cord.toml {wild} --frames 5 --out wild.npz", status=3)
    assert found["diverged"] is True
    with np.load("wild.npz") as arrays:
        assert len(arrays["time"]) == found["frames"] + 1 < 6

    class Interrupting:
        """It stands for Ctrl+C, pressed while the command prints."""

        def write(self, text):
            raise KeyboardInterrupt

    with patch.object(sys, "argv", ["drapelab", "scenes"]), redirect_stdout(Interrupting()):
        try:
            runpy.run_module("drapelab", run_name="__main__")
        except (SystemExit, KeyboardInterrupt) as stop:
            status = getattr(stop, "code", None)
    assert status == 130


def compare():
    flags = "--substeps 2 --set world.drag=30 --threads 1 --device cpu --frames 2 --error 50"
    for against in "", "--against frame", "--against rest":
        found = printed(f"compare cord.toml {flags} {against}")
        assert found["error_mm"] == 50 and isinstance(found["remarks"], list)
        assert all(set(trial) >= TRIAL for trial in found["trials"])
        for method in "pbd", "xpbd", "vbd":
            cheapest = found["cheapest"][method]
            assert cheapest in found["trials"] and cheapest["solver"] == method
            assert cheapest["rms_error_mm"] <= min(cheapest["max_error_mm"], 50)


def sweep():
    varied = "--vary world.drag=3 --vary cord.material.damping=0.01 cord.colour=#102030"
    drapelab(f"sweep cord.toml --solver vbd {BUDGET} --device cpu --frames 2 {varied} --out cord.csv")
    with Path("cord.csv").open(encoding="utf-8", newline="") as file:
        (row,) = csv.DictReader(file)
    assert FIGURES | {"run", "message"} <= set(row)
    assert [row[key] for key in ("world.drag", "cord.material.damping", "cord.colour")] == [
        "3",
        "0.01",
        "#102030",
    ]
    assert [row[key] for key in ("title", "status", "solver", "frames")] == ["Cord", "ok", "vbd", "2"]
    assert -0.01 < float(row["lowest"]) < 0


def costly_flags():
    assert not is_understood("run absent.toml --no-such-flag")
    window, render = "absent.toml", "render absent.toml --out a.png"
    sweep = "sweep absent.toml --vary world.drag=1,2 --out a.csv"
    lines = [
        "--set absent.radius=1",  # The window needs no scene.
        "absent.drape --overlay",
        "render absent.drape --out a.png",
        "run absent.drape",
        "compare absent.toml --device gpu --out a.html",
        f"{sweep} --scheduler inproc://nowhere",
        f"{window} --compare pbd,xpbd,vbd,reference --overlay",
        *(f"{command} {BUDGET}" for command in (window, render)),
        *(f"{command} --solver {method}" for command in (window, render, sweep) for method in METHODS),
        *(f"{command} --device cpu" for command in (window, render)),
        *(f"{command} --device gpu" for command in (window, render, sweep, "run absent.toml")),
        *(f"{command} --view {view}" for command in (window, render) for view in VIEWS),
        *(f"{render} --against {answer}" for answer in ("frame", "rest")),
        *(f"render absent.toml --every 2 --size 8192x64 --out a.{suffix}" for suffix in ("gif", "mp4")),
        *(f"run absent.toml --out a.{suffix}" for suffix in ("usd", "usdc", "usda")),
        *(f"claim {name} --out absent/a.png" for name in ("drift", "substeps", "forces", "ratios")),
    ]
    assert [line for line in lines if not is_understood(line)] == []


def main():
    Path("cord.toml").write_text(CORD)
    Path("strip.toml").write_text(STRIP)
    for part in about, run, exports, statuses, compare, sweep, costly_flags:
        part()


def with_opengl():
    assert "OpenGL" in drapelab("doctor")[0]
    Path("cord.toml").write_text(CORD)
    flags = "--compare pbd,xpbd --overlay --view particles --plain --size 96x64 --frames 1"
    drapelab(f"render cord.toml {flags} --out cord.png")
    with Image.open("cord.png") as picture:
        assert (picture.format, picture.size) == ("PNG", (96, 64))
        assert np.ptp(np.asarray(picture.convert("L"))) > 0


if __name__ == "__main__":
    main()
    with_opengl()
