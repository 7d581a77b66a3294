"""What to do next about a result, with commands that repeat the user's own."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import TypeAlias

from seqrisk.estimation.result import Result

Command: TypeAlias = Sequence[str]  # Words, each quoted for a POSIX shell.

_MODEL = (
    *("--features", "--component", "--prediction-column", "--tags", "--allow-pickle"),
    *("--tag-map", "--ignore-tag", "--match", "--column", "--format", "--encoding"),
    *("--text-column", "--fields", "--cache", "--calls", "--device"),
)
_EVIDENCE = ("--train", "--dev", "--encoder", "--judge", "--seed")
_BASELINES = ("atc", "confidence", "dev")
_PRETRAINED, _NOT_RETRAINABLE = ("spacy:", "hf:"), ("python:", "spans:", "predictions:")

# Faults of the inputs, to be put right first: the codes of warnings or changes, a title and why.
# These two can silence a sound tagger.
_FAULTS_OF_FORM = (
    (
        {"language-differs", "mixed-language"},
        "Keep other languages out of the text",
        "The tagger is not made for them. Filter the text by language and check its encoding.",
    ),
    (
        {"casing", "casing-differs", "tokenization-differs", "segmentation-differs"},
        "Prepare the text as the tagger's training text was",
        "Its casing, tokens or sentences differ. If a step before the tagger did that, "
        "undoing it is the cheapest cure.",
    ),
)
_FAULTS = (
    *_FAULTS_OF_FORM,
    (
        {"repeated-text"},
        "Take the repeated sentences out",
        "Their copies outweigh the rest of the text in this figure.",
    ),
    (
        {"dev-seen"},
        "Give a dev text that the tagger has not seen",
        "Check that train and dev are not swapped; otherwise use other labelled text as dev.",
    ),
    (
        {"tags-differ"},
        "Make the tag sets agree",
        "Rename the tags that the warning names with --tag-map, or drop them with --ignore-tag.",
    ),
    (
        {"labels-skipped", "labels-copied", "labels-few"},
        "Finish the labels",
        "Go through the request from the top, check every suggestion, and leave no gaps.",
    ),
    (
        {"small-sample", "few-entities"},
        "Measure more text together",
        "There is too little here for a steady figure; add more files of the same kind.",
    ),
)


@dataclass(frozen=True, slots=True)
class Step:
    """Something to do next, why, and its commands."""

    title: str
    why: str
    commands: Sequence[Command] = ()


@dataclass(frozen=True, slots=True)
class Invocation:
    """What the user typed. Capitals stand for what they did not."""

    model: str = "MODEL"
    files: Sequence[str] = ("FILE",)
    options: Mapping[str, Sequence[str]] = field(
        default_factory=lambda: {"--train": ["TRAIN"], "--dev": ["DEV"]}
    )

    def command(self, name: str, kept: Iterable[str], *more: str) -> Command:
        """Return a command on the same model and files, with those of the options that are kept."""
        files = ["FILE" if file == "-" else file for file in self.files]
        words = ["seqrisk", name, *(f"./{w}" if w[:1] == "-" else w for w in [self.model, *files])]
        for flag in filter(self.options.__contains__, (*kept, *_MODEL)):
            words += [word for value in self.options[flag] for word in (flag, value)] or [flag]
        return [shlex.quote(word) for word in (*words, *more)]

    def with_evidence(self, name: str, *more: str) -> Command:
        """The same, for a command that needs the tagger's labelled text."""
        lacking = [flag for flag in ("--train", "--dev") if flag not in self.options]
        blanks = [word for flag in lacking for word in (flag, flag[2:].upper())]
        return self.command(name, _EVIDENCE, *blanks, *more)

    def without(self, flag: str) -> "Invocation":
        return replace(self, options={k: v for k, v in self.options.items() if k != flag})

    def again(self) -> Command:
        """Return the same estimate, without its outputs and gates."""
        kept = (*_EVIDENCE, "--estimator", "--method", "--level", "--labels")
        return self.command("estimate", kept)

    def unused(self, stem: str, suffix: str) -> str:
        """Return a name for an output that is none of the files named so far."""
        named = [self.model, *self.files, *(v for values in self.options.values() for v in values)]
        names = (f"{stem}{number or ''}{suffix}" for number in (0, *range(2, len(named) + 2)))
        return next(name for name in names if name not in {PurePath(n).name for n in named})


def next_steps(result: Result, typed: Invocation, watched: bool = False) -> list[Step]:
    """Return what to do about this result, the most pressing first."""
    codes = {warning.code for warning in result.warnings} | {c.code for c in result.changes}
    is_dead = result.headline == "f1" and result.composition and not result.composition.tags
    is_broken = "tagger-broken" in codes.union(*(row.warnings for row in result.slices))
    if is_broken or is_dead:
        why = "It looks broken rather than out of its domain, so adapting would not help."
        repair = _inspect(typed, "Repair the tagger", why)
        steps = _remedies(_FAULTS_OF_FORM, codes, typed)
        return [*steps, repair] if is_broken or not steps else steps
    if "tagger" in codes:
        return [_inspect(typed, "Check the new tagger", "It replaced one that passed this gate.")]
    if unknown := [w.message for w in result.warnings if w.code == "cannot-know"]:
        return [*_remedies(_FAULTS_OF_FORM, codes, typed), _settle(unknown[0], result, typed)]
    if result.method in _BASELINES or (result.method, result.trust) == ("tensor", "unreliable"):
        return [_give_evidence(typed), _label(result, typed)]
    steps = _remedies(_FAULTS, codes, typed)
    if not (steps and result.trust == "unreliable"):
        steps += _cures(result, typed, codes)
    idle = Step("Nothing to do", "This run gives no cause to act.")
    return steps or [idle if watched else _watch(result, typed)]


