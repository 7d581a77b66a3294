"""The awkward files of the shared folder, each with the result that it should give."""

import json
import shlex
import warnings

import pytest
from click.testing import CliRunner

from seqrisk import InputError, read
from seqrisk.cli.main import cli
from seqrisk.corpus.schemes import entities


def read_and_told(path, column):
    """Return the corpus, or None if it is refused, and all that the user is told."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            return read(path, column=column), " ".join(str(w.message) for w in caught)
        except InputError as error:
            return None, str(error)


MESSAGES = {"nested_layer_last.tsv": "--column", "pubtator.txt": "PubTator"}


def cases(shared):
    lists = (shared / "inputs" / name for name in ("expected.json", "expected_more.json"))
    return [case for path in lists for case in json.loads(path.read_text()).items()]


def test_each_reads_as_expected(shared):
    for name, expected in cases(shared):
        corpus, told = read_and_told(shared / "inputs" / name, expected.get("column"))
        if "error_mentions" in expected:
            assert corpus is None, name
            assert all(words in told for words in expected["error_mentions"]), name
        elif name in MESSAGES:
            assert expected["or_a_clear_message"]
            assert MESSAGES[name] in told
        elif "sentences" in expected:
            assert corpus is not None, told
            rows = zip(corpus, corpus.tags(), strict=True)
            pairs = [[list(pair) for pair in zip(*row, strict=True)] for row in rows]
            assert pairs == expected["sentences"], name
            found = entities(corpus.tagset, corpus.tag_ids, corpus.offsets).tolist()
            first, listed = corpus.offsets, expected.get("entities", [])
            assert "entities" not in expected or found == [
                (first[s] + a, first[s] + b, t) for s, a, b, t in listed
            ], name


def test_each_scores_as_expected(shared, monkeypatch):
    monkeypatch.chdir(shared / "inputs")
    for name, case in cases(shared):
        if case.get("score_refuses"):
            run = CliRunner().invoke(cli, ["score", f"predictions:{name}", name])
            assert (run.exit_code, "ids of predictions" in run.stderr) == (2, True)
        elif figures := case.get("score"):
            run = CliRunner().invoke(cli, [*shlex.split(figures.pop("command"))[1:], "--json"])
            metrics = json.loads(run.stdout)["metrics"]
            found = {metric: metrics[metric]["value"] for metric in figures}
            assert found == pytest.approx(figures, abs=1e-4), name
