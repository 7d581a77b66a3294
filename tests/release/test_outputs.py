"""Every command gives what the release gave, to within rounding."""

import json
import shutil
from pathlib import Path

import pytest

from tests.release.outputs import READING, STORING, arithmetic, output_of

RELEASE = Path(__file__).parents[1] / "fixtures" / "release-0.2.0"
RECORDED = json.loads((RELEASE / "outputs.json").read_text())
# These commands train a judge, so their figures are exact only with the same arithmetic.
TRAINING = ("judge", "adapt", "sample", "labels", "compare", "tag-correct")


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
    if "labels" in name:  # The reason now counts the labelled entities.
        for result in then["printed"], *then["printed"].get("ranking", ()):
            result.pop("reason", None)
    if name.startswith(TRAINING) and arithmetic() != (RELEASE / "arithmetic.txt").read_text():
        assert now["printed"].keys() >= then["printed"].keys()
        for metric, bounds in then["printed"].get("metrics", {}).items():
            assert now["printed"]["metrics"][metric] == pytest.approx(bounds, abs=0.02)
        return
    assert list(differences(now, then)) == []
    if name == "sample":
        assert Path("request.csv").read_bytes() == (RELEASE / "request.csv").read_bytes()
