"""What a person sees at a terminal, and what a pipe does not."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest
from click.shell_completion import BashComplete

from seqrisk import Gate, Ranking, to_html
from seqrisk.cli.main import cli
from seqrisk.estimation.result import Caveat, Metric, Slice
from seqrisk.monitoring.history import Run
from seqrisk.report import terminal
from tests.report.samples import bare, full
from tests.report.test_page import Parsed

ENVIRONMENT = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2]), "TERM": "xterm"}
ESTIMATE = [sys.executable, "-m", "seqrisk", "estimate", "model", "noisy.conll", "--method", "dev"]
ESTIMATE += ["--dev", "dev.conll"]


def test_words_are_printed_literally(capsys):
    terminal.show(*terminal.result_parts(full("[red]:cat:\x1b[2J"), details=True))
    printed = capsys.readouterr().out
    assert "[red]:cat:\\x1b[2J" in printed
    assert "\x1b" not in printed


@pytest.mark.slow
def test_progress_shows_on_a_terminal_and_not_in_a_pipe(run):
    reader, writer = pytest.importorskip("pty").openpty()
    with subprocess.Popen(ESTIMATE, stdout=subprocess.PIPE, stderr=writer, env=ENVIRONMENT) as job:
        os.close(writer)
        shown = b""
        with suppress(OSError):  # Linux signals the end of a terminal with an error.
            while data := os.read(reader, 4096):
                shown += data
        printed = job.stdout.read()
    os.close(reader)
    piped = subprocess.run(ESTIMATE, capture_output=True, env=ENVIRONMENT)
    assert b"Estimating" in shown
    assert (piped.stdout, piped.stderr) == (printed, b"")


@pytest.mark.slow
def test_a_failed_gate_survives_a_reader_that_has_left(run):
    reader, writer = os.pipe()
    os.close(reader)
    gated = [*ESTIMATE, "--fail-under", "accuracy=1"]
    assert subprocess.run(gated, stdout=writer, env=ENVIRONMENT).returncode == 1
    os.close(writer)


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_bash_completes_commands_options_and_choices(tmp_path):
    launcher = tmp_path / "seqrisk"
    launcher.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m seqrisk "$@"\n')
    launcher.chmod(0o755)
    script = """
        eval "$(seqrisk completion bash)"
        for line in "est" "estimate m f --fail-u" "estimate m f --method ju"; do
            COMP_WORDS=(seqrisk $line) COMPREPLY=()
            COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
            _seqrisk_completion seqrisk
            echo "${COMPREPLY[@]}"
        done
    """
    environment = {**ENVIRONMENT, "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    ran = subprocess.run(["bash", "-c", script], capture_output=True, text=True, env=environment)
    assert ran.stdout.split() == ["estimate", "--fail-under", "judge"]


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_get_their_own_script(run, shell):
    assert f"_SEQRISK_COMPLETE={shell}_complete" in run(f"completion {shell}").out


def test_completion_does_not_stop_at_a_misplaced_file():
    complete = BashComplete(cli, {}, "seqrisk", "_SEQRISK_COMPLETE")
    found = complete.get_completions(["estimate", "m", "--dev", "d", "f", "g"], "--fail-u")
    assert [item.value for item in found] == ["--fail-under"]


def printed(capsys, result, details=False):
    terminal.show(*terminal.result_parts(result, details))
    return capsys.readouterr().out


@pytest.mark.parametrize(
    ("message", "step"),
    [
        ("Give --dev, or label a sample.", "--dev DEV"),
        ("Name an encoder.", "--encoder auto"),
        ("Label a sample; an encoder will not do.", "--budget 500"),
    ],
)
@pytest.mark.parametrize("slices", [(), full().slices])
def test_an_unreliable_result_shows_no_figure_but_its_errors_and_a_step(
    capsys, message, step, slices
):
    warnings = [Caveat("cannot-know", message, "unreliable"), Caveat("from-the-future", "New.")]
    result = replace(full(), warnings=warnings, slices=slices, dev={})
    result = Gate(fail_under={"accuracy": 0.9}).apply(result)
    shown = printed(capsys, result, details=True)
    page = Parsed(to_html(result, history=[Run(datetime.now(UTC), "", result)])).text
    for view in shown, page, str(result), repr(result), result._repr_html_():
        assert "unreliable" in view
        assert not re.search(r"86\.0|0\.86|88\.7", view)
    assert "costliest words" in shown
    assert "Doubtful sentences" in page
    assert step in shown
    assert step in page
    assert result.to_dict()["metrics"]["accuracy"]["value"] == 0.86


def test_token_accuracy_is_a_detail_for_entities_and_the_component_is_named(capsys):
    metrics = {"f1": Metric(0.5, 0.4, 0.6), **full().metrics}
    result = replace(full(), metrics=metrics, slices=(), checks=(), provenance={"component": "ner"})
    brief = printed(capsys, result)
    assert "The component graded is ner." in brief
    assert "predicted  expected" in brief
    assert "log loss" not in brief + str(result)
    assert "log loss" in printed(capsys, result, details=True)


def test_documents_are_ranked_by_a_count_and_a_broken_one_is_named(capsys):
    metrics = {"accuracy": Metric(0.123, 0, 1)}
    slices = [
        Slice("calm", 20, metrics, "unreliable", ["small-sample"], 1.0),
        Slice("odd", 30, metrics, "unreliable", ["tagger-broken"], 3.0),
    ]
    result = replace(full(), sliced_by="document", slices=slices)
    result = Gate(require_trust="caution").apply(result)
    rows = [line.split() for line in printed(capsys, result).splitlines()]
    assert ["1", "odd", "30", "3.0", "75%", "tagger-broken"] in rows
    assert ["2", "calm", "20", "1.0", "100%"] in rows
    for view in printed(capsys, result), to_html(result), str(result):
        assert "broken on 1 of 2 slices: odd" in view
        assert "12.3" not in view


def test_a_ranking_without_a_best_names_none(capsys, monkeypatch):
    monkeypatch.setattr(Ranking, "best", None)
    monkeypatch.setattr(Ranking, "is_labelled", False)
    results = {"a": bare(0.777, "unreliable"), "b": bare(0.5)}
    ranking = Ranking("accuracy", results, {"b": Metric(0.277, 0, 1)})
    terminal.show(*terminal.ranking_parts(ranking))
    for view in capsys.readouterr().out, Parsed(to_html(ranking)).text:
        assert "does not show which is best" in view
        assert "50.0%" in view
        assert not re.search(r"[27]7\.7|Best:", view)


@pytest.mark.parametrize(
    ("method", "details", "shown"),
    [("judge", False, False), ("judge", True, True), ("labels", False, True)],
)
def test_why_the_judge_was_chosen_is_a_detail(capsys, method, details, shown):
    terminal.show(*terminal.result_parts(replace(full(), method=method), details))
    assert ("Chosen for walks." in capsys.readouterr().out) is shown


def test_details_print_every_table(capsys):
    terminal.show(*terminal.result_parts(full(), details=True))
    starts = [line.split()[:2] for line in capsys.readouterr().out.splitlines()]
    for header in ["type", "predicted"], ["tag", "predicted"], ["likely", "tagged"]:
        assert header in starts


@pytest.mark.parametrize("method", ["judge", "atc"])
def test_why_a_method_was_passed_over_is_left_to_the_details(capsys, method):
    result = replace(full(), method=method, reason="Not the tensor method.")
    for details in False, True:
        terminal.show(*terminal.result_parts(result, details))
        assert (result.reason in capsys.readouterr().out) is details
    assert result.to_dict()["reason"] == result.reason
