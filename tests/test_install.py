"""The package as users get it: light to import, and working outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import seqrisk
from tests import toy

ROOT = Path(__file__).parents[1]


def run(*command, folder, **environment):
    outside = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "NUMBA_CACHE_DIR")}
    done = subprocess.run(
        [*map(str, command)], cwd=folder, env=outside | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_help_loads_no_heavy_library():
    code = "import sys, seqrisk.cli.main; print(*sys.modules)"
    loaded = set(run(sys.executable, "-c", code, folder=ROOT).split())
    assert not loaded & {"numpy", "scipy", "numba", "sklearn", "rich", "jinja2"}


def test_every_public_name_resolves():
    assert all(getattr(seqrisk, name) is not None for name in seqrisk.__all__)


@pytest.mark.slow
def test_the_wheel_works_outside_the_checkout(tmp_path):
    run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, folder=ROOT)
    run(sys.executable, "-m", "venv", "fresh", folder=tmp_path)
    pip, command = tmp_path / "fresh/bin/pip", tmp_path / "fresh/bin/seqrisk"
    run(pip, "install", *tmp_path.glob("*.whl"), folder=tmp_path)
    for seed, part in enumerate(["train", "dev", "new"]):
        toy.write(tmp_path / f"{part}.conll", toy.corpus(600, seed))

    def use(**environment):
        commands = [
            "demo",
            "corpora list",
            "train train.conll -o model",
            "estimate model new.conll --train train.conll --dev dev.conll --html page.html",
        ]
        return "".join(run(command, *c.split(), folder=tmp_path, **environment) for c in commands)

    first = use()
    assert "the truth" in first
    assert "accuracy" in (tmp_path / "page.html").read_text()
    cache_log = use(NUMBA_DEBUG_CACHE="1")
    assert "data loaded" in cache_log
    assert "data saved" not in cache_log, "a second run compiled something"

    if (ROOT / ".git").exists():
        run(
            pip,
            "install",
            "--force-reinstall",
            "--no-deps",
            f"git+{ROOT.as_uri()}",
            folder=tmp_path,
        )
        assert use() == first


@pytest.mark.slow
def test_it_runs_where_no_cache_can_be_written(tmp_path):
    """Files stand where the caches' folders would go, which stops even the superuser."""
    ignore = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(ROOT / "seqrisk", tmp_path / "seqrisk", ignore=ignore)
    for module in list(package.glob("**/__init__.py")):
        (module.parent / "__pycache__").touch()
    (home := tmp_path / "home").touch()
    homeless = {"HOME": str(home), "XDG_CACHE_HOME": str(home)}
    output = run(sys.executable, "-m", "seqrisk", "demo", "--json", folder=tmp_path, **homeless)
    assert json.loads(output)["estimate"]["trust"] == "ok"
    assert not list(tmp_path.glob("**/*.nbi"))
