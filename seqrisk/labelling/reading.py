"""Open whatever `--labels` names: filled-in requests, Label Studio exports or a labelled corpus."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk._base.types import FilePath
from seqrisk.corpus.schemes import is_entity_tagset
from seqrisk.estimation.method import Evidence
from seqrisk.io import files, sources
from seqrisk.io.decoding import File
from seqrisk.labelling import label_studio, lookup, page, sheets
from seqrisk.labelling.answers import answered_part
from seqrisk.labelling.items import PATTERN, Answer
from seqrisk.labelling.labels import Labels
from seqrisk.labelling.lookup import look_up

_OUR_HEADER = re.compile(r"^(?=.*\bitem\b)(?=.*\btag\b).*\b(?:suggested|probability)\b", re.I)


def read_labels(
    source: sources.Source,
    evidence: Evidence,
    options: sources.FileOptions | None = None,
    other_tags: Sequence[str] = (),
) -> Labels:
    """Read labels for sentences of `evidence.text`. One request may be split over several files.

    Args:
        other_tags: also accept these as answers, for the sake of other taggers.
    """
    options = options or {}
    requests: dict[int, list[Answer]] = defaultdict(list)
    names: dict[int, dict[str, None]] = defaultdict(dict)
    rest, rest_name = source, "the labels"
    if paths := _paths(source):
        opened = {path: _as_request(path, options.get("encoding")) for path in paths}
        for file in filter(None, opened.values()):
            for answer in _answers(file, is_entity_tagset(evidence.tagger.tags)):
                requests[answer.code.request].append(answer)
                names[answer.code.request][file.name] = None
        rest = [path for path, file in opened.items() if file is None]
        rest_name = ", ".join(map(str, rest))
    reading: Any = {name: options.get(name) for name in sources.FileOptions.__annotations__}
    reading = {name: value for name, value in reading.items() if value is not None}
    # Raw text must be cut as the text was, for its sentences to be found there.
    reading["tokenizer"] = evidence.tagger.tokenizer
    corpus = None if paths and not rest else sources.read(rest, **reading)

    wanted = {answer.code.sentence for answers in requests.values() for answer in answers}
    wanted.update(() if corpus is None else corpus.keys.tolist())
    found = look_up(evidence.text, np.fromiter(wanted, np.uint64))
    parts = [
        answered_part(", ".join(names[request]), requests[request], found, evidence, other_tags)
        for request in sorted(requests)
    ]
    if corpus is not None:
        parts.append(lookup.plain_part(rest_name, corpus, found, evidence))
    return Labels(parts)


def check_unanswered(output: FilePath) -> None:
    """Refuse to write over a request that someone has begun to fill in."""
    if not (path := Path(output)).is_file():
        return
    head = _head_in_any_encoding(path)
    if page.is_page(head) or not (PATTERN.search(head) or _OUR_HEADER.match(head[:200])):
        return  # A page's answers are in a browser, where the same request finds them again.
    try:
        file = _as_request(path, None)
        # Read as entities, a task that was submitted without spans is answered too.
        answers = () if file is None else _answers(file, has_entities=True)
        is_begun = any(answer.tag or answer.done for answer in answers)
    except InputError:  # It has been edited.
        is_begun = True
    if is_begun:
        raise InputError(f"{path} may hold answers, which would be lost; choose another name.")


def _head_in_any_encoding(path: Path) -> str:
    """Return the ASCII that a file starts with, which is all that tells a request."""
    try:
        return File(path, str(path), None).head()
    except InputError:
        with path.open("rb") as stream:
            return stream.read(1 << 16).decode("ascii", "ignore")


def _paths(source: sources.Source) -> list[Path]:
    named = [source] if isinstance(source, PathLike) else source
    if isinstance(named, Sequence) and named and all(isinstance(p, PathLike) for p in named):
        return files.expand(named)
    return []


def _as_request(path: Path, encoding: str | None) -> File | None:
    """Return the file if it holds a request, which must never pass for a plain random sample."""
    file = File(path, str(path), encoding)
    if not path.is_file():
        return None
    head = file.head()
    if page.is_page(head):
        raise file.error(
            None,
            "this is the page to label in, which never holds the answers. Open it in the browser "
            "where they were given, press Download, and give that file.",
        )
    if PATTERN.search(head):
        return file
    if _OUR_HEADER.match(head[:200]):
        raise file.error(
            None,
            "the request has no codes, and so no probabilities. Restore the column 'code'; "
            "running the same `seqrisk sample` command again gives the same rows.",
        )
    return None


def _answers(file: File, has_entities: bool) -> Iterable[Answer]:
    is_json = file.head().lstrip()[:1] in ("[", "{")
    answers = list((label_studio if is_json else sheets).read(file, has_entities))
    if not answers:
        raise file.error(None, "there are no rows under the header; move it to the top.")
    return answers
