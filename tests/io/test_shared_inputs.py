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


def test_each_reads_as_expected(shared):
    for name, expected in json.loads((shared / "inputs/expected.json").read_text()).items():
        corpus, told = read_and_told(shared / "inputs" / name, expected.get("column"))
        if "error_mentions" in expected:
            assert corpus is None, name
            assert all(words in told for words in expected["error_mentions"]), name
        elif name in MESSAGES:
            assert expected["or_a_clear_message"]
            assert MESSAGES[name] in told
        else:
            assert corpus is not None, told
            rows = zip(corpus, corpus.tags(), strict=True)
            pairs = [[list(pair) for pair in zip(*row, strict=True)] for row in rows]
            assert pairs == expected["sentences"], name
            found = entities(corpus.tagset, corpus.tag_ids, corpus.offsets).tolist()
            first, listed = corpus.offsets, expected.get("entities", [])
            assert found == [(first[s] + a, first[s] + b, t) for s, a, b, t in listed], name


def test_each_scores_as_expected(shared, monkeypatch):
    monkeypatch.chdir(shared / "inputs")
    cases = json.loads((shared / "inputs/expected.json").read_text()).values()
    for figures in [case["score"] for case in cases if "score" in case]:
        command = figures.pop("command")
        run = CliRunner().invoke(cli, [*shlex.split(command)[1:], "--json"])
        metrics = json.loads(run.stdout)["metrics"]
        assert {m: metrics[m]["value"] for m in figures} == pytest.approx(figures, abs=1e-4), (
            command
        )
