"""A plain random sample of the text's sentences, labelled in any corpus format."""

from collections import Counter

import numpy as np

from seqrisk._base.errors import InputError, warn
from seqrisk._base.naming import option
from seqrisk._base.types import Bools
from seqrisk.corpus.corpus import UNLABELLED, Corpus
from seqrisk.estimation.method import Evidence
from seqrisk.labelling.codes import fingerprint
from seqrisk.labelling.given import Part
from seqrisk.labelling.lookup import Found


def part_of(name: str, labelled: Corpus, found: Found, evidence: Evidence) -> Part:
    """Every sentence of the text had the same chance."""
    if labelled.tag_ids is None:
        raise InputError(
            f"{name} has no tags; add them, or say where they are with {option('column')}."
        )
    _check_origin(name, labelled, found)
    tagged = np.add.reduceat(labelled.tag_ids != UNLABELLED, labelled.offsets[:-1], dtype=np.int64)
    complete = tagged == labelled.lengths
    if not complete.any():
        raise InputError(
            f"{name}: no sentence has a tag on every token. To label single tokens, draw them "
            f"with sample's {option('unit', 'token')}."
        )
    skipped = np.flatnonzero(~complete[: np.flatnonzero(complete)[-1]]) + 1
    labelled = labelled.select(complete)
    labelled = labelled.select(_within_copies(name, labelled, found))
    labelled = evidence.conventions.map_corpus(labelled, evidence.tagger.tags)
    evidence.conventions.check(evidence.tagger.tags, labelled, name)

    rows = np.array([found.index[key] for key in labelled.keys.tolist()])
    share = len(rows) / found.sentences
    neighbours = np.count_nonzero(np.diff(np.unique(found.first[rows])) == 1)
    return Part(
        name,
        found.corpus.select(rows).with_tags(labelled.tagset, labelled.tags_in(labelled.tagset)),
        np.full(len(rows), share),
        found.copies[rows],
        fingerprint(labelled),
        is_plain=True,
        skipped=skipped.tolist(),
        consecutive=bool(neighbours > 5 + len(rows) * (share + 0.25)),
    )


def _check_origin(name: str, labelled: Corpus, found: Found) -> None:
    missing = [s for s, key in enumerate(labelled.keys.tolist()) if key not in found.index]
    if missing:
        raise InputError(
            f"{name}: {len(missing):,} of {len(labelled):,} sentences are not in the text, first "
            f"sentence {missing[0] + 1}: {' '.join(labelled.words(missing[0]))[:60]!r}. Labels "
            "must be a random sample of the text, with the same tokens. If these were taken out "
            "of it, name their file as part of the text too."
        )


def _within_copies(name: str, labelled: Corpus, found: Found) -> Bools:
    """Count no sentence more often than the text has it: a repeated label adds no evidence."""
    seen, kept = Counter[int](), []
    for key in labelled.keys.tolist():
        seen[key] += 1
        kept.append(seen[key] <= found.copies[found.index[key]])
    if not all(kept):
        warn(f"{name} repeats {kept.count(False):,} sentences; only their first labels count.")
    return np.array(kept)
