"""A scene written over its own text."""

import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from drapelab import Scene
from drapelab.scenes.schema.editing import with_entry, without_entry
from drapelab.scenes.schema.saving import as_toml
from drapelab.scenes.schema.scene import bundled_names, data_of, load_scene, raw_of, text_of, with_keys
from support import quick

TEXT = '''# My scene
description = """
[[cloth]] is not a table here"""

# The sheet
[[cloth]]
name = "sheet"   # its name
resolution = 4
[cloth.material]
bend = 1e-5  # measured

# The ball
[[collider]]
shape = 'sphere'

# The rope
[[rope]]
points = [
  [0, 1, 0],  # top
  [0, 2, 0],
]

# The floor
[[collider]]
shape = "plane"
'''


def scene_of(text):
    return Scene(**tomllib.loads(text))


def test_only_what_changed_is_rewritten():
    changed = with_keys(
        scene_of(TEXT), {"sheet.material.bend": 0.5, "sheet.resolution": 9, "collider.radius": 2}
    )
    expected = (
        TEXT.replace("1e-5", "0.5").replace("= 4", "= 9").replace("'sphere'\n", "'sphere'\nradius = 2\n")
    )
    assert as_toml(raw_of(changed), TEXT) == expected
    assert as_toml(raw_of(changed), TEXT.replace("\n", "\r\n")) == expected.replace("\n", "\r\n")


def test_a_removed_entry_takes_its_own_comment_and_no_other():
    text = as_toml(raw_of(without_entry(scene_of(TEXT), "collider")), TEXT)
    comments = [line[line.index("#") :] for line in text.splitlines() if "#" in line]
    assert comments == [
        "# My scene",
        "# The sheet",
        "# its name",
        "# measured",
        "# The rope",
        "# top",
        "# The floor",
    ]


@pytest.mark.parametrize("name", bundled_names())
def test_a_bundled_scene_is_the_same_over_its_text_and_afresh(name):
    scene = load_scene(name)
    assert as_toml(raw_of(scene), text_of(scene)) == text_of(scene)
    assert tomllib.loads(as_toml(raw_of(scene))) == raw_of(scene)


SCATTERED = """collider = [{ shape = "plane" }]
world.drag = 1 # kept
[solver]
[[rope]]
points = [[0,0,0],[1,0,0]]
[solver.vbd]
substeps = 2
"""
EDITS = [
    lambda scene: with_entry(scene, "collider", {"shape": "box", "size": [1, 2, 3]})[0],
    lambda scene: with_entry(scene, "cloth", {"pins": [{"top": 0.1}], "colour": None})[0],
    lambda scene: (
        without_entry(scene, next(iter(data_of(scene).colliders))) if data_of(scene).colliders else scene
    ),
    lambda scene: with_keys(scene, {"world.air.wind": [1, 0, 0], "solver.vbd.substeps": 7}),
    lambda scene: with_keys(scene, {"rope.material": "chain", "world": None, "solver.substeps": 3}),
    lambda scene: with_keys(scene, {"title": 'a "b"\n[[rope]] \\ é', "rope.material.bend": 1}),
]


@quick
@given(st.sampled_from([TEXT, SCATTERED]), st.lists(st.sampled_from(EDITS), max_size=5))
def test_any_edits_are_read_back_as_they_were_made(text, edits):
    scene = scene_of(text)
    for edit in edits:
        scene = edit(scene)
        text = as_toml(raw_of(scene), text)
        assert data_of(scene_of(text)).model_dump() == data_of(scene).model_dump()


@pytest.mark.parametrize(
    ("text", "changes"),
    [
        ("[[cloth]]\nmaterial.bend = 1e-5 # a\nmaterial.density = 0.2\n", {"cloth.material.preset": "denim"}),
        ("[[cloth]]\npins = [\n { vertices = [0] }, # a\n]\n", {"cloth.pins": [{"vertices": [1]}]}),
        ("[world]\n[[cloth]]\n[world.air] # a\ngusts = 1\n", {"cloth.scale": 2}),
    ],
)
def test_a_comment_outlasts_the_value_that_it_was_in(text, changes):
    scene = with_keys(scene_of(text), changes)
    saved = as_toml(raw_of(scene), text)
    assert (saved.count("# a"), tomllib.loads(saved)) == (1, raw_of(scene))


def test_notes_at_the_end_outlast_the_last_entry():
    text = TEXT + "\n# To do: more\n"
    assert as_toml(raw_of(without_entry(scene_of(text), "collider2")), text).endswith("\n\n# To do: more\n")