def _remedies(
    faults: Iterable[tuple[set[str], str, str]], codes: set[str], typed: Invocation
) -> list[Step]:
    return [Step(title, why, [typed.again()]) for causes, title, why in faults if causes & codes]


def _cures(result: Result, typed: Invocation, codes: set[str]) -> Iterator[Step]:
    if codes & {"no-labels", "no-dev"}:
        yield _give_evidence(typed)
    if "weak-judge" in codes:
        yield _strengthen(typed)
    is_measured = result.method in ("labels", "score")
    if result.trust == "unreliable" or (result.trust == "caution" and not is_measured):
        yield _label(result, typed)
    dropped = result.dev.get(result.headline, 0) > result.metrics[result.headline].high
    differs = codes & {"labels-contradict", "labels-pattern"}
    if result.trust != "unreliable" and (dropped or differs or not result.passed):
        yield _another_round(result, typed) if "labels-learned" in codes else _adapt(typed)


def _inspect(typed: Invocation, title: str, why: str) -> Step:
    look = "Read its output, and check the model file, its label names and how it is called."
    output = typed.unused("tagged", ".jsonl")
    return Step(title, f"{why} {look}", [typed.command("tag", (), "-o", output)])


def _settle(message: str, result: Result, typed: Invocation) -> Step:
    """Return the step that a `cannot-know` warning names first, as one that the user can run."""
    for word in re.findall(r"--dev|\bdev\b|encoder|--labels|sample", message):
        if word.endswith("dev") and not result.dev:
            why = "A few thousand labelled tokens that it was not trained on give an answer."
            command = typed.without("--dev").command("estimate", _EVIDENCE, "--dev", "DEV")
            return Step("Give seqrisk labelled text from the tagger's old domain", why, [command])
        if word == "encoder" and "--encoder" not in typed.options:
            return _strengthen(typed)
        if word in ("--labels", "sample"):
            break
    return _label(result, typed)


def _give_evidence(typed: Invocation) -> Step:
    return Step(
        "Give seqrisk the tagger's labelled text",
        "With it, a judge gives a better figure and shows where the errors are.",
        [typed.with_evidence("estimate", "--method", "judge")],
    )


def _strengthen(typed: Invocation) -> Step:
    return Step(
        "Give the judge an encoder",
        "It is weaker than your tagger. With a pretrained encoder it sees far more of the errors.",
        [typed.with_evidence("estimate", "--encoder", "auto")],
    )


def _label(result: Result, typed: Invocation) -> Step:
    sample, answers = _sample(result, typed, _EVIDENCE)
    return Step(
        f"{'Settle' if result.trust == 'unreliable' else 'Confirm'} it with a few labels",
        "Label a small sample in your browser and download the answers. The interval then holds "
        "whatever has changed in the text.",
        [sample, typed.command("estimate", (*_EVIDENCE, "--estimator"), "--labels", answers)],
    )


def _another_round(result: Result, typed: Invocation) -> Step:
    sample, answers = _sample(result, typed, (*_EVIDENCE, "--labels"))
    files = [*typed.options.get("--labels", ["LABELS"]), answers]
    return Step(
        "Label another round",
        "The tagger has learned from labels, and more may teach it more. A new request leaves out "
        "what is labelled already.",
        [sample, _adapting(typed, files)],
    )


def _sample(result: Result, typed: Invocation, kept: Iterable[str]) -> tuple[Command, str]:
    """Return the command that writes a page to label in, and the file that the page downloads."""
    budget = ("--sentences", "150") if result.headline == "f1" else ("--budget", "500")
    answers = typed.unused("to_label", ".csv")
    page = answers.replace(".csv", ".html")
    return typed.command("sample", kept, *budget, "-o", page), answers


def _adapt(typed: Invocation) -> Step:
    labels = typed.options.get("--labels", ())
    how = "It can learn all of your labels, and still certify the gain by them."
    return Step(
        "Adapt the tagger to this text",
        how if labels else "It has lost ground, and adapting needs no new labels.",
        [_adapting(typed, labels)],
    )


def _adapting(typed: Invocation, labels: Sequence[str]) -> Command:
    more = [word for file in labels for word in ("--labels", file)]
    more += ["--folds", "5"] * bool(labels)
    more += ["--into", "fast"] * typed.model.startswith(_NOT_RETRAINABLE)
    is_pretrained = typed.model.startswith(_PRETRAINED)
    more += ["--encoder", "auto"] * (is_pretrained and "--encoder" not in typed.options)
    output = typed.unused("adapted", "" if is_pretrained else ".model")
    return typed.with_evidence("adapt", *more, "-o", output)


def _watch(result: Result, typed: Invocation) -> Step:
    saved, commands = [*typed.options.get("--estimator", ())], []
    if not saved:
        saved = [typed.unused("tagger", ".estimator")]
        commands.append(typed.with_evidence("estimate", "--save-estimator", *saved))
    gate = "f1=0.08" if result.headline == "f1" else "accuracy=0.03"
    nightly = "--estimator", *saved, "--history", "runs.jsonl", "--fail-change", gate
    commands.append(replace(typed, files=["BATCH"]).command("estimate", (), *nightly))
    return Step(
        "Keep watching",
        "With a saved estimator, every new batch is checked against the earlier ones.",
        commands,
    )
