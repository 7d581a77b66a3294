"""List the public interface, a line for each thing that a program can rely on."""

import inspect
from importlib import import_module

import click

MODULES = ["", ".chain", ".sklearn", ".moments", ".twoview"]
MODULES += [".datasets.synthetic", ".datasets.planted", ".datasets.mnist"]
# As in docs/api.md. Of these classes, only the members named there are public.
MEMBERS = {
    "Corpus": "from_sentences from_texts from_arrays join n_tokens words tags tagset confidences "
    "fields select without_tags to_pandas",
    "CRF": "fit predict marginals scores save tags attributes weights transition",
    "HMM": "fit from_probabilities baum_welch predict marginals scores save tags vocabulary",
    "Ranking": "metric best results behind probability_best more_tokens to_dict",
}


def surface():
    from seqrisk.api.inputs import Options
    from seqrisk.cli.main import cli

    lines = {f"option {name}" for name in Options.__annotations__}
    for module in (import_module(f"seqrisk{name}") for name in MODULES):
        for name in module.__all__:
            lines |= set(_python(f"{module.__name__}.{name}", getattr(module, name)))
    return lines | set(_commands("seqrisk", cli))


def _python(path, value):
    yield path
    name = path.rpartition(".")[2]
    if inspect.isfunction(value) or inspect.ismethod(value):
        yield from _parameters(path, value)
    elif inspect.isclass(value) and not issubclass(value, Exception):
        own = {m for m in [*vars(value), *inspect.get_annotations(value)] if m[0] != "_"}
        if name in MEMBERS:
            own &= set(MEMBERS[name].split())
            own |= {member for member in MEMBERS[name].split() if hasattr(value, member)}
        else:
            yield from _parameters(path, value)
        for member in own:
            yield from _python(f"{path}.{member}", getattr(value, member, None))


def _parameters(path, function):
    for position, p in enumerate(inspect.signature(function).parameters.values()):
        if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL) and p.name != "self":
            is_plain = isinstance(p.default, bool | int | float | str | None)
            where = "" if p.kind == p.KEYWORD_ONLY else f"{position}: "
            yield f"{path}({where}{p.name}{f'={p.default!r}' if is_plain else ''})"
            yield f"{path}({where}{p.name})"  # A required argument may gain a default.


def _commands(path, command):
    yield path
    for option in command.params:
        if isinstance(option, click.Option):
            yield from (f"{path} {flag}" for flag in [*option.opts, *option.secondary_opts])
            choices = getattr(option.type, "choices", ())
            yield from (f"{path} {option.opts[-1]} {choice}" for choice in choices)
    for name, inner in getattr(command, "commands", {}).items():
        yield from _commands(f"{path} {name}", inner)
