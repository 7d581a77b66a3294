"""Refuse what cannot become a `Corpus`, saying which sentence is at fault. They count from 1."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk._base.types import Floats, Ints

MAX_LINE_BYTES = 64 << 20  # Also for one sentence. Lines of plain text may have any length.
MAX_SENTENCE_TOKENS = 1_000_000
MAX_DOCUMENT_CHARACTERS = 5_000_000  # A document is worked on whole. Its tokens are as limited.
MAX_TAGS = 5_000
MAX_JSON_DEPTH = 100
MAX_UNSTREAMED_BYTES = 512 << 20  # A JSON array or a DocBin is held whole, decompressed.
AMBIGUOUS_STRING = (
    "a string could be a file name or raw text. Pass pathlib.Path(name) for a file, "
    "Corpus.from_texts(texts) for raw text, or a list of word lists."
)


class SentenceError(InputError):
    """A fault in one sentence, which whoever reads in batches can renumber."""

    def __init__(self, index: int, cause: str) -> None:
        super().__init__(index, cause)
        self.index, self.cause = index, cause

    def __str__(self) -> str:
        return f"sentence {self.index + 1}: {self.cause}"


def excerpt(words: Sequence[str]) -> str:
    """Quote the start of a sentence, for a message."""
    return repr(" ".join(words[:8]) + (" ..." if len(words) > 8 else ""))


def each_copied(rows: Iterable[Any]) -> Iterator[Any]:
    """Iterate, copying what a generator yields: it may fill the same list again."""
    return iter(rows) if isinstance(rows, Sequence | np.ndarray) else map(_copy, rows)


def _copy(row: Any) -> Any:
    if isinstance(row, dict):
        return {key: _copy(value) for key, value in row.items()}
    if type(row) in (list, tuple) and row and isinstance(row[0], list | dict | np.ndarray):
        return type(row)(map(_copy, row))
    return row.copy() if isinstance(row, list | np.ndarray) else row


def as_rows(rows: Any, what: str, like: Sequence[Sized] | None = None) -> list[Any]:
    """Return one sized row per sentence, as long as those of `like` if that is given."""
    if isinstance(rows, str) or not isinstance(rows, Iterable):
        raise InputError(f"{what} must be one list per sentence, not {type(rows).__name__}.")
    rows = list(each_copied(rows))
    for kind in set(map(type, rows)):
        if issubclass(kind, str | bytes | Mapping | set) or not issubclass(kind, Sized):
            index = next(i for i, row in enumerate(rows) if type(row) is kind)
            advice = f" For {what}, {AMBIGUOUS_STRING}" if kind is str and like is None else ""
            raise SentenceError(index, f"expected a list of {what}, not {kind.__name__}.{advice}")
    if like is not None:
        if len(rows) != len(like):
            raise InputError(
                f"there are {len(like):,} sentences but {len(rows):,} lists of {what}."
            )
        for index, (row, words) in enumerate(zip(rows, like, strict=True)):
            if len(row) != len(words):
                cause = f"it has {len(words)} words but {len(row)} {what}; give one per word."
                raise SentenceError(index, cause)
    return rows


def sentence_lengths(sentences: Sequence[Sized]) -> Ints:
    lengths = np.fromiter(map(len, sentences), np.int64, len(sentences))
    if len(lengths) and lengths.min() == 0:
        raise SentenceError(int(lengths.argmin()), "it is empty; leave empty sentences out.")
    if lengths.max(initial=0) > MAX_SENTENCE_TOKENS:
        cause = f"it is past the limit of {MAX_SENTENCE_TOKENS:,} tokens; split it."
        raise SentenceError(int(lengths.argmax()), cause)
    return lengths


def check_documents(sizes: Ints, limit: int, unit: str) -> None:
    if sizes.max(initial=0) > limit:
        cause = (
            f"the text is past the limit of {limit:,} {unit}; split it, or save it as a .txt file."
        )
        raise SentenceError(int(sizes.argmax()), cause)


def is_valid(value: Any, what: str) -> bool:
    return (isinstance(value, str) and value != "") or (value is None and what == "tag")


def not_a_string(rows: Sequence[Sequence[Any]], what: str) -> SentenceError:
    bad = ((i, value) for i, row in enumerate(rows) for value in row if not is_valid(value, what))
    index, value = next(bad)
    cause = f"each {what} must be a non-empty string, not {value!r:.60}."
    if what == "word" and isinstance(value, dict):
        cause += (
            " Feature dicts do not say what the words are: pass the sentences and the function as "
            "`features`, or Corpus.from_sentences(words, tags, items=X)."
        )
    return SentenceError(index, cause)


def check_tag_count(count: int) -> None:
    if count > MAX_TAGS:
        raise InputError(
            f"{count:,} different tags are past the limit of {MAX_TAGS:,}; check that these "
            "are the tags, and not the words or lemmas."
        )


def as_texts(texts: Any) -> list[str]:
    if isinstance(texts, str):
        return [texts]
    if not isinstance(texts, Iterable):
        raise InputError(f"expected strings of raw text, not {type(texts).__name__}.")
    texts = list(texts)
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str):
            raise InputError(f"text {number} is {text!r:.60}, not a string; drop or convert it.")
    return texts


def as_feature_arrays(dense: Iterable[Any]) -> list[Floats]:
    arrays: list[Floats] = []
    for index, rows in enumerate(as_rows(dense, "feature rows")):
        try:
            array = np.asarray(rows, dtype=np.float64)
        except (TypeError, ValueError, OverflowError) as error:
            raise SentenceError(index, "features must be equally long rows of numbers.") from error
        if array.ndim != 2 or not array.size or (arrays and array.shape[1] != arrays[0].shape[1]):
            width = arrays[0].shape[1] if arrays else "D"
            cause = f"features must have the shape (length, {width}), not {array.shape}."
            raise SentenceError(index, cause)
        if not np.isfinite(array).all():
            raise SentenceError(index, "features must be finite; replace NaN and infinity.")
        arrays.append(array)
    if not arrays:
        raise InputError("there are no sequences; give at least one array of features.")
    return arrays


def check_joinable(dense: Sequence[Floats | None]) -> None:
    if not dense:
        raise InputError("there is no text: give at least one sentence.")
    if len(widths := {rows.shape[1] for rows in dense if rows is not None}) > 1:
        raise InputError(f"tokens differ in their number of features: {sorted(widths)}.")


def check_offsets(offsets: Ints, n_tokens: int) -> None:
    is_array = isinstance(offsets, np.ndarray) and offsets.ndim == 1 and offsets.dtype.kind in "iu"
    if not is_array or not len(offsets) or offsets[0] != 0 or offsets[-1] != n_tokens:
        raise InputError(
            f"offsets must be an integer array from 0 to the {n_tokens} tokens. To build a corpus "
            "from lists, use Corpus.from_sentences."
        )
    if (offsets[1:] <= offsets[:-1]).any():
        raise InputError("offsets must rise, since no sentence may be empty.")


def check_ids(name: str, ids: Ints | None, lowest: int, count: int) -> None:
    if ids is None:
        return
    is_array = isinstance(ids, np.ndarray) and ids.ndim == 1 and ids.dtype.kind in "iu"
    if not is_array or (len(ids) and (ids.min() < lowest or ids.max() >= count)):
        raise InputError(f"{name} must be an array of integers from {lowest} to {count - 1}.")


def check_lengths(columns: Mapping[str, Sized], count: int, unit: str) -> None:
    for name, column in columns.items():
        if len(column) != count:
            raise InputError(f"{name} has {len(column):,} entries for {count:,} {unit}.")
