"""From a teacher's posterior and any real labels to the texts that a student learns."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from seqrisk._base.arrays import Groups, runs_of, token_rows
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

_MOST_BYTES = 120_000_000  # Of the new text's soft labels. A longer text is sampled.
_TOKENS_AT_ONCE, _CELLS_AT_ONCE = 100_000, 5_000_000  # Cells are tokens times tags.
_LABEL_WEIGHT = 3.0
_LEAST_SENTENCES = 40  # Of fewer, none is kept back.
_TAG_PRIOR, _WORD_PRIOR = 5.0, 0.2  # Of the labels' correction, in tokens.


class Progress(NamedTuple):
    """A tagger's accuracy or F1 on the sentences kept back."""

    agreement: float  # With the teacher's tags.
    expected: float  # As the teacher's posterior expects it.


@dataclass(frozen=True, slots=True, eq=False)
class KeptBack:
    """Sentences of the new text that the student never learns, and that it is graded on."""

    taught: Corpus  # With the teacher's tags.
    posterior: Floats  # (T, K) the teacher's
    original: Ints  # (T,) the original's tags
    conventions: Conventions
    whole: tuple[Counts, Counts]  # Expected of the teacher's and the original's, on all the text.

    @classmethod
    def of(
        cls, taught: Corpus, posterior: Floats, is_kept: Bools, evidence: Evidence
    ) -> "KeptBack":
        original, rows = (
            _best(evidence.tagger, taught.without_tags()),
            is_kept.repeat(taught.lengths),
        )
        every = cls(taught, posterior, original, evidence.conventions, (Counts(), Counts()))
        whole = every._expected(taught.tags_in(taught.tagset)), every._expected(original)
        return cls(
            taught.select(is_kept), posterior[rows], original[rows], every.conventions, whole
        )

    def __add__(self, other: "KeptBack") -> "KeptBack":
        return KeptBack(
            Corpus.join([self.taught, other.taught]),
            np.vstack([self.posterior, other.posterior]),
            np.append(self.original, other.original),
            self.conventions,
            (self.whole[0] + other.whole[0], self.whole[1] + other.whole[1]),
        )

    @property
    def lead(self) -> float:
        """The gain that is expected of the teacher's own tags."""
        return self._score(self.whole[0]) - self._score(self.whole[1])

    @property
    def start(self) -> Progress:
        """The original's."""
        return self._progress(self.original)

    def progress(self, student: Tagger) -> Progress:
        return self._progress(_best(student, self.taught.without_tags()))

    def _progress(self, best: Ints) -> Progress:
        agreed = compare(self.taught, self.taught.tagset, best, self.conventions).total()
        return Progress(self._score(agreed), self._score(self._expected(best)))

    def _expected(self, best: Ints) -> Counts:
        output = Output(self.taught.tagset, best, self.taught.offsets, self.conventions)
        right = Confidences.under(self.posterior, output)
        return Counts(*right.expected(Groups.of(output.offsets))[0])

    def _score(self, counts: Counts) -> float:
        return float(getattr(counts, metric_names(self.taught.tagset)[0]))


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
    """Teach the text a part at a time, so that only one part's posterior is held.

    Labels correct the teacher everywhere, and the sentences that have them weigh more.
    """
    tags = evidence.tagger.tags
    affordable = _MOST_BYTES // np.dtype(trainer.target_type).itemsize // len(tags)
    text = evidence.text.sample(min(trainer.most_tokens, affordable), evidence.seed)
    labels = labels and _each_sentence_once(labels)
    if labels is not None:
        text = text.select(~np.isin(text.keys, labels.keys))
    keeps_back = (teacher.can_grade or trainer.original is None) and len(text) >= _LEAST_SENTENCES
    is_kept = is_kept_back(text) & keeps_back
    is_kept &= not is_kept.all()

    new, kept_back = list[SoftLabels](), list[KeptBack]()
    runs = list(runs_of(text.offsets, min(_TOKENS_AT_ONCE, _CELLS_AT_ONCE // len(tags))))
    for run in runs or [slice(0, 0)]:
        part = text.select(run)
        posterior, soft = _taught(teacher, trainer, evidence, part, labels)
        own, unlabelled = (
            _in_own_tags(soft, trainer, evidence),
            np.arange(len(soft.text)) < len(part),
        )
        is_learned = np.append(~is_kept[run], unlabelled[len(part) :])
        if labels is not None and not new:
            new.append(replace(own.select(~unlabelled), weight=_LABEL_WEIGHT, is_given=True))
        if is_learned.any():
            new.append(own.select(is_learned))
        if is_kept[run].any():
            taught = part.with_tags(tags, soft.tags[: part.n_tokens].argmax(axis=1))
            kept_back.append(
                KeptBack.of(taught, posterior[: part.n_tokens], is_kept[run], evidence)
            )
    old = old_text(trainer, evidence, sum(part.text.n_tokens for part in new))
    return Targets(new, old, reduce(operator.add, kept_back) if kept_back else None)


def _taught(
    teacher: Teacher, trainer: Trainer, evidence: Evidence, text: Corpus, labels: Corpus | None
) -> tuple[Floats, SoftLabels]:
    """Return (T, K) the posterior and the tags to learn, for the text and then the labels."""
    tags, given = evidence.tagger.tags, np.full(text.n_tokens, UNLABELLED)
    if labels is not None:
        text = Corpus.join([text, labels.without_tags()])
        given = np.append(given, labels.tags_in(tags))
    posterior = teacher.predict_proba(text)
    if labels is not None:
        posterior = corrected(posterior, text, given)
    posterior = with_labels(with_labels(posterior, _beyond(trainer, evidence, text)), given)
    chosen = with_labels(decided(posterior, text, tags, trainer.outside_factor), given)
    return posterior, SoftLabels(text, chosen.astype(trainer.target_type, copy=False))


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


def decided(posterior: Floats, text: Corpus, tags: Sequence[str], outside: float) -> Floats:
    """Return (T, K) one-hot rows that form well-formed sequences. `outside` is a factor on O."""
    if is_entity_tagset(tags):
        posterior = pooled_by_word(tags, posterior, text.word_ids, outside)
    return one_hot(best_valid_tags(tags, posterior, text.offsets), len(tags))


def old_text(trainer: Trainer, evidence: Evidence, new_tokens: int) -> list[SoftLabels]:
    """Return as much of `train` as this kind of student goes over."""
    if evidence.train is None or not (tokens := trainer.old_tokens(new_tokens)):
        return []
    old = Text.of(evidence.train).sample(tokens, evidence.seed)
    parts = (
        [gold_labels(trainer, evidence, old)]
        if trainer.original
        else _unaided(old, trainer, evidence)
    )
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


def _unaided(gold: Corpus, trainer: Trainer, evidence: Evidence) -> list[SoftLabels]:
    """Return what needs no run of the tagger, since its calls may cost money."""
    tags = evidence.tagger.tags
    if not set(roles(entity_tags(tags)).types) <= set(roles(entity_tags(gold.tagset)).types):
        return []  # It would teach that the tagger's further types are no entities.
    given = gold.tags_in(tags)
    is_whole = np.logical_and.reduceat(known := is_known(given, len(tags)), gold.offsets[:-1])
    labels = SoftLabels(gold.without_tags(), one_hot(given * known, len(tags), trainer.target_type))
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


def _each_sentence_once(labels: Corpus) -> Corpus:
    """A request for single tokens has a copy of the sentence for each; gather their labels."""
    _, first, copy_of = np.unique(labels.keys, return_index=True, return_inverse=True)
    tags, rows = labels.tags_in(labels.tagset), token_rows(labels.offsets, first[copy_of])
    is_given = tags != UNLABELLED
    tags[rows[is_given]] = tags[is_given]
    return labels.with_tags(labels.tagset, tags).select(np.sort(first))
