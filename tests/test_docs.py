"""The manual agrees with the product."""

import re
import shlex
from pathlib import Path

import pytest

from drapelab.app.cli import main
from drapelab.app.cli.arguments import COMMANDS
from drapelab.scenes.schema.scene import bundled_names

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
TEXTS = {name: path.read_text(encoding="utf-8") for name, path in PAGES.items()}
EXAMPLES = re.findall(
    r"^drapelab ((?:run|render|compare|sweep|claim) [^#\n]*)", "\n".join(TEXTS.values()), re.MULTILINE
)


@pytest.mark.parametrize("example", EXAMPLES)
def test_example_commands_run(example, tmp_path, monkeypatch, request):
    if example.startswith(("render", "compare")):
        request.getfixturevalue("opengl")
    monkeypatch.chdir(tmp_path)
    assert main(shlex.split(example)) == 0
    assert [path.name for path in tmp_path.iterdir()] == re.findall(r"--out (\S+)", example)


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)])
def test_every_flag_is_documented(command, capsys):
    with pytest.raises(SystemExit):
        main([*command, "--help"])
    flags = set(re.findall(r"--[a-z]+", capsys.readouterr().out)) - {"--help", "--version"}
    assert flags <= set(re.findall(r"--[a-z]+", TEXTS["command-line.md"]))


def test_every_scene_and_page_is_listed():
    assert re.findall(r"^\| `(\w+)` \|", TEXTS["scenes.md"], re.MULTILINE) == bundled_names()
    assert set(re.findall(r"\(docs/([\w-]+\.md)", TEXTS["README.md"])) == set(PAGES) - {"README.md"}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", TEXTS[page])
    assert [target for target in targets if not (PAGES[page].parent / target).exists()] == []
