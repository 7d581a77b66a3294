"""The work behind the spaCy component: rate what is on some `Doc`s, or tag them.

Each `Doc` comes out the same alone as among others.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, cast

import numpy as np
from spacy.attrs import IDX, IS_SPACE, LENGTH, ORTH, SENT_START, SPACY
from spacy.parts_of_speech import IDS
from spacy.tokens import Doc, Span
from spacy.util import filter_spans

from seqrisk._base.arrays import offsets_from, sequence_of
from seqrisk._base.errors import InputError, warn
from seqrisk._base.types import Bools, Floats, Ints
from seqrisk.api.calibrate import Policy
from seqrisk.api.inputs import open_inputs, open_models
from seqrisk.api.saved import Saved, save
from seqrisk.corpus.corpus import Corpus, tokenized
from seqrisk.corpus.document import Document
from seqrisk.corpus.schemes import entities, is_entity_tagset
from seqrisk.corpus.tokenizer import LONGEST_SENTENCE
from seqrisk.io.sources import Source
from seqrisk.judge import JudgeEstimator
from seqrisk.labelling.policy.drift import Census
from seqrisk.labelling.policy.marker import with_lexical
from seqrisk.methods import fit
from seqrisk.taggers.adapters.spacy import SpacyTagger, from_spacy
from seqrisk.taggers.loading import as_tagger
from seqrisk.taggers.mapped import mapped
from seqrisk.taggers.protocol import PlainTagging, Tagger

_TAGS_ONLY = " tags only"  # Ends the fingerprint of a component whose scores are not used.
_DECIMALS = 4  # The last digits of a confidence vary with the batch.
_WATCHED_TOKENS = 5_000  # Drift is looked for in runs of so many.


class Words(NamedTuple):
    """The T tokens of some `Doc`s that are not white space."""

    batch: Corpus
    rows: Ints  # (T,) each one's index, counted over the tokens of all the `Doc`s
    doc: Ints  # (T,) its `Doc`
    position: Ints  # (T,) and its index there

    @classmethod
    def of(cls, docs: Sequence[Doc]) -> "Words | None":
        columns = [ORTH, IS_SPACE, SPACY, SENT_START, IDX, LENGTH]
        orth, *rest = np.concatenate([doc.to_array(columns) for doc in docs]).T
        is_space, is_followed, opens, start, length = np.array(rest).astype(np.int64)
        if not len(rows := np.flatnonzero(is_space == 0)):
            return None
        firsts = offsets_from([len(doc) for doc in docs])
        opens = np.append(opens == 1, True)
        opens[firsts] = True
        spaces = (is_followed | np.append(is_space[1:], 1)).astype(bool)
        spaces[firsts[1:] - 1] = True
        offsets, doc = _sentences(np.cumsum(opens)[rows]), sequence_of(firsts)[rows]
        hashes, word_ids = np.unique(orth[rows], return_inverse=True)
        documents = [Document(doc.text) for doc in docs]
        batch = Corpus(
            [docs[0].vocab.strings[word] for word in hashes.tolist()],
            word_ids.astype(np.int32),
            offsets,
            spaces=spaces[rows],
            documents=[documents[d] for d in doc[offsets[:-1]].tolist()],
            bounds=np.column_stack([start, start + length])[rows].astype(np.int32),
        )
        return cls(batch, rows, doc, rows - firsts[doc])


def _sentences(number: Ints) -> Ints:
    """Return the offsets of the sentences with these (T,) numbers, of which long ones are cut."""
    position = np.arange(len(number)) - number.searchsorted(number)
    return np.append(np.flatnonzero(position % LONGEST_SENTENCE == 0), len(number))


@dataclass(frozen=True, slots=True, eq=False)
class _TagsOnly(Tagger):
    """A component as the rater meets it: it has run, and only its tags are left on the `Doc`."""

    inner: SpacyTagger

    @property
    def tags(self) -> tuple[str, ...]:
        return self.inner.tags

    @property
    def fingerprint(self) -> str:
        return self.inner.fingerprint + _TAGS_ONLY

    @property
    def lineage(self) -> Any:
        return self.inner.lineage

    @property
    def tokenizer(self) -> Any:
        return self.inner.tokenizer

    def surveyed(self, texts: Any) -> "_TagsOnly":
        return _TagsOnly(cast(SpacyTagger, self.inner.surveyed(texts)))

    def run(self, batch: Corpus) -> PlainTagging:
        tagging = self.inner.run(batch)
        return PlainTagging(tagging.best, document_spans=tagging.document_spans)


def fit_estimator(nlp: Any, component: str | None, dev: Source, options: Any) -> bytes:
    """Return the file of a judge that is calibrated for the component's tags alone."""
    if options.get("judges"):
        raise InputError("a pipeline cannot hold other taggers; leave out `judges`.")
    dev = list(dev) if isinstance(dev, Iterator) else dev
    models = open_models(from_spacy(nlp, component), options)
    models = models._replace(tagger=_TagsOnly(cast(SpacyTagger, models.tagger)))
    evidence = open_inputs(models, dev, options | {"dev": dev})
    with scratch_file() as path:
        save(path, fit(evidence, "judge"), evidence)
        return path.read_bytes()


