"""The work behind the spaCy component that runs a seqrisk model."""

from typing import Any

from seqrisk.corpus.schemes import entities, is_entity_tagset
from seqrisk.integrations.confidences import scratch_file
from seqrisk.integrations.docs import as_batch
from seqrisk.loading import as_tagger
from seqrisk.taggers.protocol import Tagger


def open_model(data: bytes) -> Tagger:
    with scratch_file() as path:
        path.write_bytes(data)
        return as_tagger(path)


def annotate(model: Tagger, doc: Any) -> None:
    """Set the entities, or else each token's `tag_`, and `pos_` for a Universal tag."""
    from spacy.parts_of_speech import IDS
    from spacy.tokens import Span

    if (found := as_batch(doc)) is None:
        return
    tokens, batch = found
    best = model.run(batch).best
    if is_entity_tagset(model.tags):
        marked = entities(model.tags, best, batch.offsets).tolist()
        doc.ents = [Span(doc, tokens[a].i, tokens[b - 1].i + 1, type) for a, b, type in marked]
        return
    is_universal = set(model.tags) <= set(IDS)
    for token, tag in zip(tokens, best.tolist(), strict=True):
        token.tag_ = model.tags[tag]
        if is_universal:
            token.pos_ = model.tags[tag]
