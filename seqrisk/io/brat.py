"""brat's standoff format: the spans in NAME.ann, for the text in NAME.txt."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from seqrisk._base.errors import warn
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.document import Mention, as_spans
from seqrisk.io import records
from seqrisk.io.decoding import File
from seqrisk.io.layout import Layout

_ENTITY = re.compile(r"T\w+\s+(\S+)\s+((?:\d{1,15}\s+\d{1,15};)*\d{1,15}\s+\d{1,15})(?:\s+(.*))?")
_OTHER = re.compile(r"(?:[REAMN#]\d+|\*)\s.*|")  # Relations, events, attributes and notes.


def decide(layout: Layout, head: str) -> Layout:
    return replace(layout, labels="T", predictions="T", blocks=_blocks)


def _blocks(layout: Layout) -> Iterator[Corpus]:
    file = layout.file
    stem = re.sub(r"(?i)\.ann(\.\w+)?$", "", file.path.name)
    texts = (file.path.with_name(stem + suffix) for suffix in (".txt", ".TXT"))
    if not (path := next(filter(Path.is_file, texts), None)):
        raise file.error(None, "brat's NAME.ann needs its text, NAME.txt, in the same folder.")
    text = replace(file, path=path, name=str(path)).text()
    spans = list(_mentions(file, text)) if layout.tags else None
    return records.corpora(
        [records.Record(0, text=text, spans=spans, values={"file": file.name})], layout
    )


def _mentions(file: File, text: str) -> Iterator[Mention]:
    gapped = []
    for line, row in enumerate(map(str.strip, file.text().split("\n")), 1):
        if entity := _ENTITY.fullmatch(row):
            label, offsets, quote = entity.groups()
            parts = [(int(a), int(b)) for a, b in map(str.split, offsets.split(";"))]
            gapped += [line] if len(parts) > 1 else []
            yield (
                _joined(text, label, parts, quote)
                if len(parts) > 1
                else Mention(*parts[0], label, quote)
            )
        elif not _OTHER.fullmatch(row):
            raise file.error(line, f"{row[:60]!r} is not like brat's 'T1 PER 0 3 Ada'; mend it.")
    if gapped:
        remark = f"spans in several parts now cover their gaps ({len(gapped):,} in all)"
        warn(f"{file.place(gapped[0])}: {remark}.")


def _joined(text: str, label: str, parts: list[tuple[int, int]], quote: str | None) -> Mention:
    """The quote is the parts with a space between them. Each shows how its offsets count."""
    pieces, at = [], 0
    for start, end in parts:
        pieces.append(Mention(start, end, label, quote and quote[at : at + end - start]))
        at += end - start + 1
    try:
        placed = as_spans(text, pieces, lambda *_: None)
    except ValueError:  # It is refused when the whole span is placed.
        return Mention(min(parts)[0], max(parts)[1], label)
    start, end = placed[0].start, max(span.end for span in placed)
    return Mention(start, end, label, text[start:end])