class Rater:
    """Sets the probability that what a component predicted is right."""

    def __init__(self, estimator: bytes, nlp: Any, component: str | None, attribute: str) -> None:
        with scratch_file(estimator) as path:
            saved = Saved.open(path)
        if saved.estimator is None or saved.header.kind != "judge":
            raise InputError(
                "the seqrisk component needs an estimator saved with the method judge."
            )
        self.tagger = cast(SpacyTagger, from_spacy(nlp, component).over_tags(saved.header.tags))
        if not self.tagger.has_fingerprint(saved.header.tagger.removesuffix(_TAGS_ONLY)):
            raise InputError(
                f"the seqrisk component was not fitted for this pipeline's "
                f"{self.tagger.component}, or that has changed since; call fit again."
            )
        self.needs_scores = not saved.header.tagger.endswith(_TAGS_ONLY)
        self.conventions, self.attribute = saved.header.conventions, attribute
        self.tags, self.table = self.conventions.map_tagset(self.tagger.tags)
        judge = cast(JudgeEstimator, saved.estimator)
        self.judge = with_lexical(judge, replace(judge.judge.lexical, by_document=True))

    def __call__(self, docs: Sequence[Doc]) -> None:
        if (words := Words.of(docs)) is None:
            return
        own = np.concatenate([self.tagger.read(doc) for doc in docs]).astype(int)[words.rows]
        confidence = self._confidences(words.batch, own).round(_DECIMALS)
        rated = np.flatnonzero(self._is_rated(own))
        assert words.batch.bounds is not None
        columns = words.doc[rated], words.batch.bounds[rated, 0], confidence[rated]
        stores = [doc.user_data for doc in docs]
        # Where spaCy keeps `token._.NAME`. Setting that instead would take longer than the judge.
        for d, start, value in zip(*(column.tolist() for column in columns), strict=True):
            stores[d]["._.", self.attribute, start, None] = value
        for doc in docs if is_entity_tagset(self.tags) else ():
            for entity in doc.ents:
                keys = (("._.", self.attribute, token.idx, None) for token in entity)
                if found := [doc.user_data[key] for key in keys if key in doc.user_data]:
                    entity._.set(self.attribute, min(found))

    def _confidences(self, batch: Corpus, own: Ints) -> Floats:
        """Return (T,) the pool's, which `tag` would scale to its estimate for the whole batch."""
        tagging = PlainTagging(self.table[own])
        if self.needs_scores:  # An estimator that `estimate` saved weighs the component's scores.
            alone = mapped(self.tagger, self.conventions).run(replace(batch, documents=None))
            tagging = PlainTagging(tagging.best, alone.probabilities, alone.spans)
        judged = self.judge.judge.predict_proba(batch)
        return self.judge.pooled(batch, tagging, judged).confidence

    def _is_rated(self, own: Ints) -> Bools:
        """The labels say nothing about an ignored tag, or about a type that is mapped to O."""
        is_dropped = [
            self.tags[k] == "O" != tag for k, tag in zip(self.table, self.tagger.tags, strict=True)
        ]
        return (own >= 0) & ~(self.conventions.ignored(self.tags)[self.table] | is_dropped)[own]


class Annotator:
    """Sets the entities, or else each token's `tag_`, and `pos_` for a Universal tag."""

    def __init__(self, model: bytes) -> None:
        with scratch_file(model) as path:
            self.model = as_tagger(path)

    def __call__(self, docs: Sequence[Doc]) -> None:
        if (words := Words.of(docs)) is None:
            return
        tags, best = self.model.tags, self.model.run(words.batch).best
        owner, index = words.doc.tolist(), words.position.tolist()
        if is_entity_tagset(tags):
            found: list[list[Span]] = [[] for _ in docs]
            for start, end, type in entities(tags, best, words.batch.offsets).tolist():
                d = owner[start]
                found[d].append(Span(docs[d], index[start], index[end - 1] + 1, type))
            for doc, spans in zip(docs, found, strict=True):
                doc.ents = spans
            return
        is_universal = set(tags) <= set(IDS)
        for d, i, tag in zip(owner, index, best.tolist(), strict=True):
            docs[d][i].tag_ = tags[tag]
            if is_universal:
                docs[d][i].pos_ = tags[tag]


class Enforcer:
    """Sets the entities that `tag --policy` would give for each `Doc`'s text.

    The thresholds were set on the pipeline's scores, which it leaves nowhere, so it runs again.
    """

    def __init__(self, policy: bytes, nlp: Any, component: str | None) -> None:
        with scratch_file(policy) as path:
            self.policy = Policy.load(path)
        options: Any = {"component": component} if component else {}
        models, options = self.policy.matching(
            open_models(nlp, options, for_entities=True), options
        )
        self.marker = self.policy.marker(open_inputs(models, [["."]], options))
        self.tokenizer = models.tagger.tokenizer
        self.recent: Census | None = None

    def __call__(self, docs: Sequence[Doc]) -> None:
        batch, owner = tokenized([Document(doc.text) for doc in docs], self.tokenizer)
        if not len(batch):
            return
        self._watch(batch)
        assert batch.bounds is not None
        spans = self.marker.spans(self.marker.read(batch))
        found: list[list[Span]] = [[] for _ in docs]
        for d, (start, end, type) in zip(
            owner[spans.sentences(batch.offsets)], spans.tolist(), strict=True
        ):
            characters = int(batch.bounds[start, 0]), int(batch.bounds[end - 1, 1])
            found[d].append(docs[d].char_span(*characters, type, alignment_mode="expand"))
        for doc, marked in zip(docs, found, strict=True):
            doc.ents = filter_spans(marked)

    def _watch(self, batch: Corpus) -> None:
        self.recent = Census.of(batch) + self.recent if self.recent else Census.of(batch)
        if self.recent.tokens >= _WATCHED_TOKENS:
            if drift := self.recent.drift_from(self.policy.census):
                warn(drift)
            self.recent = None


@contextmanager
def scratch_file(content: bytes = b"") -> Iterator[Path]:
    with TemporaryDirectory(prefix="seqrisk-") as folder:
        (path := Path(folder, "the component's file")).write_bytes(content)
        yield path
