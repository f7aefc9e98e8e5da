"""What users stored with release 1 opens whole. Later releases may add keys, arrays and columns."""

import csv
import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from drapelab import Scene, Simulation, load_scene
from drapelab.app.cli import main
from drapelab.app.editing.document import Document
from drapelab.app.session.readings import QUANTITIES
from drapelab.app.session.recording import read_recording, write_recording
from drapelab.app.window.settings import read_settings, settings_file, write_settings

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # The meshes need repairs on purpose.

STORED = Path(__file__).with_name("release_1")
WITH_ARRAYS = ["cloth", "soft", "rope", "rigid", "colliders", "defaults", "generators", "imports"]
SCENES = [*WITH_ARRAYS, "presets", pytest.param("conforming", marks=pytest.mark.long)]
MILLIMETRE = 1e-3


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A copy, so that no test can write over a stored file. The working folder is elsewhere."""
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(STORED, tmp_path / "stored")


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def assert_holds(found, stored, key=""):
    """Every stored value is there. A table may have gained keys."""
    if isinstance(stored, dict):
        for name, value in stored.items():
            assert name in found, f"{key}.{name} is lost"
            assert_holds(found[name], value, f"{key}.{name}")
    elif isinstance(stored, list):
        assert len(found) == len(stored), key
        for index, value in enumerate(stored):
            assert_holds(found[index], value, f"{key}[{index}]")
    else:
        assert found == stored, key


def assert_read_as_then(scene, name, **changed):
    """The JSON file has what release 1 read, with its defaults and its presets' values."""
    then, sim = read_json(STORED / "scenes" / f"{name}.json") | changed, Simulation(scene)
    keys = {key: sim.get(key) for key in then["keys"]}
    now = {"title": scene.title, "description": scene.description, "bodies": sim.bodies, "keys": keys}
    assert_holds(now, then)


def assert_array_as_then(now, then, key, **tolerances):
    assert now.shape == then.shape, key
    assert now.dtype.kind == then.dtype.kind, key
    if then.dtype.kind == "f":
        assert_allclose(now, then, err_msg=key, **tolerances)
    else:
        assert_array_equal(now, then, err_msg=key)


def assert_starts_as_then(sim, arrays):
    """The arrays are named BODY/MEMBER. A cage keeps its numbering, but may fit a little otherwise."""
    for key, then in arrays.items():
        name, member = key.split("/")
        tolerances = {"rtol": 1e-5, "atol": 0 if member == "mass" else 1e-6}
        if "cage" in name:
            tolerances = {"rtol": 0.05} if member == "mass" else {"rtol": 0, "atol": MILLIMETRE}
        assert_array_as_then(getattr(sim.body(name), member), then, key, **tolerances)


@pytest.mark.parametrize("name", SCENES)
def test_every_value_of_a_scene_arrives(name, folder):
    assert_read_as_then(load_scene(folder / "scenes" / f"{name}.toml"), name)


@pytest.mark.parametrize("is_over_its_text", [True, False], ids=["over its text", "afresh"])
@pytest.mark.parametrize("name", SCENES)
def test_a_scene_is_saved_whole(name, is_over_its_text, folder, monkeypatch):
    monkeypatch.chdir(folder / "scenes")
    path = Path(f"{name}.toml")
    edited = Scene(**tomllib.loads(path.read_text(encoding="utf-8")) | {"title": "Edited"})
    opened = load_scene(path) if is_over_its_text else edited
    Document(opened, opened).save(edited, Path("saved.toml"), overwrite=False)
    assert_read_as_then(load_scene("saved.toml"), name, title="Edited")


@pytest.mark.parametrize("name", [*WITH_ARRAYS, "default-cage"])
def test_bodies_keep_their_vertex_order_and_their_start(name):
    with np.load(STORED / "scenes" / f"{name}.npz") as arrays:
        assert_starts_as_then(Simulation(load_scene(STORED / "scenes" / f"{name}.toml")), arrays)


