"""What a person sees at a terminal, and what a pipe does not."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest
from click.shell_completion import BashComplete

from seqrisk.cli.main import cli
from seqrisk.estimation.result import Caveat
from seqrisk.report import terminal
from tests.report.samples import full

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


def test_an_unreliable_result_leads_with_its_verdict(capsys):
    warning = Caveat("weak-context", "Context says too little.", "unreliable")
    result = replace(full(), warnings=[warning], slices=(), checks=())
    terminal.show(*terminal.result_parts(result))
    printed = capsys.readouterr().out
    assert printed.index("Trust: unreliable") < printed.index("Do not rely") < printed.index("86.0")
    assert "costliest words" not in printed
    terminal.show(*terminal.result_parts(result, details=True))
    assert "costliest words" in capsys.readouterr().out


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
