"""From a teacher's posterior and any real labels to the texts that a student learns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from seqrisk._base.arrays import Groups, token_rows
from seqrisk._base.interning import intern
from seqrisk._base.types import Bools, Floats, Ints
from seqrisk.adaptation.soft_labels import SoftLabels, is_known, normalised, one_hot, with_labels
from seqrisk.adaptation.teachers import Teacher
from seqrisk.adaptation.trainers import Trainer
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import UNLABELLED, Corpus
from seqrisk.corpus.metrics import Counts, compare
from seqrisk.corpus.schemes import entity_tags, is_entity_tagset, roles
from seqrisk.corpus.text import Text
from seqrisk.estimation.confidences import Confidences, Output
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.posterior import best_valid_tags, pooled_by_word
from seqrisk.estimation.sampling import metric_names
from seqrisk.estimation.students import is_kept_back
from seqrisk.taggers.protocol import Tagger

_MOST_CELLS = 15_000_000  # Tokens times tags.
_LABEL_WEIGHT = 3.0
_OUTSIDE = 0.3  # The factor on O. Students miss entities whose words they have not seen.
_LEAST_SENTENCES = 40  # Of fewer, none is kept back.
_TAG_PRIOR, _WORD_PRIOR = 5.0, 0.2  # Of the labels' correction, in tokens.


class Progress(NamedTuple):
    """In accuracy or F1, over the original."""

    agreement: float  # With the teacher's tags.
    gain: float  # As the teacher's posterior expects it.


@dataclass(frozen=True, slots=True, eq=False)
class KeptBack:
    """Sentences of the new text that the student never learns, and that it is graded on."""

    taught: Corpus  # With the teacher's tags.
    posterior: Floats  # (T, K) the teacher's
    original: Ints  # (T,) the original's tags
    conventions: Conventions
    lead: float = 0.0  # The gain that is expected of the teacher's own tags, on all the text.

    def select(self, sentences: Bools) -> "KeptBack":
        """Keep these sentences of the whole text."""
        rows, taught = np.repeat(sentences, self.taught.lengths), self.taught
        lead = self._progress(taught.tags_in(taught.tagset)).gain
        kept = taught.select(sentences), self.posterior[rows], self.original[rows]
        return KeptBack(*kept, self.conventions, lead)

    def progress(self, student: Tagger) -> Progress:
        return self._progress(student.run(self.taught.without_tags()).best)

    def _progress(self, best: Ints) -> Progress:
        return Progress(*(self._scores(best) - self._scores(self.original)).tolist())

    def _scores(self, best: Ints) -> Floats:
        tags, offsets = self.taught.tagset, self.taught.offsets
        agreed = compare(self.taught, tags, best, self.conventions).total()
        right = Confidences.under(self.posterior, Output(tags, best, offsets, self.conventions))
        expected = Counts(*right.expected(Groups.of(offsets))[0])
        return np.array([getattr(counts, metric_names(tags)[0]) for counts in (agreed, expected)])


@dataclass(frozen=True, slots=True, eq=False)
class Targets:
    """What the student learns, in its own tags, and what it is graded on."""

    new: Sequence[SoftLabels] = ()
    old: Sequence[SoftLabels] = ()
    kept_back: KeptBack | None = None

    @property
    def texts(self) -> list[SoftLabels]:
        return [*self.new, *self.old]

    @property
    def new_text(self) -> Corpus:
        return Corpus.join([labels.text for labels in self.new])


def make_targets(
    teacher: Teacher, trainer: Trainer, evidence: Evidence, labels: Corpus | None = None
) -> Targets:
    """Labels correct the teacher everywhere, and the sentences that have them weigh more."""
    tags = evidence.tagger.tags
    text = evidence.text.sample(min(trainer.most_tokens, _MOST_CELLS // len(tags)), evidence.seed)
    text, given, is_labelled = _joined(text, labels, tags)
    posterior = teacher.predict_proba(text)
    if labels is not None:
        posterior = corrected(posterior, text, given)
    posterior = with_labels(with_labels(posterior, _beyond(trainer, evidence, text)), given)
    soft = SoftLabels(text, with_labels(decided(posterior, text, tags), given))
    own = _in_own_tags(soft, trainer, evidence)
    keeps_back = teacher.can_grade and len(text) >= _LEAST_SENTENCES
    is_kept = is_kept_back(text) & ~is_labelled & keeps_back
    is_kept &= not is_kept.all()
    parts = (is_labelled, _LABEL_WEIGHT), (~is_labelled & ~is_kept, 1.0)
    new = [replace(own.select(part), weight=weight) for part, weight in parts if part.any()]
    old = old_text(trainer, evidence, sum(part.text.n_tokens for part in new))
    if labels is not None or not is_kept.any():  # The teacher cannot overrule labels.
        return Targets(new, old)
    taught = text.with_tags(tags, soft.tags.argmax(axis=1))
    whole = KeptBack(taught, posterior, _best(evidence.tagger, text), evidence.conventions)
    return Targets(new, old, whole.select(is_kept))


def corrected(posterior: Floats, text: Corpus, labels: Ints) -> Floats:
    """Scale the (T, K) posterior by how far the (T,) labels exceed what it expected of them.

    The factor for tag k is (labelled k + prior) / (expected k + prior), first over all labelled
    tokens, and then over those of the same word. Tokens may have been chosen for their doubt:
    that depends on the words alone, so it does not bias the ratio.
    """
    words = intern(word.lower() for word in text.vocabulary)[1][text.word_ids]
    rows = np.flatnonzero(is_known(labels, posterior.shape[1]))
    given = one_hot(labels[rows], posterior.shape[1])
    for groups, prior in ((np.zeros_like(words), _TAG_PRIOR), (words, _WORD_PRIOR)):
        cells = groups[rows], np.arange(len(rows))
        members = csr_array((np.ones(len(rows)), cells), (groups.max() + 1, len(rows)))
        ratio = (members @ given + prior) / (members @ posterior[rows] + prior)
        posterior = normalised(posterior * ratio[groups])
    return posterior


def decided(posterior: Floats, text: Corpus, tags: Sequence[str]) -> Floats:
    """Return (T, K) one-hot rows that form well-formed sequences."""
    if is_entity_tagset(tags):
        posterior = pooled_by_word(tags, posterior, text.word_ids, _OUTSIDE)
    return one_hot(best_valid_tags(tags, posterior, text.offsets), len(tags))


def old_text(trainer: Trainer, evidence: Evidence, new_tokens: int) -> list[SoftLabels]:
    """Return as much of `train` as this kind of student goes over."""
    if evidence.train is None or not (tokens := trainer.old_tokens(new_tokens)):
        return []
    old = Text.of(evidence.train).sample(tokens, evidence.seed)
    parts = [gold_labels(trainer, evidence, old)] if trainer.original else _unaided(old, evidence)
    return [replace(part, is_new=False) for part in parts]


def gold_labels(trainer: Trainer, evidence: Evidence, gold: Corpus) -> SoftLabels:
    """The model's own tags stand in for labels that are missing, or that it cannot give."""
    tags, text = evidence.tagger.tags, gold.without_tags()
    given, own = gold.tags_in(tags), _beyond(trainer, evidence, text)
    if not (known := is_known(given, len(tags))).all():
        given = np.where(known, given, _best(evidence.tagger, text))
    if is_entity_tagset(tags):  # Where the labels have no entity, it may be one of its own types.
        given = np.where((own != UNLABELLED) & (roles(tags).type[given] < 0), own, given)
    return _in_own_tags(SoftLabels(text, one_hot(given, len(tags))), trainer, evidence)


