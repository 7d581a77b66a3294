"""The page's next step."""

import re
import shlex
from dataclasses import replace
from html import unescape
from pathlib import Path

import pytest
from click.testing import CliRunner

from seqrisk.cli.main import cli
from seqrisk.estimation.result import Caveat, Change, Composition, Metric, Slice
from seqrisk.report.advice import Invocation, next_steps
from tests import toy
from tests.report.samples import bare

FALLEN = bare(0.8, dev={"accuracy": 0.95})


def warned(code, trust="caution"):
    return replace(FALLEN, warnings=[Caveat(code, "", trust)])


@pytest.mark.parametrize(
    ("result", "titles"),
    [
        (bare(0.94, dev={"accuracy": 0.95}), ["Keep watching"]),
        (FALLEN, ["Adapt"]),
        (warned("large-shift"), ["few labels", "Adapt"]),
        (warned("own-teacher", "unreliable"), ["few labels"]),
        (replace(FALLEN, method="atc"), ["labelled text", "few labels"]),
        (warned("no-dev"), ["labelled text", "few labels", "Adapt"]),
        (warned("tagger-broken", "unreliable"), ["Repair"]),
        (replace(FALLEN, slices=[Slice("", 9, {}, "unreliable", ["tagger-broken"])]), ["Repair"]),
        (warned("repeated-text"), ["repeated", "few labels", "Adapt"]),
        (warned("mixed-language", "unreliable"), ["other languages"]),
        (warned("dev-seen", "unreliable"), ["has not seen"]),
        (replace(warned("labels-skipped", "unreliable"), method="labels"), ["Finish the labels"]),
        (replace(warned("labels-learned", "ok"), method="labels"), ["another round"]),
        (replace(FALLEN, changes=[Change("tagger", "")]), ["new tagger"]),
        (replace(FALLEN, changes=[Change("casing", "")]), ["Prepare the text", "Adapt"]),
    ],
)
def test_the_steps_fit_the_case(result, titles):
    for step, title in zip(next_steps(result, Invocation()), titles, strict=True):
        assert title in step.title


@pytest.mark.parametrize(
    ("codes", "verbs"),
    [
        ("few-entities", "Repair"),
        ("few-entities small-sample tagger-broken", "Repair"),
        ("few-entities casing-differs", "Prepare"),
        ("casing-differs tagger-broken", "Prepare Repair"),
    ],
)
def test_the_owner_of_a_dead_extractor_is_told_neither_to_adapt_nor_to_measure_more(codes, verbs):
    nothing = {"metrics": {"f1": Metric(0, 0, 0.1)}, "composition": Composition({}, 200)}
    warnings = [Caveat(code, "") for code in codes.split()]
    steps = next_steps(replace(FALLEN, warnings=warnings, dev={"f1": 0.8}, **nothing), Invocation())
    assert [step.title.split()[0] for step in steps] == verbs.split()


@pytest.mark.parametrize(
    ("model", "ending"),
    [
        ("spacy:en_core_web_sm", "--encoder auto -o adapted"),
        ("spans:llm:extract", "--into fast -o adapted.model"),
    ],
)
def test_each_kind_of_tagger_gets_its_own_way_to_adapt(model, ending):
    (step,) = next_steps(FALLEN, Invocation(model))
    assert step.commands[0][:3] == ["seqrisk", "adapt", model]
    assert " ".join(step.commands[0]).endswith(ending)


def test_no_output_is_named_like_an_input():
    (step,) = next_steps(FALLEN, Invocation("old/adapted.model"))
    assert step.commands[0][-2:] == ["-o", "adapted2.model"]


def test_the_page_s_command_is_the_user_s_own_and_runs(run):
    text = "it's $(new) <b>  text.conll"
    toy.write(Path(text), toy.corpus(300, seed=4, noise=0.5))
    Path("map.json").write_text('{"PUNCT": "SIGN"}')
    given = ["model", text, "--train", "train.conll", "--dev", "dev.conll", "--seed", "3"]
    given += ["--tag-map", "map.json", "--ignore-tag", "DET"]
    outputs = ["--html", "page.html", "--fail-under", "accuracy=0.99", "--json"]
    assert CliRunner().invoke(cli, ["estimate", *given, *outputs]).exit_code == 1

    shown = re.findall(r"<code>(<span>.*?)</code>", Path("page.html").read_text("utf-8"))
    adapt = shlex.split(unescape(re.sub("</?span>", "", shown[-1])))

    assert adapt == ["seqrisk", "adapt", *given, "-o", "adapted.model"]
    assert CliRunner().invoke(cli, adapt[1:]).exit_code == 0
