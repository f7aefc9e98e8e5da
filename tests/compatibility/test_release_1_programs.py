"""Programs that were written against release 1 still run. Each makes its own assertions."""

import runpy
from pathlib import Path

import pytest

STORED = Path(__file__).with_name("release_1")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.filterwarnings("ignore::UserWarning")  # PBD warns of its drift.
def test_the_python_api():
    runpy.run_path(str(STORED / "python_api.py"))["main"]()


def test_the_command_line():
    runpy.run_path(str(STORED / "command_line.py"))["main"]()


def test_the_commands_that_need_opengl(opengl):
    runpy.run_path(str(STORED / "command_line.py"))["with_opengl"]()
