"""Files as users store, save and mistype them."""

import tomllib
from pathlib import Path

import numpy as np
import pytest

from drapelab import SceneError, Simulation, load_scene
from drapelab.scenes.schema import scene as reader
from drapelab.scenes.schema.scene import data_of

STORED = Path(__file__).with_name("format-1.toml")
STORED_WORLD = STORED.with_name("format-1-world.toml")
TEXT = STORED.read_text(encoding="utf-8")


def assert_read_as_written(written, read, key=""):
    if isinstance(written, dict):
        for name, value in written.items():
            assert_read_as_written(value, read[name], f"{key}.{name}")
    elif isinstance(written, list):
        for index, pair in enumerate(zip(written, read, strict=True)):
            assert_read_as_written(*pair, f"{key}[{index}]")
    elif isinstance(read, tuple):
        assert set(read) == {written}, key
    else:
        assert (read["preset"] if isinstance(read, dict) else read) == written, key


@pytest.mark.parametrize("file", [STORED, STORED_WORLD], ids=lambda file: file.stem)
def test_every_value_of_a_format_1_scene_is_kept(file):
    written = tomllib.loads(file.read_text(encoding="utf-8"))
    assert_read_as_written(written, data_of(load_scene(file)).model_dump())


def test_a_format_1_world_moves_the_same_way():
    sim = Simulation(load_scene(STORED_WORLD))
    assert [len(sim.body(name).positions) for name in sim.bodies] == [18, 42, 7, 1, 1, 1]
    sim.step(30)
    assert sim.body("net").positions[0] == pytest.approx([0, 0.625, 0.15])
    assert sim.body("door").angular_velocity == pytest.approx([0, -0.5, 0], abs=1e-4)
    assert sim.body("ball").positions[0, 1] == pytest.approx(0.1, abs=0.001)


def test_a_format_1_scene_builds_the_same_bodies():
    sim = Simulation(load_scene(STORED))
    assert (sim.solver, sim.substeps, sim.iterations) == ("vbd", 8, 4)
    counts = {name: len(sim.body(name).positions) for name in sim.bodies}
    assert counts == {
        "sheet": 15,
        "cloth2": 4,
        "beam": 30,
        "ball": 125,
        "ring": 72,
        "pyramid": 4,
        "corner": 4,
        "line": 5,
    }
    masses = {
        "sheet": 0.2 * 2 + 0.25 + 5 * 0.5,
        "cloth2": 0.15,
        "beam": 800 * 0.08,
        "pyramid": 1000 * 0.3**3 / 72**0.5,
        "corner": 1000 / 6,
        "line": 0.2 * 4,
    }
    assert {name: sim.body(name).mass.sum() for name in masses} == pytest.approx(masses)
    assert np.flatnonzero(sim.body("sheet").pinned).tolist() == [0, 4, 10, 11, 12, 13, 14]
    assert np.ptp(sim.body("sheet").positions, axis=0) == pytest.approx([1.8, 0, 1])
    assert sim.body("ball").positions.min(axis=0) == pytest.approx([4.75, 0.75, -0.25])
    assert sim.body("ring").positions.max(axis=0) == pytest.approx([7.5, 1.1, 0.5])
    assert sim.body("line").positions[2:].tolist() == [[2, 5, 0], [3, 5, 0], [3, 4, 0]]


SAVED_AS = {
    "byte order mark": "\ufeff" + TEXT,
    "CRLF": TEXT.replace("\n", "\r\n"),
    "no last newline": TEXT.rstrip(),
    "tabs and trailing spaces": TEXT.replace("\n", " \n\t"),
    "floats for integers": TEXT.replace("fps = 50", "fps = 50.0").replace("[0, 2, 0]", "[0.0, 2e0, -0.0]"),
    "capitals in the method": TEXT.replace('"vbd"', '"VBD"'),
    "no format": TEXT.replace("format = 1\n", ""),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_the_way_a_file_was_saved_does_not_matter(tmp_path, form):
    assert SAVED_AS[form] != TEXT
    path = tmp_path / "mon drapé.TOML"
    path.write_bytes(SAVED_AS[form].encode())
    assert data_of(load_scene(path)) == data_of(load_scene(STORED))


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named_as_the_cause(tmp_path, encoding):
    path = tmp_path / "old.toml"
    path.write_bytes(TEXT.encode(encoding))
    with pytest.raises(SceneError, match=r"old\.toml: not UTF-8 text; save"):
        load_scene(path)


def test_a_scene_without_a_title_goes_by_its_file(tmp_path):
    (tmp_path / "flag.toml").write_text("[[cloth]]")
    assert load_scene(tmp_path / "flag.toml").title == "flag"


def test_a_name_is_a_bundled_scene_and_a_path_is_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("tablecloth", "mine"):
        Path(name).write_text('title = "Mine"\n[[cloth]]')
    assert load_scene("tablecloth").title == "Tablecloth"
    assert {load_scene(path).title for path in (Path("tablecloth"), "./tablecloth", "mine")} == {"Mine"}


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    (tmp_path / "flag.toml").write_text("[[cloth]]")
    assert load_scene("~/flag.toml").title == "flag"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("tabelcloth", "unknown scene 'tabelcloth'; did you mean 'tablecloth'?"),
        ("", "unknown scene ''; the choices are"),
        ("absent.toml", "absent.toml: cannot be read: No such file"),
        ("folder", "folder: is a folder"),
        ("folder/", "folder/: is a folder"),
        ("shirt.OBJ", "shirt.OBJ: cannot be read"),
        ("~nobody-by-this-name/a.toml", "cannot be read"),
        ("nul\0.toml", "cannot be read"),
        pytest.param("x" * 5000, "unknown scene", id="long name"),
        pytest.param("x" * 5000 + ".toml", "cannot be read", id="long path"),
        (None, "takes a bundled scene's name or a path, not None"),
    ],
)
def test_what_is_not_a_scene_file(tmp_path, monkeypatch, given, message):
    monkeypatch.chdir(tmp_path)
    Path("folder").mkdir()
    with pytest.raises(SceneError) as refusal:
        load_scene(given)
    assert message in str(refusal.value)


def test_a_file_past_the_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr(reader, "MAX_FILE_BYTES", STORED.stat().st_size - 1)
    with pytest.raises(SceneError, match=r"format-1\.toml: the file is past the limit"):
        load_scene(STORED)