@pytest.mark.parametrize("file", ["rag.obj", "patch.ply", "wedge.ele"])
def test_a_mesh_file_opens_on_its_own_as_it_did(file):
    with np.load(STORED / "bare-meshes.npz") as stored:
        arrays = {key.removeprefix(f"{file}/"): stored[key] for key in stored if key.startswith(file)}
    assert arrays
    assert_starts_as_then(Simulation(load_scene(STORED / "meshes" / file)), arrays)


def test_a_recording_is_saved_whole(folder):
    write_recording(read_recording(str(folder / "every-edit.drape")), folder / "saved.drape")
    saved, stored = read_json(folder / "saved.drape"), read_json(STORED / "every-edit.drape")
    assert saved["format"] >= stored.pop("format")
    assert_holds(saved, stored)


def surface_of(arrays):
    """A point between two tets may ride on either, so only its place is compared."""
    corners = arrays["boot/positions"][:, arrays["boot/surface_corners"]]
    return np.einsum("fscx,sc->fsx", corners, arrays["boot/surface_weights"])


def test_a_recording_replays_to_the_stored_result(folder, capsys):
    assert main(["run", str(folder / "every-edit.drape"), "--every", "3", "--out", "now.npz", "--json"]) == 0
    # Only the edits of single panes and of the methods give the first pane this budget.
    summary = {"solver": "xpbd", "substeps": 48, "iterations": 2, "frames": 30, "vertices": 41}
    assert_holds(json.loads(capsys.readouterr().out), summary)

    with np.load("now.npz") as now, np.load(STORED / "every-edit.npz") as then:
        assert set(then) <= set(now)
        assert now["format"] >= then["format"]
        assert_allclose(surface_of(now), surface_of(then), rtol=0, atol=MILLIMETRE)
        tolerances = {
            "positions": {"rtol": 0, "atol": MILLIMETRE},
            "orientation": {"rtol": 0, "atol": 0.005},
            "mass": {"rtol": 0.05},
        }
        for key in set(then) - {"format", "boot/surface_corners", "boot/surface_weights"}:
            assert_array_as_then(now[key], then[key], key, **tolerances.get(key.rpartition("/")[2], {}))


def test_settings_are_found_read_and_saved_whole(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_config_path", lambda name, **_: tmp_path / name)
    (tmp_path / "drapelab").mkdir()
    shutil.copy(STORED / "settings.json", tmp_path / "drapelab")
    stored = read_json(STORED / "settings.json")
    del stored["format"]

    settings = read_settings(settings_file())
    assert not settings.model_extra  # A setting that is not known would be kept, but not used.
    assert_holds({key: getattr(settings, key) for key in stored}, stored)
    assert set(settings.plots) <= set(QUANTITIES)

    write_settings(settings, tmp_path / "saved.json")
    assert_holds(read_json(tmp_path / "saved.json"), stored)


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_a_sweep_resumes_with_only_the_run_that_it_lacks(folder):
    path, stored = folder / "sweep.csv", rows_of(STORED / "sweep.csv")
    first, *others = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join([first, *others[1:]]))

    words = ["sweep", str(folder / "sweep.toml"), "--out", str(path), "--frames", "4", "--threads", "1"]
    words += ["--solver", "xpbd", "--substeps", "8", "--iterations", "2", "--device", "cpu"]
    words += ["--set", "world.drag=2.5", "--vary", "patch.look=plain,net"]
    words += ["--vary", "world.gravity=[0,-1.62,0],[0,-1e6,0],[0,1]", "--vary", "patch.recentre=true"]
    assert main(words) == 0

    *kept, added = rows_of(path)
    assert_holds(kept, stored[1:])
    measured = {"ms_per_frame", "max_strain", "mean_strain", "lowest", "message"}
    assert_holds(added, {key: value for key, value in stored[0].items() if key not in measured})
    assert float(added["lowest"]) == pytest.approx(float(stored[0]["lowest"]), abs=MILLIMETRE)
