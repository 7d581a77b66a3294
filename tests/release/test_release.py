"""What was written against a release, or stored by it, still works.

Everything under `fixtures/release-*` was copied from that release or written by it, and is frozen.
"""

import hashlib
import json
import sys
from pathlib import Path

import pytest

import seqrisk
from seqrisk.taggers.encoder import frozen
from tests.programs import run, run_snippets
from tests.release.surface import surface
from tests.taggers.encoder.fakes import letters

FIXTURES = Path(__file__).parents[1] / "fixtures"
RELEASES = sorted(FIXTURES.glob("release-*"))
RELEASE = FIXTURES / "release-0.1.0"
RESULTS = json.loads((RELEASE / "estimators" / "results.json").read_text())


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_no_released_fixture_has_changed(release):
    """Models, results, histories and label requests are opened by their own modules' tests."""
    for line in (release / "SHA256SUMS").read_text().splitlines():
        digest, name = line.split()
        assert hashlib.sha256((FIXTURES / name).read_bytes()).hexdigest() == digest, name


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_every_released_name_argument_and_flag_is_still_there(release):
    """Each release lists what it added."""
    assert set((release / "surface.txt").read_text().splitlines()) - surface() == set()


@pytest.mark.parametrize("name", RESULTS)
def test_a_released_estimator_still_estimates(name, monkeypatch, tmp_path):
    monkeypatch.setenv("SEQRISK_CACHE", str(tmp_path))
    monkeypatch.setattr(frozen, "open_encoder", lambda name, runtime: letters())
    folder, then = RELEASE / "estimators", RESULTS[name]
    given = folder / "tagger.seqrisk", folder / "new.conll"
    now = seqrisk.estimate(*given, estimator=folder / f"{name}.estimator")
    assert (now.method, now.dev) == (then["method"], pytest.approx(then["dev"]))
    assert set(then["keys"]) <= set(now.to_dict())
    assert list(now.metrics) == list(then["metrics"])
    headline = now.metrics[now.headline]
    assert headline.low <= then["metrics"][now.headline] <= headline.high


@pytest.mark.slow
@pytest.mark.parametrize("example", sorted(RELEASE.glob("examples/*.py")), ids=lambda p: p.stem)
def test_a_released_example_runs(example, tmp_path):
    assert run([sys.executable, example], tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("page", sorted(RELEASE.glob("snippets/*.md")), ids=lambda p: p.stem)
def test_released_snippets_run(page, tmp_path, request):
    run_snippets(page, tmp_path, request)
