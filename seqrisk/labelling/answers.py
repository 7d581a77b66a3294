"""From the answers to one request, in any order and however incomplete, to a random sample."""

import difflib
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from seqrisk._base.errors import InputError, option
from seqrisk._base.interning import intern
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import UNLABELLED, Corpus
from seqrisk.corpus.schemes import is_entity_tagset, join_tag, split_tag
from seqrisk.estimation.method import Evidence
from seqrisk.labelling.checks import BLANKS
from seqrisk.labelling.items import Answer
from seqrisk.labelling.labels import Part
from seqrisk.labelling.lookup import Found

_NO_ANSWER = ("", "_", "?")
_LISTED_ANSWERS, _LISTED_TAGS = 5, 60


def answered_part(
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
    tags = _tags_by_item(answers, _tags_meant(answers, evidence, other_tags))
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


def _tags_meant(
    answers: Sequence[Answer], evidence: Evidence, other_tags: Sequence[str]
) -> dict[str, str]:
    """Map each distinct answer to a tag, after the tag map, or to "" if it is no answer."""
    known = _known(evidence, [*other_tags, *{answer.tag for answer in answers if answer.is_new}])
    meant = {typed: _meant(typed, known, evidence) for typed in {answer.tag for answer in answers}}
    if unknown := [answer for answer in answers if meant[answer.tag] is None]:
        raise InputError(_complaint(unknown, evidence.tagger.tags))
    return {typed: tag or "" for typed, tag in meant.items()}


def label_names(evidence: Evidence, other_tags: Sequence[str] = ()) -> list[str]:
    """Return the tags of the tagger, the labelled text and the options; for entities, the types."""
    conventions = evidence.conventions
    known = {*evidence.tagger.tags, *other_tags, *conventions.ignore, *conventions.tag_map.values()}
    known.update(*(corpus.tagset for corpus in (evidence.train, evidence.dev) if corpus))
    if not is_entity_tagset(evidence.tagger.tags):
        return sorted(known)
    parts = [(*split_tag(tag), tag) for tag in known - {"O"}]
    return sorted({tag if prefix == "O" else type for prefix, type, tag in parts})


def _known(evidence: Evidence, other_tags: Sequence[str]) -> set[str]:
    """Return the tags that an answer may be, entities in any scheme."""
    names = label_names(evidence, other_tags)
    if not is_entity_tagset(evidence.tagger.tags):
        return set(names)
    return {"O", *evidence.tagger.tags, *(join_tag(p, type) for type in names for p in "BIESLU")}


def _meant(typed: str, known: set[str], evidence: Evidence) -> str | None:
    if typed in evidence.tagger.tags:
        return typed
    if (renamed := evidence.conventions.rename(typed)) in known:
        return renamed
    if typed in _NO_ANSWER:
        return ""
    spellings = {_folded(renamed), _folded(typed).rstrip(".")}
    alike = [tag for tag in known if _folded(tag) in spellings]
    if not alike and is_entity_tagset(evidence.tagger.tags):  # A type alone continues or opens one.
        inside = evidence.conventions.rename(join_tag("I", typed))
        alike = [tag for tag in known if _folded(tag) == _folded(inside)]
    return alike[0] if len(alike) == 1 else None


def _folded(tag: str) -> str:
    """Undo case and what autocorrection does to hyphens and spaces."""
    plain = unicodedata.normalize("NFKC", tag).casefold()
    return "".join("-" if unicodedata.category(c) == "Pd" else c for c in "".join(plain.split()))


def _complaint(unknown: Sequence[Answer], own: Sequence[str]) -> str:
    lines = []
    for answer in unknown[:_LISTED_ANSWERS]:
        close = difflib.get_close_matches(answer.tag[:40].upper(), own, n=1)
        hint = f"; did you mean {close[0]}?" if close else "."
        lines.append(f"{answer.place}: unknown tag {answer.tag[:40]!r}{hint}")
    if len(unknown) > _LISTED_ANSWERS:
        lines.append(f"{len(unknown) - _LISTED_ANSWERS:,} more answers have unknown tags.")
    return (
        "\n".join(lines) + f"\nThe tagger's tags are {' '.join(sorted(own)[:_LISTED_TAGS])}. "
        f"Correct the answers, or rename them with {option('tag_map')}. Mapping a tag to itself "
        "admits a real one that the tagger lacks."
    )
