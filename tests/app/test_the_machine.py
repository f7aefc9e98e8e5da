"""The command line among signals, full disks and closed pipes, and names that a format or a font lacks."""

import io
import multiprocessing
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import matplotlib
import pytest
from imgui_bundle import imgui

from drapelab.app.cli import main
from drapelab.app.errors import TerminatedError, unwinding_on_signals
from drapelab.app.render import fonts
from drapelab.app.render.offscreen import OffscreenRenderer
from drapelab.app.render.text import drawable

pytestmark = pytest.mark.skipif(
    sys.platform == "win32" or threading.current_thread() is not threading.main_thread(),
    reason="these signals are handled only on POSIX, by the main thread",
)
FOR_EVER = "--frames", "100000000"
NAMES = "a b", "a_b", "a#b", "a_b_2", "布", "料"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    entries = (
        f'[[rope]]\nname = "{name}"\npoints = [[0, 0, {z}], [1, 0, {z}]]\n' for z, name in enumerate(NAMES)
    )
    Path("scene.toml").write_text("".join(entries) + "[world]\ngravity = [0, 0, 0]\n", encoding="utf-8")


def terminate_when(condition):
    """Sends this process SIGTERM from another thread, once the condition holds."""

    def watch():
        while not condition():
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


def files():
    return sorted(path.name for path in Path().iterdir())


def test_a_terminated_export_leaves_no_draft():
    terminate_when(lambda: any(Path().glob(".drapelab-*")))
    assert main(["run", "scene.toml", *FOR_EVER, "--out", "out.obj"]) == 143
    assert (files(), signal.getsignal(signal.SIGTERM)) == (["scene.toml"], signal.SIG_DFL)


def test_a_terminated_sweep_leaves_no_worker():
    terminate_when(multiprocessing.active_children)
    words = "--vary", "world.drag=1,2", "--threads", "1", "--out", "out.csv"
    assert main(["sweep", "scene.toml", *FOR_EVER, *words]) == 143
    assert (files(), multiprocessing.active_children()) == (["out.csv", "scene.toml"], [])


def test_a_signal_that_a_library_swallows_comes_again_and_spares_the_clearing_up(monkeypatch):
    monkeypatch.setattr("drapelab.app.errors._REPEAT_AFTER", 0.02)
    with pytest.raises(TerminatedError), unwinding_on_signals():
        with suppress(TerminatedError):
            signal.raise_signal(signal.SIGTERM)
        try:
            time.sleep(60)
        finally:
            time.sleep(0.1)
            Path("cleared").touch()
    assert "cleared" in files()


@pytest.mark.parametrize("words", [["run", "scene.toml", "--frames", "0", "--json"], ["--help"]])
@pytest.mark.parametrize("cause", ["No space left on device", "Broken pipe"])
def test_output_that_cannot_be_written_is_one_sentence(words, cause, monkeypatch, capsys):
    reading, writing = os.pipe()
    os.close(reading)
    if cause != "Broken pipe":
        os.close(writing)
        writing = (
            os.open("/dev/full", os.O_WRONLY) if sys.platform == "linux" else pytest.skip("no /dev/full")
        )
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", io.TextIOWrapper(io.BufferedWriter(io.FileIO(writing, "w"))))
        assert main(words) == 2
    assert capsys.readouterr().err == f"drapelab: standard output cannot be written: {cause}\n"


def test_names_stay_distinct_in_every_export():
    from pxr import Usd

    for name in ("a b.obj", "a_b.obj", "out.usda"):
        assert main(["run", "scene.toml", "--frames", "0", "--out", name]) == 0
    lines = Path("a b_0000.obj").read_text(encoding="utf-8").splitlines()
    objects = [line[2:] for line in lines if line.startswith("o ")]
    assert objects == ["a_b_3", "a_b", "a_b_4", "a_b_2", "布", "料"]
    assert len(list(Path().glob("*.mtl"))) == 2
    stage = Usd.Stage.Open("out.usda")
    prims = {prim.GetDisplayName(): prim.GetName() for prim in stage.GetDefaultPrim().GetChildren()}
    assert (tuple(prims), prims["a_b"]) == (NAMES, "a_b")


def test_a_glyph_that_the_bundled_font_lacks_comes_from_an_installed_one(opengl, monkeypatch):
    """matplotlib's own font stands in for the system's, and Armenian for Chinese."""
    installed = [__file__, str(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"))]
    monkeypatch.setattr(fonts, "_installed", lambda: installed)
    monkeypatch.setattr(fonts, "_font_with", fonts._font_with.__wrapped__)
    with OffscreenRenderer((64, 64)):
        regular, bold = imgui.get_io().fonts.fonts
        assert not regular.is_glyph_in_font(ord("Ա"))
        assert drawable("Ա布") == "Ա布"
        assert regular.is_glyph_in_font(ord("Ա")) and bold.is_glyph_in_font(ord("Ա"))
