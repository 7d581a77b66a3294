"""How columns and keys are known: by name, in order of preference, or by what they hold."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from seqrisk.corpus.schemes import OUTSIDE, is_entity_tagset

WORD = ("tokens", "token", "words", "word", "form", "wordform")
TEXT = ("text", "sentence", "content", "body", "fulltext")
TAG = (
    *("tags", "tag", "nertags", "nertag", "ner", "labels", "label", "bio", "iob", "ne", "entity"),
    *("upos", "postags", "postag", "pos", "xpos"),
)
SPANS = (
    *("spans", "entities", "ents", "labels", "label", "ner", "annotations", "annotation"),
    *("responses", "results", "analyzerresults", "recognizerresults", "mentions", "extractions"),
)
SENTENCE_ID = ("sentenceid", "sentid", "sentenceidx", "sentenceno", "sentencenumber")
SENTENCE = (*SENTENCE_ID, "sentence", "sent")
DOCUMENT = ("document", "documentid", "docid", "doc")
CONFIDENCE = ("confidences", "confidence", "scores", "score")
PROBABILITIES = ("probabilities", "probs", "marginals")
TAG_NAMES = ("tagnames", "labelnames", "nertagsnames", "postagsnames", "names", "id2label")
TAG_SPELLING = re.compile(r"[A-Z][A-Z$+-]*|[BIESLUMbi][-_].+|.+[-_][BI]|[_o]|-[A-Z]+-|[^\w\s]+")
END_OF_SENTENCE = "EndOfSentence"  # In the MISC column of HIPE, whose blank lines part documents.
SIDECARS = ("dataset_info.json", "dataset_infos.json", "label.json", "labels.json", "labels.txt")

_GOLD = re.compile(r"gold|true|truth|^expected(?!errors|missed)|^human|^actual")
_PREDICTED = re.compile(r"pred(?!icate)|suggest|^hyp(othesis)?$")
_OUTPUT = re.compile(r"model|llm|gpt|output|generat|system|guess|(response|answer|completion)$")


@lru_cache(maxsize=1024)
def plain(name: str) -> str:
    """Return `sentenceid` for `Sentence ID` and `sentence_id`."""
    return re.sub(r"[\W_]", "", name).casefold()


def find(names: Iterable[str], wanted: Sequence[str]) -> str | None:
    """Return the name that comes first in `wanted`."""
    present = {plain(name): name for name in reversed(list(names))}
    return next((present[name] for name in wanted if name in present), None)


def is_gold(name: str) -> bool:
    return bool(_GOLD.search(plain(name)))


def is_prediction(name: str) -> bool:
    return bool(_PREDICTED.search(plain(name)))


def is_output(name: str) -> bool:
    """Tell whether any tags or spans under this name would be a model's."""
    return (is_prediction(name) or bool(_OUTPUT.search(plain(name)))) and not is_gold(name)


def is_for_labels(name: str) -> bool:
    """Tell whether a name announces tags or spans, whatever it then holds."""
    return plain(name) in TAG + SPANS or is_gold(name) or is_prediction(name)


def are_tags(column: Sequence[str]) -> bool:
    """Tell whether nearly all cells are spelt as tags usually are."""
    spelt = sum(bool(TAG_SPELLING.fullmatch(cell)) for cell in column)
    return spelt >= 0.9 * len(column) and any(map(str.isalpha, "".join(column)))


def are_entity_tags(column: Sequence[str]) -> bool:
    """Tell entity tags from words or lemmas, among which there may also be an O."""
    filled = [cell for cell in column if cell not in ("_", "-", "")]
    is_sparse = 2 * sum(cell in OUTSIDE for cell in filled) >= len(filled)
    return is_entity_tagset(list(set(filled))) and (is_sparse or are_tags(filled))


def is_rejection(answer: object) -> bool:
    return str(answer).strip().lower() in ("reject", "ignore")  # The words are Prodigy's.


def listed(names: Iterable[str]) -> str:
    return ", ".join(repr(name[:30]) for name in list(names)[:12])


def is_comment(row: Sequence[str]) -> bool:
    return bool(row and row[0][:1] == "#" and re.match(r"# |###\w", row[0])) and not any(row[1:])
