"""spaCy's `Doc`s, in memory or in a DocBin, the `.spacy` file."""

import zlib
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from seqrisk._base.errors import InputError, require
from seqrisk.corpus.corpus import NO_TAG, Corpus, FileName
from seqrisk.corpus.schemes import is_entity_tagset, recode
from seqrisk.io import cells, records
from seqrisk.io.decoding import CHUNK_BYTES, File
from seqrisk.io.mappings import scalars
from seqrisk.io.readers import Options
from seqrisk.io.records import Record
from seqrisk.io.spans import Span

_COLUMNS = {"ner": "ENT_IOB", "ents": "ENT_IOB", "upos": "POS", "pos": "POS"}
_COLUMNS |= {"xpos": "TAG", "tag": "TAG"}
_DOCS_TO_TELL_TAGS = 1_000
CONFIDENCE = ("._.", "confidence")  # With a span's offsets, the key of `span._.confidence`.


def read(file: File, head: str, options: Options) -> Iterator[Corpus]:
    spacy = require("spacy", "spacy")
    data = file.whole(file.raw())
    try:
        file.whole(_inflated(data))
        docs = list(spacy.tokens.DocBin().from_bytes(data).get_docs(spacy.vocab.Vocab()))
        attribute = None if options.tags == "unread" else _attribute(docs, options.column, file)
        found = [_record(doc, number, attribute, file) for number, doc in enumerate(docs, 1)]
    except (InputError, MemoryError):
        raise
    except Exception as error:  # msgpack, NumPy and spaCy each have their own ways to fail.
        message = f"this is damaged or is not a spaCy DocBin ({error!s:.80}); create it again."
        raise file.error(None, message) from error
    return records.corpora(found, file, options)


def read_docs(docs: Iterable[Any], file: File, options: Options) -> Iterator[Corpus]:
    spacy = require("spacy", "spacy")
    docs = (doc.as_doc() if isinstance(doc, spacy.tokens.Span) else doc for doc in docs)
    first = list(islice(docs, _DOCS_TO_TELL_TAGS))
    attribute = None if options.tags == "unread" else _attribute(first, options.column, file)
    numbered = enumerate(chain(first, docs), 1)
    return records.corpora((_record(d, n, attribute, file) for n, d in numbered), file, options)


def _inflated(data: bytes) -> Iterator[bytes]:
    """spaCy inflates without a bound, so the size is measured first."""
    inflater = zlib.decompressobj()
    while chunk := inflater.decompress(data, 16 * CHUNK_BYTES):
        data = inflater.unconsumed_tail
        yield chunk


def _attribute(docs: list[Any], column: str | None, file: File) -> str:
    """Return the tokens' attribute that holds the tags, or the name of a group of spans."""
    groups = sorted({name for doc in docs for name, group in doc.spans.items() if len(group)})
    if column and column in groups:
        return column
    if column and column.lower() not in _COLUMNS:
        choices = ", ".join(["ner", "upos", "xpos", *groups])
        raise file.error(None, f"there is no column {column!r}; choose from {choices}.")
    if column or any(doc.ents for doc in docs):
        return _COLUMNS[(column or "ner").lower()]
    if groups:
        return "sc" if "sc" in groups else groups[0]  # The first is spancat's own.
    return next((a for a in ("POS", "TAG") if any(d.has_annotation(a) for d in docs)), "ENT_IOB")


def _record(doc: Any, number: int, attribute: str | None, file: File) -> Record:
    """A document's number stands in for a line number."""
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
    if attribute in _COLUMNS.values() and not (attribute == "ENT_IOB" and is_whole):
        record.tags = [_tag(token, attribute) for token in doc]
    elif attribute:
        record.spans = [
            Span(*at, span.label_, score=doc.user_data.get((*CONFIDENCE, *at)))
            for span in (doc.ents if attribute == "ENT_IOB" else doc.spans.get(attribute, ()))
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
