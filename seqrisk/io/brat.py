"""brat's standoff format: the spans in NAME.ann, for the text in NAME.txt."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from seqrisk._base.errors import warn
from seqrisk.corpus.corpus import Corpus
from seqrisk.io import records
from seqrisk.io.decoding import File
from seqrisk.io.readers import Options
from seqrisk.io.spans import Span

_ENTITY = re.compile(r"T\w+\s+(\S+)\s+(\d{1,15})\s+((?:\d+;\d+\s+)*)(\d{1,15})(?:\s+(.*))?")
_OTHER = re.compile(r"(?:[REAMN#]\d+|\*)\s.*|")  # Relations, events, attributes and notes.


def read(file: File, head: str, options: Options) -> Iterator[Corpus]:
    stem = re.sub(r"(?i)\.ann(\.\w+)?$", "", file.path.name)
    texts = (file.path.with_name(stem + suffix) for suffix in (".txt", ".TXT"))
    if not (path := next(filter(Path.is_file, texts), None)):
        raise file.error(None, "brat's NAME.ann needs its text, NAME.txt, in the same folder.")
    spans = None if options.tags == "unread" else list(_spans(file))
    text = replace(file, path=path, name=str(path)).text()
    record = records.Record(0, text=text, spans=spans, values={"file": file.name})
    return records.corpora([record], file, options)


def _spans(file: File) -> Iterator[Span]:
    gapped = []
    for line, row in enumerate(map(str.strip, file.text().split("\n")), 1):
        if entity := _ENTITY.fullmatch(row):
            label, start, gaps, end, quote = entity.groups()
            gapped += [line] if gaps else []
            yield Span(int(start), int(end), label, None if gaps else quote)
        elif not _OTHER.fullmatch(row):
            raise file.error(line, f"{row[:60]!r} is not like brat's 'T1 PER 0 3 Ada'; mend it.")
    if gapped:
        remark = f"spans in several parts now cover their gaps ({len(gapped):,} in all)"
        warn(f"{file.place(gapped[0])}: {remark}.")
