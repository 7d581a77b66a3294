import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta, timezone

import pytest

from seqrisk import InputError, SeqriskWarning, append_history, read_history
from tests.report.samples import bare, full


@pytest.fixture
def path(tmp_path):
    append_history(tmp_path / "runs.jsonl", bare(0.5), name="first")
    return tmp_path / "runs.jsonl"


def test_a_run_keeps_its_figures_and_none_of_the_text(path):
    result, before = full("confidential"), path.read_bytes()
    noon = datetime(2026, 3, 1, 12, tzinfo=timezone(timedelta(hours=2)))
    append_history(path, result, name="café\nmenu", time=noon)

    _, run = read_history(path)
    assert (run.name, run.time) == ("café\nmenu", datetime(2026, 3, 1, 10, tzinfo=UTC))
    for name in ("method", "tokens", "metrics", "dev", "trust", "checks", "provenance"):
        assert getattr(run.result, name) == getattr(result, name)
    assert path.read_bytes().startswith(before)
    assert b"confidential" not in path.read_bytes()


@pytest.mark.parametrize("old", ["0.5,", '"first"', '"accuracy"', '"time"'])
def test_a_damaged_line_is_kept_and_skipped(path, old):
    line = path.read_text()
    damaged = line + line.replace(old, "null," if "," in old else '"x"\\') + line[:60]
    path.write_text(damaged)
    append_history(path, bare(0.7))
    with pytest.warns(SeqriskWarning, match="line 2 is damaged and, like 1 more"):
        runs = read_history(path)
    assert [run.result.metrics["accuracy"].value for run in runs] == [0.5, 0.7]
    assert path.read_text().startswith(damaged)


def test_a_newer_version_is_refused(path):
    path.write_text(json.dumps({**json.loads(path.read_text()), "version": 99}))
    with pytest.raises(InputError, match=r"runs\.jsonl:1: a newer seqrisk"):
        read_history(path)


def test_jobs_that_share_a_history_lose_no_lines(path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: append_history(path, bare(), name=str(n)), range(40)))
    assert {run.name for run in read_history(path)} == {"first", *map(str, range(40))}


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_write_that_does_not_fit_leaves_no_part_behind(path):
    before = path.read_bytes()
    script = f"""
import resource
from seqrisk import append_history, read_history
result = read_history({str(path)!r})[0].result
resource.setrlimit(resource.RLIMIT_FSIZE, ({len(before) + 50},) * 2)
append_history({str(path)!r}, result)
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "cannot write" in ran.stderr
    assert path.read_bytes() == before
