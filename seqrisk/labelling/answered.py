"""From the answers to one request, in any order and however incomplete, to a random sample."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import UNLABELLED, Corpus, intern
from seqrisk.corpus.schemes import is_entity_tagset
from seqrisk.estimation.method import Evidence
from seqrisk.labelling.checks import BLANKS
from seqrisk.labelling.codes import Answer
from seqrisk.labelling.given import Part
from seqrisk.labelling.lookup import Found
from seqrisk.labelling.typed_tags import tags_meant


def part_of(
    name: str,
    answers: Sequence[Answer],
    found: Found,
    evidence: Evidence,
    other_tags: Sequence[str],
) -> Part:
    """The items come in random order, so the first m of n are a sample with m / n the chance."""
    _check_origin(answers, found)
    _check_words(name, answers, found)
    codes = {answer.code.item: answer.code for answer in answers}
    tags = _tags_by_item(answers, tags_meant(answers, evidence, other_tags))
    lengths = found.corpus.lengths
    complete = [
        code
        for item, code in sorted(codes.items())
        if len(tags[item]) == (1 if code.single else lengths[found.index[code.sentence]])
    ]
    if not complete:
        raise InputError(
            f"{name}: no item is answered in full. Write a tag for every token of an item in the "
            "column 'tag' (in Label Studio, submit the task and export JSON). Suggested tags are "
            "not answers." + f" {BLANKS}" * is_entity_tagset(evidence.tagger.tags)
        )
    rows = np.array([found.index[code.sentence] for code in complete])
    corpus = _with_answers(found.corpus.select(rows), [tags[code.item] for code in complete])
    last, share = complete[-1], len(complete) / complete[0].items
    reached = max(item for item in codes if tags[item])  # One may stop in the middle of it.
    return Part(
        name,
        Conventions().map_corpus(corpus, evidence.tagger.tags),
        np.array([code.probability for code in complete]) * share,
        found.copies[rows],
        last.request,
        last.follows,
        last.known,
        skipped=(np.setdiff1d(np.arange(reached), [code.item for code in complete]) + 1).tolist(),
        unreached=last.items - last.item - 1,
    )


def _check_origin(answers: Iterable[Answer], found: Found) -> None:
    first: dict[int, Answer] = {}
    sizes, lengths = set(), found.corpus.lengths
    for answer in answers:
        code, sentence = answer.code, found.index.get(answer.code.sentence)
        if sentence is None:
            raise InputError(
                f"{answer.place}: this row comes from another corpus; its sentence is not in the "
                "text. Give the files that `seqrisk sample` was given, or delete the row."
            )
        if code.position >= lengths[sentence]:
            raise InputError(f"{answer.place}: the sentence has gained words; undo that edit.")
        if code.text != found.fingerprint:
            raise InputError(
                f"{answer.place}: this row was drawn from another text, which had more or fewer "
                "sentences, so its probability does not hold here. Give the files that "
                "`seqrisk sample` was given, in any order."
            )
        twin = first.setdefault(code.item, answer).code
        sizes.add(code.items)
        if (twin.sentence, twin.probability) != (code.sentence, code.probability) or len(sizes) > 1:
            raise InputError(
                f"{answer.place}: this row is from another request with the same seed and budget, "
                "so the two are not independent. Use one of them, and another seed next time."
            )


def _check_words(name: str, answers: Iterable[Answer], found: Found) -> None:
    """Notice columns that were sorted apart. Only plain words count: spreadsheets alter others."""
    corpus, agree = found.corpus, []
    for answer in answers:
        token = corpus.offsets[found.index[answer.code.sentence]] + answer.code.position
        word = corpus.vocabulary[corpus.word_ids[token]]
        if answer.word and word.isascii() and word.isalpha():
            agree.append(word.lower() == answer.word.lower())
    if agree.count(False) > 3 + 0.1 * len(agree):
        raise InputError(
            f"{name}: {agree.count(False):,} words are not those that their rows' codes name. If "
            "some columns were sorted or shifted without the others, undo that."
        )


def _tags_by_item(answers: Iterable[Answer], meant: Mapping[str, str]) -> dict[int, dict[int, str]]:
    tags: dict[int, dict[int, str]] = defaultdict(dict)
    for answer in answers:
        if tag := meant[answer.tag]:
            earlier = tags[answer.code.item].setdefault(answer.code.position, tag)
            if earlier != tag:
                raise InputError(
                    f"{answer.place}: this token is answered twice, as {earlier} and as {tag}; "
                    "keep one answer."
                )
    done = {answer.code.item for answer in answers if answer.done}
    for answer in answers:
        if answer.code.item in done and not answer.tag:
            tags[answer.code.item].setdefault(answer.code.position, "O")
    return tags


def _with_answers(corpus: Corpus, tags: Sequence[Mapping[int, str]]) -> Corpus:
    rows = [
        start + at for start, item in zip(corpus.offsets[:-1], tags, strict=True) for at in item
    ]
    tagset, ids = intern(tag for item in tags for tag in item.values())
    tag_ids = np.full(corpus.n_tokens, UNLABELLED)
    tag_ids[rows] = ids
    return corpus.with_tags(tagset, tag_ids)
