"""Arguments and options that several commands share. Their names are the library's keywords."""

import json
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from seqrisk.cli import layout

F = TypeVar("F", bound=Callable[..., Any])

PATH = click.Path(path_type=Path, readable=False)
_TEXT_FLAGS = ("--train", "--dev", "--labels")
_TAG_MAPS = "seqrisk.tag_maps"  # The key of click's `Context.meta` that keeps them as typed.


class Command(click.Command):
    """A command that notices `--train old/*.conllu`, expanded by the shell into several files."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        given = list(args)
        rest = super().parse_args(ctx, args)
        if len(ctx.params.get("files") or ()) > 1 and not ctx.resilient_parsing:
            for i, argument in enumerate(given):
                flag, equals, _ = argument.partition("=")
                after = given[i + (1 if equals else 2) :][:1]
                if flag in _TEXT_FLAGS and after and not after[0].startswith("-"):
                    ctx.fail(
                        f"is {after[0]} meant for {flag}, or is it new text? {flag} takes one "
                        f"file, folder or quoted glob, as in {flag} 'old/*.conllu', and may be "
                        "repeated. Put the new text's files before the options."
                    )
        return rest


def _bundle(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def _listed(ctx: click.Context, param: click.Parameter, values: tuple[Any, ...]) -> Any:
    return list(values) or None


def _tag_map(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    ctx.meta[_TAG_MAPS] = values
    mapping = {}
    for value in values:
        if value.endswith(".json"):
            mapping.update(_json_object(value))
            continue
        for pair in value.split(",") if value.count("=") > 1 else [value]:
            old, _, new = pair.strip().rpartition("=")
            if not old or not new:
                raise click.BadParameter(f"{pair!r} is not OLD=NEW, as in GPE=LOC or MISC=O.")
            mapping[old] = new
    return mapping


def _json_object(name: str) -> dict[str, str]:
    try:
        content = json.loads(Path(name).read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise click.BadParameter(f"{name} is not a JSON object of tags: {error}") from error
    if not isinstance(content, dict):
        raise click.BadParameter(f'{name} is not a JSON object of tags, such as {{"GPE": "LOC"}}.')
    return content


def _cores() -> int:
    from joblib import cpu_count  # It honours a container's quota.

    return cpu_count()


files = click.argument(
    "files", nargs=-1, required=True, type=PATH, metavar="FILE...", callback=_listed
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
details = click.option("--details", is_flag=True, help="Print every table in full.")
seed = click.option(
    "--seed", type=click.IntRange(0), default=0, help="For random draws; default 0."
)
level = click.option(
    "--level",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.9,
    help="The intervals' coverage; default 0.9.",
)
threads = click.option(
    "--threads",
    type=click.IntRange(1),
    default=lambda: min(_cores(), 4),
    help="By default one per core, up to 4. Results do not depend on it.",
)

reading = _bundle(*layout.OPTIONS)

model_options = _bundle(
    click.option(
        "--features",
        metavar="MODULE:FUNCTION",
        help="A CRFsuite model's function from a sentence's words to its items.",
    ),
    click.option(
        "--component",
        metavar="NAME",
        help="What tags in spacy:NAME: tagger, morphologizer, ner, pos or ents.",
    ),
    click.option(
        "--prediction-column", metavar="COLUMN", help="Where predictions:FILE holds its tags."
    ),
    click.option(
        "--tags", metavar="TAG,TAG", help="All tags that a function or predictions:FILE can give."
    ),
    click.option(
        "--allow-pickle", is_flag=True, help="Open a pickled MODEL, running any code in it."
    ),
    click.option(
        "--cache",
        type=PATH,
        metavar="FOLDER",
        help="Keep the output of a function, spaCy or transformers between runs.",
    ),
    click.option(
        "--calls",
        type=click.IntRange(1),
        metavar="N",
        help="Call a function, which may be async, on N inputs at once; default 1.",
    ),
    click.option(
        "--device",
        metavar="auto|cpu|cuda|mps",
        help="Where torch runs hf:NAME and the encoder; by default on a GPU if there is one.",
    ),
    click.option(
        "--tag-map",
        multiple=True,
        callback=_tag_map,
        metavar="OLD=NEW",
        help="Rename tags or entity types in model and labels: GPE=LOC,MISC=O or a .json file. "
        "`*=O` drops the types that are not named.",
    ),
    click.option(
        "--ignore-tag",
        "ignore_tags",
        multiple=True,
        metavar="TAG",
        help="Do not count this tag or type.",
    ),
    click.option(
        "--match",
        type=click.Choice(["exact", "overlap", "cover"]),
        default="exact",
        help="When entities match; default exact. With cover, a true one is found if it lies "
        "wholly in predicted spans of any type.",
    ),
    reading,
    threads,
    click.option("--scheduler", metavar="ADDRESS", help="Spread the work over this Dask cluster."),
)

model_and_text = _bundle(click.argument("model", type=click.Path(readable=False)), files)

evidence = _bundle(
    click.option(
        "--train",
        multiple=True,
        type=PATH,
        callback=_listed,
        help="Labelled text from the old domain: a file, folder or quoted glob.",
    ),
    click.option(
        "--dev",
        multiple=True,
        type=PATH,
        callback=_listed,
        help="Labelled text that the tagger was not trained on.",
    ),
    click.option(
        "--encoder",
        metavar="NAME[@REVISION]|FOLDER",
        help="Put a pretrained encoder on the judge's panel; auto takes a multilingual one. An hf: "
        "tagger's own layers are the default, and none turns them off.",
    ),
    click.option(
        "--judge",
        "judges",
        multiple=True,
        metavar="MODEL",
        callback=_listed,
        help="Put another tagger on the judge's panel. May be repeated.",
    ),
    seed,
)


def _states(context: click.Context, parameter: click.Parameter, given: str | None) -> Any:
    if given is None or given == "auto":
        return given
    if not given.isdecimal():
        raise click.BadParameter(f"give a whole number or auto, not {given!r}.")
    return int(given)


states = click.option(
    "--states",
    metavar="N|auto",
    callback=_states,
    help="Hidden states for the tensor method, in all: at least one for each tag.",
)


def labels(help: str) -> Any:
    return click.option("--labels", multiple=True, type=PATH, callback=_listed, help=help)


def as_typed() -> dict[str, list[str]]:
    """Return the values of each option that the user gave, by its long flag. A switch has none."""
    ctx, typed = click.get_current_context(), {}
    values = ctx.params | {"tag_map": ctx.meta.get(_TAG_MAPS, ())}
    for option in ctx.command.params:
        source = ctx.get_parameter_source(name := option.name or "")
        if isinstance(option, click.Option) and source is click.core.ParameterSource.COMMANDLINE:
            given = () if option.is_flag else values[name] if option.multiple else [values[name]]
            if isinstance(given, dict):
                given = [f"{key}={value}" for key, value in given.items()]
            typed[option.opts[-1]] = list(map(str, given))
    return typed


def input_paths(model: str, files: list[Path], options: dict[str, Any]) -> list[Path]:
    """Return the files that a command with a MODEL reads, and so must not write."""
    from seqrisk.taggers.adapters.predictions import prediction_paths

    typed = click.get_current_context().meta.get(_TAG_MAPS, ())
    tag_maps = [Path(value) for value in typed if value.endswith(".json")]
    labelled = [path for flag in _TEXT_FLAGS for path in options.get(flag[2:]) or ()]
    models = [model, *(options.get("judges") or ())]
    stored = [m.removeprefix("predictions:") for m in models if m.startswith("predictions:")]
    outputs = [path for name in stored for path in prediction_paths(name)]
    return [*map(Path, models), *expanded([*outputs, *files, *labelled, *tag_maps])]


def expanded(paths: list[Path]) -> list[Path]:
    """Return the files in these files, folders and globs."""
    from seqrisk.io.files import expand

    with warnings.catch_warnings(action="ignore"):  # They come again when the files are read.
        return expand(paths)
