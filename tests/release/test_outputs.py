"""Every command gives what the release gave, to within rounding."""

import json
import shutil
from pathlib import Path

import pytest

from tests.release.outputs import READING, STORING, output_of

RELEASE = Path(__file__).parents[1] / "fixtures" / "release-0.2.0"
RECORDED = json.loads((RELEASE / "outputs.json").read_text())
JUDGED = ("judge", "saved-judge", "sample", "labels", "compare", "tag-correct")
EXACT = {"schema", "method", "tokens", "level", "interval", "dev", "composition", "provenance"}


def differences(now, then, path=""):
    """Yield where `now` departs from `then`. It may have further keys."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key in then:
            yield from differences(now.get(key), then[key], f"{path}.{key}")
    elif isinstance(then, list) and isinstance(now, list) and len(now) == len(then):
        for n, pair in enumerate(zip(now, then, strict=True)):
            yield from differences(*pair, f"{path}[{n}]")
    elif now != (pytest.approx(then, rel=1e-5, abs=2e-6) if isinstance(then, float) else then):
        yield f"{path}: {now!r}, not {then!r}"


def assert_agrees(now, then):
    """The formula is another, so the two intervals need only overlap."""
    assert now.keys() >= then.keys() - {"changes"}
    for key in then.keys() & EXACT:
        assert list(differences(now[key], then[key])) == []
    for name, old in then.get("metrics", {}).items():
        new = now["metrics"][name]
        assert max(new["low"], old["low"]) <= min(new["high"], old["high"]), name
    for pair in zip(now.get("ranking", ()), then.get("ranking", ()), strict=True):
        assert_agrees(*pair)


@pytest.mark.parametrize("name", RECORDED)
def test_a_command_gives_the_released_output(name, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASE, tmp_path / "release"))
    Path("request.csv").unlink()
    now, then = output_of((STORING | READING)[name]), RECORDED[name]
    if name == "saved-tensor":  # Slices no longer move the whole text's figures.
        then = then | {
            "printed": RECORDED["tensor"]["printed"] | {"slices": then["printed"]["slices"]}
        }
    if name.startswith("adapt"):  # Students learn in another way now, so only the outcome is kept.
        assert now["printed"].keys() >= then["printed"].keys()
        outcome = {key: then["printed"][key] for key in ("schema", "method", "tokens", "labels")}
        then = {"exit": then["exit"], "printed": outcome}
    if name.startswith(JUDGED):
        assert now["exit"] == then["exit"]
        assert_agrees(now["printed"], then["printed"])
    else:
        assert list(differences(now, then)) == []
    if name.startswith("saved-judge"):  # The stored panel itself says just what it did.
        for key in "weights", "members", "differing":
            found = (result["printed"]["diagnostics"][key] for result in (now, then))
            assert next(found) == pytest.approx(next(found), abs=1e-3)
