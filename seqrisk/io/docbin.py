"""spaCy's `Doc`s, in memory or in a DocBin, the `.spacy` file."""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from seqrisk._base.errors import InputError, require
from seqrisk.corpus.corpus import NO_TAG, Corpus, FileName
from seqrisk.corpus.document import Mention
from seqrisk.corpus.schemes import is_entity_tagset, recode
from seqrisk.io import cells, records
from seqrisk.io.decoding import CHUNK_BYTES
from seqrisk.io.layout import Layer, Layout
from seqrisk.io.mappings import scalars
from seqrisk.io.records import Record

_ATTRIBUTES = {"ner": "ENT_IOB", "upos": "POS", "xpos": "TAG"}
_ALIASES = {"ents": "ner", "pos": "upos", "tag": "xpos"}
_DOCS_TO_TELL_TAGS = 1_000
NESTED = "sc"  # The group that holds all spans, where `ents` cannot. It is spancat's own.
CONFIDENCE = ("._.", "confidence")  # With a span's offsets, the key of `span._.confidence`.


def decide(layout: Layout, head: str) -> Layout:
    spacy, file = require("spacy", "spacy"), layout.file
    data = file.whole(file.raw())
    try:
        file.whole(_inflated(data))
        docs = list(spacy.tokens.DocBin().from_bytes(data).get_docs(spacy.vocab.Vocab()))
    except (InputError, MemoryError):
        raise
    except Exception as error:  # msgpack, NumPy and spaCy each have their own ways to fail.
        message = f"this is damaged or is not a spaCy DocBin ({error!s:.80}); create it again."
        raise file.error(None, message) from error
    return of_docs(layout, docs)


def of_docs(layout: Layout, docs: Iterable[Any]) -> Layout:
    """The labels are the entities, or else a group of spans, or else the parts of speech."""
    rest = (doc.as_doc() if hasattr(doc, "as_doc") else doc for doc in docs)
    first = list(islice(rest, None if layout.file.is_stored else _DOCS_TO_TELL_TAGS))
    groups = sorted({name for doc in first for name, group in doc.spans.items() if len(group)})
    found = sorted(groups, key=lambda name: name != NESTED)
    if any(doc.ents for doc in first):
        is_apart = any(len(d.spans.get(NESTED, ())) and not _nests(d) for d in first)
        found = ["ner", *(name for name in found if name != NESTED or is_apart)]
    layers = dict.fromkeys(found, Layer("spans", frozenset(["entities"]), is_entities=True))
    tagged = [n for n in ("upos", "xpos") if any(d.has_annotation(_ATTRIBUTES[n]) for d in first)]
    options, layers = layout.options, layers or {[*tagged, "ner"][0]: Layer("tags")}
    column, predicted = (
        name if name in groups else _ALIASES.get(name or "", name)
        for name in (options.column, options.prediction_column)
    )
    options = replace(options, column=column, prediction_column=predicted)
    layout = replace(
        layout, options=options, row="record", names=[*_ATTRIBUTES, *groups], text="text"
    )
    numbered = enumerate(chain(first, rest), 1)
    return replace(
        layout.with_layers(layers),
        blocks=lambda layout: records.corpora((_record(d, n, layout) for n, d in numbered), layout),
    )


def _nests(doc: Any) -> bool:
    """Tell whether the entities are a flat part of the group of all spans."""
    ents, group = (
        {(s.start, s.end, s.label) for s in spans}
        for spans in (doc.ents, doc.spans.get(NESTED, ()))
    )
    return bool(ents) and ents <= group


def _inflated(data: bytes) -> Iterator[bytes]:
    """spaCy inflates without a bound, so the size is measured first."""
    inflater = zlib.decompressobj()
    while chunk := inflater.decompress(data, 16 * CHUNK_BYTES):
        data = inflater.unconsumed_tail
        yield chunk


def _record(doc: Any, number: int, layout: Layout) -> Record:
    """A document's number stands in for a line number."""
    file, attribute = layout.file, _ATTRIBUTES.get(layout.tags or "")
    record = Record(number, [token.text for token in doc], doc.text)
    record.bounds = [(token.idx, token.idx + len(token)) for token in doc]
    record.spaces = [bool(token.whitespace_) for token in doc]
    record.starts = [bool(token.is_sent_start) for token in doc]
    record.values = {key: value for key, value in doc.user_data.items() if isinstance(key, str)}
    name = record.values.get("id", f"{file.name}#{number}" if file.is_stored else number)
    record.fields = {"document": FileName(name), **scalars(record.values, record.values)}
    if not doc.text.strip():
        return Record(number, text=doc.text, values=record.values)
    is_whole = doc.has_annotation("ENT_IOB", require_complete=True)
    if attribute and not (attribute == "ENT_IOB" and is_whole):
        record.tags = [_tag(token, attribute) for token in doc]
    elif layout.tags:
        group = NESTED if attribute and _nests(doc) else None if attribute else layout.tags
        record.spans = [
            Mention(*at, span.label_, score=doc.user_data.get((*CONFIDENCE, *at)))
            for span in (doc.spans.get(group, ()) if group else doc.ents)
            for at in [(span.start_char, span.end_char)]
        ]
    return record


def _tag(token: Any, attribute: str | None) -> str:
    if attribute != "ENT_IOB":
        return token.pos_ if attribute == "POS" else token.tag_
    # A token that is blocked from being in any entity has B, and no type.
    return f"{token.ent_iob_}-{token.ent_type_}" if token.ent_type_ else token.ent_iob_ and "O"


class Writer(cells.Writer):
    """Writes a Doc per sentence. A DocBin cannot be streamed, so all are held to the end."""

    def __init__(self, column: str | None = None) -> None:
        super().__init__(column)
        self.spacy = require("spacy", "spacy")
        self.docs, self.vocab = self.spacy.tokens.DocBin(), self.spacy.vocab.Vocab()

    def place(self, batch: Corpus) -> bytes:
        argument = "tags"
        if is_entity_tagset(batch.tagset):
            batch, argument = recode(batch, "bio"), "ents"
        elif self.column not in ("xpos", "tag") and {*batch.tagset} <= {
            *self.spacy.parts_of_speech.IDS
        }:
            argument = "pos"
        nothing = [None] * len(batch)
        spaces = nothing if batch.spaces is None else batch.split(batch.spaces.tolist())
        tags = batch.tags() if batch.tagset else nothing
        for words, spacing, row in zip(batch, spaces, tags, strict=True):
            labels = {argument: ["" if tag == NO_TAG else tag for tag in row]} if row else {}
            self.docs.add(self.spacy.tokens.Doc(self.vocab, words, spacing, **labels))
        return b""

    def close(self) -> bytes:
        return self.docs.to_bytes()
