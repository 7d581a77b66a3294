"""A release's public names are still there, and what it stored still opens.

Everything under `fixtures/release-*` was written by that release, and is frozen.
"""

import hashlib
import json
from pathlib import Path

import pytest

import seqrisk
from seqrisk.taggers.encoder import frozen
from tests.release.surface import surface
from tests.taggers.encoder.fakes import letters

FIXTURES = Path(__file__).parents[1] / "fixtures"
RELEASES = sorted(FIXTURES.glob("release-*"))
RELEASE = FIXTURES / "release-0.1.0"
RESULTS = json.loads((RELEASE / "estimators" / "results.json").read_text())
CHANGED = {"seqrisk.adapt(max_dev_loss=0.003)"}  # Defaults whose upgrade step is in the changelog.


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_no_released_fixture_has_changed(release):
    """Models, results, histories and label requests are opened by their own modules' tests."""
    for line in (release / "SHA256SUMS").read_text().splitlines():
        digest, name = line.split()
        assert hashlib.sha256((FIXTURES / name).read_bytes()).hexdigest() == digest, name


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_every_released_name_argument_and_flag_is_still_there(release):
    """Each release lists what it added."""
    assert set((release / "surface.txt").read_text().splitlines()) - surface() <= CHANGED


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
    if now.method == "judge":  # These are migrated to the nearest current form.
        assert headline.low <= seqrisk.score(*given).metrics[now.headline].value <= headline.high
    else:
        assert headline.low <= then["metrics"][now.headline] <= headline.high


def test_a_released_head_without_context_tags_as_it_did(monkeypatch, tmp_path):
    monkeypatch.setenv("SEQRISK_CACHE", str(tmp_path))
    monkeypatch.setattr(frozen, "open_encoder", lambda name, runtime: letters())
    folder = FIXTURES / "release-0.2.0"
    given = folder / "ner.seqrisk", folder / "ner.jsonl"
    now = seqrisk.estimate(*given, estimator=folder / "encoder.estimator")
    for key, then in json.loads((folder / "encoder.json").read_text()).items():
        assert now.diagnostics[key] == pytest.approx(then, abs=1e-3)
