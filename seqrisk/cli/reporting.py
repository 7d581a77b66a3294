"""The options that gate, log and render a result, and what they do once it exists."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click

import seqrisk
from seqrisk._base.errors import InputError, SeqriskWarning
from seqrisk._base.files import check_output, write_text
from seqrisk.cli import options
from seqrisk.cli.output import note, print_json, silence_stdout
from seqrisk.estimation.result import Result

if TYPE_CHECKING:
    from seqrisk.report.advice import Invocation

_GATE_FAILED = 1
_WARNINGS = "seqrisk.warnings"  # The key of click's `Context.meta` that keeps them.


def _limits(ctx: click.Context, param: click.Parameter, given: Sequence[str]) -> dict[str, float]:
    limits: dict[str, float] = {}
    for pair in (pair for value in given for pair in re.split(r"(?<=\d)\s*,", value)):
        name, _, value = pair.rpartition("=")  # A tag may hold a comma, a colon or an equals sign.
        type, colon, metric = name.strip().rpartition(":")
        name = type + colon + metric.lower()
        if name in limits:
            raise click.BadParameter(f"{name} is given twice.")
        try:
            limits[name] = float(value if name else "")
        except ValueError:
            example = "0.9" if param.name == "fail_under" else "0.05"
            raise click.BadParameter(
                f"{pair!r} is not METRIC=VALUE, as in accuracy={example} or f1={example}."
            ) from None
    return limits


def _limit_option(flag: str, help: str, metavar: str = "METRIC=VALUE") -> Any:
    return click.option(flag, multiple=True, callback=_limits, metavar=metavar, help=help)


def _keep_warnings(ctx: click.Context, param: click.Parameter, page: Path | None) -> Path | None:
    """Keep what goes to standard error, since the reader of a page will not have seen it."""
    kept, show = ctx.meta.setdefault(_WARNINGS, []), warnings.showwarning

    def keep(message: Any, category: type[Warning], *rest: Any) -> None:
        if issubclass(category, SeqriskWarning):
            kept.append(str(message))
        show(message, category, *rest)

    if page:
        ctx.with_resource(warnings.catch_warnings())
        warnings.showwarning = cast(Any, keep)
    return page


def warnings_so_far() -> list[str]:
    """Return the distinct warnings of a command that writes a page."""
    return list(dict.fromkeys(click.get_current_context().meta[_WARNINGS]))


html = click.option(
    "--html", type=options.PATH, callback=_keep_warnings, help="Also write a self-contained page."
)
history = click.option(
    "--history", type=options.PATH, help="Append the figures to this log, which the page plots."
)
fail_under = _limit_option(
    "--fail-under",
    "Exit 1 if a metric is lower, as in accuracy=0.9. PER:recall.low=0.9 is for one type or tag, "
    "and its interval's lower end.",
    "[TYPE:]METRIC[.low]=VALUE",
)
fail_drop = _limit_option("--fail-drop", "Exit 1 if a metric is further below dev, as in f1=0.05.")
fail_change = _limit_option(
    "--fail-change", "Exit 1 if a metric is further below the history's recent passing runs."
)
require_trust = click.option(
    "--require-trust",
    type=click.Choice(["ok", "caution"]),
    is_flag=False,
    flag_value="ok",
    help="Exit 1 if the trust is lower; on its own it means ok.",
)


@dataclass(frozen=True, slots=True)
class Outputs:
    """Where the result for this model and these files goes."""

    model: str
    files: Sequence[Path]
    as_json: bool
    details: bool
    html: Path | None
    history: Path | None

    @classmethod
    def take(cls, model: str, files: Sequence[Path], given: dict[str, Any]) -> "Outputs":
        """Remove these options from a command's keywords, leaving the library's."""
        return cls(model, files, *map(given.pop, ("as_json", "details", "html", "history")))

    def check(self, inputs: Sequence[Path], *more: Path | None) -> None:
        """Refuse, before any work, outputs that cannot be written or that would destroy a file."""
        check_outputs([self.html, self.history, *more], inputs)
        if self.history:
            from seqrisk.monitoring.history import check_history

            check_history(self.history)

    def show(self, result: Result) -> None:
        """Write every output, and only then exit if the gate failed."""
        if self.html:
            write_text(self.html, self._page(result))
        for check in result.shown_checks():
            if not check.passed:
                note(f"gate failed: {check.message}")
        try:
            self._print(result)
        except BrokenPipeError:  # A reader that leaves early must not turn a failure into a pass.
            if result.passed:
                raise
            silence_stdout()
        if not result.passed:
            click.get_current_context().exit(_GATE_FAILED)

    def _page(self, result: Result) -> str:
        from seqrisk.monitoring.monitor import text_name
        from seqrisk.report.page import result_page

        runs = seqrisk.read_history(self.history) if self.history else []
        names = model_name(self.model), text_name(self.files)
        return result_page(result, *names, runs, self._typed(), warnings_so_far())

    def _typed(self) -> "Invocation":
        from seqrisk.report.advice import Invocation

        return Invocation(self.model, list(map(str, self.files)), options.as_typed())

    def _print(self, result: Result) -> None:
        if self.as_json:
            print_json(result.to_dict())
            return
        from seqrisk.report import terminal

        terminal.show(*terminal.result_parts(result, self.details, self._typed()))


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path]) -> None:
    """Refuse outputs that cannot be written, or that would replace an input or each other."""
    wanted = [path for path in outputs if path]
    for first, second in combinations(wanted, 2):
        if first.resolve() == second.resolve():
            raise InputError(f"{first} is named for two outputs; give each a file of its own.")
    for path in wanted:
        check_output(path, inputs)


def model_name(model: str) -> str:
    """Name the model without its folders. A hub name, such as hf:dslim/bert-base-NER, is kept."""
    from seqrisk.taggers.adapters.predictions import prediction_paths

    prefix, _, name = model.partition(":")
    if prefix == "predictions" and name:
        return f"{prefix}:{','.join(path.name for path in prediction_paths(name))}"
    if prefix in ("spacy", "hf") and Path(name).is_dir():
        return f"{prefix}:{Path(name).resolve().name}"
    return Path(model).name if Path(model).exists() else model
