import json
from dataclasses import dataclass

import pytest
from click.testing import CliRunner

import seqrisk
from seqrisk.cli.main import cli
from tests import toy


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(scope="session")
def train():
    return toy.corpus(400, seed=1)


@pytest.fixture(scope="session")
def dev():
    return toy.corpus(300, seed=2)


@pytest.fixture(scope="session")
def model(train):
    return seqrisk.CRF.fit(train, iterations=30)


@pytest.fixture
def run(tmp_path, monkeypatch, model, train, dev):
    """Run a command line in a folder with a model, its labelled text, and two new texts."""
    monkeypatch.chdir(tmp_path)
    model.save("model")
    texts = {"calm": toy.corpus(300, seed=3), "noisy": toy.corpus(300, seed=4, noise=0.9)}
    for name, corpus in {"train": train, "dev": dev, **texts}.items():
        toy.write(tmp_path / f"{name}.conll", corpus)

    def run(line):
        result = CliRunner().invoke(cli, line.split(), catch_exceptions=False)
        return Ran(result.exit_code, result.stdout, result.stderr)

    return run
