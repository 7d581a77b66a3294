"""The examples and the docs' `python` and `sh` snippets run, and the docs' links lead somewhere."""

import re
import sys
from pathlib import Path

import pytest

import seqrisk
from tests.programs import SNIPPET, run, run_snippets

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def name(path):
    return str(path.relative_to(ROOT))


@pytest.mark.slow
@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=name)
def test_the_example_runs(example, tmp_path):
    assert run([sys.executable, example], tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if SNIPPET.search(p.read_text())], ids=name)
def test_the_snippets_run(page, tmp_path, request):
    run_snippets(page, tmp_path, request)


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.ipynb")), ids=name)
def test_the_notebook_was_executed_and_still_runs(path, tmp_path):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    notebook = nbformat.read(path, 4)
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    nbclient.execute(notebook, cwd=tmp_path)


def test_the_readme_s_excerpts_are_lines_that_run():
    excerpts = re.findall(r"^```bash\n(.*?)^```$", PAGES[0].read_text(), re.DOTALL | re.MULTILINE)
    snippets = "".join(code for page in PAGES for _, code in SNIPPET.findall(page.read_text()))
    assert excerpts
    assert set("".join(excerpts).splitlines()) <= set(snippets.splitlines())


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
