"""Run scripts, and the `python` and `sh` snippets of a page, as a user would."""

import os
import re
import subprocess
import sys
from itertools import groupby
from pathlib import Path

SNIPPET = re.compile(r"^```(python|sh)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def run(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        command, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_snippets(page, folder, request):
    """A page's Python snippets share their variables, until a shell snippet comes between."""
    snippets = SNIPPET.findall(page.read_text())
    if any(re.search(r"\bdata/(pos|ner|lang|digits)", code) for _, code in snippets):
        (folder / "data").symlink_to(request.getfixturevalue("shared") / "corpora")
    (folder / "corpora").symlink_to(Path(__file__).parents[1] / "corpora")
    if any("spacy:en_core_web_sm" in code for _, code in snippets):
        from tests.foreign import english_pipeline

        if Path(pipeline := english_pipeline()).is_dir():  # spaCy also looks for a folder.
            (folder / "en_core_web_sm").symlink_to(pipeline)
    for language, group in groupby(snippets, key=lambda snippet: snippet[0]):
        interpreter = [sys.executable, "-c"] if language == "python" else ["bash", "-ec"]
        run([*interpreter, "\n".join(code for _, code in group)], folder)