def _unaided(gold: Corpus, evidence: Evidence) -> list[SoftLabels]:
    """Return what needs no run of the tagger, since its calls may cost money."""
    tags = evidence.tagger.tags
    if not set(roles(entity_tags(tags)).types) <= set(roles(entity_tags(gold.tagset)).types):
        return []  # It would teach that the tagger's further types are no entities.
    given = gold.tags_in(tags)
    is_whole = np.logical_and.reduceat(known := is_known(given, len(tags)), gold.offsets[:-1])
    labels = SoftLabels(gold.without_tags(), one_hot(given * known, len(tags)))
    return [labels.select(is_whole)] if is_whole.any() else []


def _beyond(trainer: Trainer, evidence: Evidence, text: Corpus) -> Ints:
    """Return (T,) the tagger's mapped tags where the teacher knows nothing of its own ones."""
    tags, model = evidence.tagger.tags, trainer.original or evidence.tagger
    labelled = {tag for given in (evidence.train, evidence.dev) if given for tag in given.tagset}
    table = (
        evidence.conventions.map_tagset(model.tags)[1] if trainer.original else np.arange(len(tags))
    )
    is_unknown = np.array([bool(labelled) and tag not in labelled for tag in tags])[table]
    if is_entity_tagset(model.tags) and is_entity_tagset(tags):  # Types that are mapped to O.
        is_unknown |= (roles(model.tags).type[:-1] >= 0) & (roles(tags).type[table] < 0)
    if not is_unknown.any():
        return np.full(text.n_tokens, UNLABELLED)
    best = _best(model, text)
    return np.where(is_unknown[best], table[best], UNLABELLED)


def _in_own_tags(labels: SoftLabels, trainer: Trainer, evidence: Evidence) -> SoftLabels:
    model = trainer.original
    return labels if model is None else labels.in_own_tags(model, evidence.conventions)


def _best(model: Tagger, text: Corpus) -> Ints:
    return np.concatenate(list(Text.of(text).map(partial(_run, model), "Tagging")))


def _run(model: Tagger, batch: Corpus) -> Ints:
    return model.run(batch).best


def _joined(text: Corpus, labels: Corpus | None, tags: Sequence[str]) -> tuple[Corpus, Ints, Bools]:
    """Return the text with the labelled sentences last, (T,) its labels, and (S,) their mask."""
    if labels is None:
        return text, np.full(text.n_tokens, UNLABELLED), np.zeros(len(text), bool)
    others, labels = text.select(~np.isin(text.keys, labels.keys)), _each_sentence_once(labels)
    text = Corpus.join([others, labels.without_tags()])
    given = np.append(np.full(others.n_tokens, UNLABELLED), labels.tags_in(tags))
    return text, given, np.arange(len(text)) >= len(others)


def _each_sentence_once(labels: Corpus) -> Corpus:
    """A request for single tokens has a copy of the sentence for each; gather their labels."""
    _, first, copy_of = np.unique(labels.keys, return_index=True, return_inverse=True)
    tags, rows = labels.tags_in(labels.tagset), token_rows(labels.offsets, first[copy_of])
    is_given = tags != UNLABELLED
    tags[rows[is_given]] = tags[is_given]
    return labels.with_tags(labels.tagset, tags).select(np.sort(first))
