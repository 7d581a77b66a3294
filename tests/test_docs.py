"""The examples and the docs' `python` and `sh` snippets run, and the docs' links lead somewhere."""

import os
import re
import subprocess
import sys
from itertools import groupby
from pathlib import Path

import pytest

import seqrisk

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
SNIPPET = re.compile(r"^```(python|sh)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def name(path):
    return str(path.relative_to(ROOT))


def run(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        command, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=name)
def test_the_example_runs(example, tmp_path):
    assert run([sys.executable, example], tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if SNIPPET.search(p.read_text())], ids=name)
def test_the_snippets_run(page, tmp_path, request):
    """A page's Python snippets share their variables, until a shell snippet comes between."""
    snippets = SNIPPET.findall(page.read_text())
    if any(re.search(r"\bdata/(pos|ner|digits)", code) for _, code in snippets):
        (tmp_path / "data").symlink_to(request.getfixturevalue("shared") / "corpora")
    for language, group in groupby(snippets, key=lambda snippet: snippet[0]):
        interpreter = [sys.executable, "-c"] if language == "python" else ["bash", "-ec"]
        run([*interpreter, "\n".join(code for _, code in group)], tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!\w+:|#)([^)#\s]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_references_are_complete():
    from seqrisk.cli.main import cli

    commands, api = ((ROOT / "docs" / page).read_text() for page in ("cli.md", "api.md"))
    for command_name, command in cli.commands.items():
        flags = [flag for param in command.params for flag in param.opts if flag.startswith("--")]
        assert f"seqrisk {command_name}" in commands
        assert [flag for flag in flags if not re.search(rf"{flag}(?![\w-])", commands)] == []
    assert [public for public in seqrisk.__all__ if f"`{public}" not in api] == []
