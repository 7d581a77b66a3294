"""`score`: measure a tagger against labels."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from seqrisk._base.errors import InputError, warn
from seqrisk._base.types import FilePath
from seqrisk.api.inputs import Options, fitting_labels, open_inputs, open_models
from seqrisk.corpus.alignment import not_in_text
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.metrics import Comparison, compare_spans
from seqrisk.corpus.schemes import Observed, scheme_of, scheme_votes
from seqrisk.estimation.losses import log_loss
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.result import (
    CLASS_METRICS,
    Caveat,
    ClassRow,
    Confusion,
    Result,
    WordCost,
    check_level,
)
from seqrisk.estimation.sampling import SentenceSums, metric_names, sentence_rows
from seqrisk.estimation.tables import LISTED_WORDS, class_row
from seqrisk.io.sources import Source
from seqrisk.monitoring.gates import Gate
from seqrisk.monitoring.monitor import Monitor
from seqrisk.taggers.mapped import unmapped
from seqrisk.taggers.protocol import Tagger

_KEPT_ENTRIES = 50_000  # Of the counters that would grow with the text.


def score(
    model: Any,
    labelled: Source,
    *,
    level: float = 0.9,
    gate: Gate | None = None,
    history: FilePath | None = None,
    **options: Unpack[Options],
) -> Result:
    """Measure a tagger against the labels in `labelled`. Intervals cover sampling noise.

    `gate` and `history` are as for `estimate`.
    """
    check_level(level)
    monitor = Monitor.open(gate, history, labelled)
    evidence = open_inputs(open_models(model, options), labelled, options, labelled=True)
    monitor.gate.check_applies(metric_names(evidence.tagger.tags), False, history is not None)
    return monitor.record(_scored(evidence, level))


def _scored(evidence: Evidence, level: float) -> Result:
    tagger, text = evidence.tagger, evidence.text
    measure = partial(_measure, tagger, unmapped(tagger).tags, evidence.conventions)
    # A wrong column should be refused before the whole text has been tagged.
    first = fitting_labels(evidence, next(text.batches()))
    total = text.total(measure, "Scoring")
    if not total.pairs:
        raise InputError("no token is left to score: all are unlabelled or have an ignored tag.")
    confusion = _confusion(tagger.tags, total.pairs)
    if late := sorted(set(confusion.tags) - {*tagger.tags, *first.tagset}):
        warn(f"the tagger never predicts {' '.join(late)}; tokens so labelled count as errors.")
    result = Result(
        "score",
        total.sums.tokens,
        level,
        "sampling",
        total.sums.metrics(
            list(filter(total.sums.counts.measures, metric_names(tagger.tags))), level
        ),
        [*replace(evidence, train=None, dev=None).feature_caveats(), *_caveats(total.sums)],
        per_tag=[_row(t, total.tags[t], level) for t in confusion.tags if t in total.tags],
        per_type=[_row(name, total.types[name], level) for name in sorted(total.types)],
        confusion=confusion,
        costly_words=_costly_words(total),
        provenance={key: value for key, value in evidence.provenance().items() if key != "seed"},
    )
    return result.with_not_in_text(total.not_in_text, total.sums.counts.predicted)


@dataclass(frozen=True, slots=True, eq=False)
class _Tally:
    sums: SentenceSums
    types: dict[str, SentenceSums]
    tags: dict[str, SentenceSums]
    pairs: Counter[tuple[str, str]]  # gold, predicted
    mistakes: Counter[tuple[str, str, str]]  # word, gold, predicted
    words: Counter[str]
    not_in_text: int

    def __add__(self, other: "_Tally") -> "_Tally":
        return _Tally(
            self.sums + other.sums,
            _added(self.types, other.types),
            _added(self.tags, other.tags),
            self.pairs + other.pairs,
            _bounded(self.mistakes + other.mistakes),
            _bounded(self.words + other.words),
            self.not_in_text + other.not_in_text,
        )


def _added(one: dict[str, SentenceSums], other: dict[str, SentenceSums]) -> dict[str, SentenceSums]:
    return one | {name: one[name] + sums if name in one else sums for name, sums in other.items()}


def _bounded(counter: Counter[Any]) -> Counter[Any]:
    if len(counter) <= 2 * _KEPT_ENTRIES:
        return counter
    return Counter(dict(counter.most_common(_KEPT_ENTRIES)))


def _measure(
    tagger: Tagger, own_tags: tuple[str, ...], conventions: Conventions, batch: Corpus
) -> _Tally:
    tags, tagging = tagger.tags, tagger.run(batch.without_tags())
    # A model's output shows its scheme better than its tags do, unless the map rewrites prefixes.
    if (scheme := scheme_of(own_tags)) and conventions.tag_map.keys().isdisjoint(own_tags):
        own_tags = Observed.of(own_tags, scheme_votes(tags, tagging.best, batch.offsets), scheme)
    gold = conventions.map_corpus(batch, own_tags)
    compared = compare_spans(gold, tags, tagging.best, tagging.document_spans, conventions)
    loss = log_loss(tagging, gold.tags_in(tags), gold.offsets)
    rows = np.column_stack([gold.word_ids, gold.tags_in(gold.tagset), tagging.best])
    pairs = Counter(map(tuple, rows[compared.counted, 1:].tolist()))
    wrong = rows[compared.counted & ~compared.correct].tolist()
    return _Tally(
        SentenceSums.of(sentence_rows(compared.by_sentence(), gold.lengths, loss), gold.lengths),
        _by_type(compared, gold),
        _by_type(compared.of_tags(gold, tags, tagging.best), gold),
        Counter({(gold.tagset[g], tags[p]): n for (g, p), n in pairs.items()}),
        Counter((gold.vocabulary[w], gold.tagset[g], tags[p]) for w, g, p in wrong),
        Counter(dict(zip(gold.vocabulary, np.bincount(gold.word_ids).tolist(), strict=True))),
        not_in_text(tagging.document_spans, conventions.ignore).total(),
    )


def _by_type(compared: Comparison, gold: Corpus) -> dict[str, SentenceSums]:
    return {
        name: SentenceSums.of(sentence_rows(counts, gold.lengths), gold.lengths)
        for name, counts in compared.by_type_and_sentence()
    }


def _row(name: str, sums: SentenceSums, level: float) -> ClassRow:
    intervals = sums.metrics(list(filter(sums.counts.measures, CLASS_METRICS)), level)
    return replace(class_row(name, sums.counts), intervals=intervals)


def _confusion(tags: tuple[str, ...], pairs: Counter[tuple[str, str]]) -> Confusion:
    names = [*tags, *sorted({gold for gold, _ in pairs} - set(tags))]
    return Confusion(names, [[pairs[gold, predicted] for predicted in names] for gold in names])


def _costly_words(total: _Tally) -> list[WordCost]:
    errors: Counter[str] = Counter()
    commonest: dict[str, tuple[str, str]] = {}
    for (word, gold, predicted), count in total.mistakes.most_common():
        errors[word] += count
        commonest.setdefault(word, (predicted, gold))
    worst = errors.most_common(LISTED_WORDS)
    return [WordCost(w, max(n, total.words[w]), n, *commonest[w]) for w, n in worst]


def _caveats(sums: SentenceSums) -> list[Caveat]:
    if sums.loss_tokens in (0, sums.tokens):
        return []
    message = (
        f"The log loss leaves out sentences with {sums.tokens - sums.loss_tokens:,} tokens, which "
        "have a missing label, or a tag or transition that the tagger cannot produce."
    )
    return [Caveat("log-loss-partial", message, "ok")]
