"""What a caller asks of a reader, and the layout that is decided before anything is read."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from seqrisk._base.errors import InputError, option, warn
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import OUTSIDE, roles
from seqrisk.corpus.tokenizer import Tokenizer
from seqrisk.io import names
from seqrisk.io.decoding import File

# Batches are cut by their tokens, so the characters that go with so many need limits of their own.
_BATCH_TOKENS, _BATCH_CHARACTERS, _BATCH_FIELDS = 50_000, 16_000_000, 512_000_000


@dataclass(frozen=True, slots=True)
class Options:
    tags: Literal["unread", "optional", "required"] = "optional"
    format: str | None = None
    encoding: str | None = None
    text_column: str | None = None
    column: str | None = None  # Where the labels are.
    prediction_column: str | None = None
    fields: Sequence[str] | str | None = None  # By default, all that hold single values.
    tokenizer: Tokenizer | None = None  # For raw text.
    tag_names: Sequence[str] | None = None  # For tags stored as integers.
    other_columns: bool = False  # Keep the columns that are neither word nor tag.
    verbatim: bool = False  # Keep CoNLL-U lines, to be written back.
    predicted: bool = False  # The predictions are wanted, and not the labels.
    is_main: bool = True  # Otherwise `text_column` and `fields` may be meant for another file.

    @property
    def field_names(self) -> Sequence[str]:
        listed = self.fields.split(",") if isinstance(self.fields, str) else self.fields or ()
        return [name.strip() for name in listed if name.strip()]


class Layer(NamedTuple):
    """What the first rows show of a column or key that holds tags or spans, or is named so."""

    holds: Literal["tags", "spans", "nothing", "something else"]
    tags: frozenset[str] = frozenset()  # For entities, their types.
    is_entities: bool = False

    @classmethod
    def of_tags(cls, tags: Sequence[str]) -> "Layer":
        if names.are_entity_tags(tags):
            types = frozenset(roles(list(set(tags))).types)
            if not {"NP", "VP", "PP"} & types:  # The chunks of CoNLL-2003 are no entities.
                return cls("tags", types, is_entities=True)
        return cls("tags", frozenset(tags) - {*OUTSIDE, "_", "-", ""})

    @property
    def is_filled(self) -> bool:
        return bool(self.tags) or self.holds == "something else"

    def is_like(self, other: "Layer") -> bool:
        """Tell whether one could be a prediction of the other."""
        if self.is_entities or other.is_entities:
            return self.is_entities and other.is_entities
        return 2 * len(self.tags & other.tags) >= min(len(self.tags), len(other.tags)) > 0


@dataclass(frozen=True)
class Layout:
    """How one source is read. Columns without a header are named by their numbers, from 1."""

    file: File
    options: Options
    format: str
    reason: str
    row: str = ""  # What a row holds: "token", "record" or "span".
    names: Sequence[str] = ()  # All columns or keys.
    text: str | None = None  # Or the words.
    labels: str | None = None
    predictions: str | None = None  # They are the labels only if there is no other such layer.
    layers: Mapping[str, Layer] = field(default_factory=dict)
    suspects: Sequence[str] = ()  # They seem to hold entities, in a form that is not understood.
    fields: Sequence[str] = ()
    others: Sequence[str] = ()  # Also read: confidences, spacing and the like.
    seen: frozenset[str] = frozenset()  # The keys that were not empty in the first records.
    blocks: Callable[["Layout"], Iterator[Corpus]] = field(default=lambda _: iter(()), repr=False)

    @property
    def tags(self) -> str | None:
        """The layer that is read."""
        if self.options.tags == "unread":
            return None
        return self.predictions if self.options.predicted else self.labels

    @property
    def unread(self) -> list[str]:
        read = {self.text, self.labels, self.predictions, *self.fields, *self.others}
        return [name for name in self.names if name not in read]

    @property
    def is_chosen(self) -> bool:
        """Whether the caller has said which layer to read."""
        options = self.options
        return bool(options.prediction_column if options.predicted else options.column)

    @property
    def doubts(self) -> list[str]:
        """What may be the true predictions, where the labels are read in their place."""
        if self.predictions != self.labels or not self.labels or self.options.prediction_column:
            return []
        known = self.labels, "answer" if "Prodigy" in self.reason else None
        outputs = [name for name in self.names if names.is_output(name) and name not in known]
        return list(dict.fromkeys([*self.like(self.labels), *outputs, *self.suspects]))

    def error(self, line: int | None, message: str) -> InputError:
        return self.file.error(line, message)

    def named(self, wanted: str | None, *, must_exist: bool = True) -> str | None:
        """Return the column or key with this name or number."""
        if not wanted or wanted in self.names:
            return wanted or None
        numbered = {str(number): name for number, name in enumerate(self.names, 1)}
        found = names.find(self.names, [names.plain(wanted)]) or numbered.get(wanted)
        if must_exist and not found:
            listed = names.listed(self.names)
            raise self.error(None, f"there is no column {wanted!r}; choose from {listed}.")
        return found

    def chosen_text(self) -> str | None:
        """One option serves all the files of a call, of which some may have no names at all."""
        is_named = not all(map(str.isdigit, self.names))
        return self.named(self.options.text_column, must_exist=self.options.is_main and is_named)

    def with_fields(self, usual: Sequence[str]) -> "Layout":
        if self.options.fields is None:
            return replace(self, fields=usual)
        chosen = (self.named(n, must_exist=self.options.is_main) for n in self.options.field_names)
        return replace(self, fields=list(filter(None, chosen)))

    def with_layers(self, layers: Mapping[str, Layer], usual: str | None = None) -> "Layout":
        """Choose labels and predictions. `usual` is where a format without names has its tags."""
        options, known = self.options, replace(self, layers=layers)
        is_read = options.tags != "unread"
        given = self.named(options.column, must_exist=is_read and not options.predicted)
        ranked = sorted(layers, key=known._rank)
        outputs = [name for name in ranked if names.is_output(name) and name != given]
        answers = [name for name in ranked if name not in outputs]
        labels = given or usual or next(iter(answers + outputs), None)
        plain = next((name for name in answers if not names.is_gold(name)), labels)
        if chosen := self.named(options.prediction_column, must_exist=is_read) or usual:
            candidates = [chosen]
        elif outputs:
            candidates = [outputs[0], *filter(names.is_output, known.like(outputs[0]))]
        elif (rivals := known.like(labels)) and (given or names.is_gold(labels or "")):
            candidates = rivals
        else:
            candidates = [plain or "", *rivals]
        predictions = candidates[0] if len(candidates) == 1 else None
        return replace(known, labels=labels, predictions=predictions or None)

    def read(self) -> Iterator[Corpus]:
        """Yield the sentences in blocks of any size."""
        if not self.file.start:
            self._check()
        tokens = characters = in_fields = 0
        for block in self.blocks(self):
            documents = {*filter(None, block.documents or ()), *(d for _, d in block.blanks)}
            characters += sum(len(d.text) for d in documents) or sum(map(len, block.vocabulary))
            for values in filter(None, map(block.fields.get, self.fields)):
                in_fields += sum(map(len, dict(zip(map(id, values), values, strict=True)).values()))
            if (tokens := tokens + block.n_tokens) >= _BATCH_TOKENS:
                tokens = characters = in_fields = 0
            if characters > _BATCH_CHARACTERS or in_fields > _BATCH_FIELDS:
                raise self.error(
                    None,
                    f"{characters + in_fields:,} characters in a row hold only {tokens:,} words, "
                    f"which is past the limit; check that this is text, and leave out long fields "
                    f"with {option('fields')}.",
                )
            yield block

    def warn_of_unread(self, unread: Sequence[str]) -> None:
        flag = "--prediction-column" if self.options.predicted else "--column"
        what = "entities" if all(self.layers[n].is_entities for n in unread) else "tags or spans"
        if unread and self.tags and not self.is_chosen:
            warn(
                f"{self.file.name}: the tags were read from {self.called([self.tags])}, but there "
                f"are {what} in {self.called(unread)}; choose with {flag}, or its keyword in "
                "Python."
            )

    def called(self, columns: Sequence[str]) -> str:
        """Name some columns or keys in a message."""

        def one(name: str) -> str:
            if name.isdigit():
                return f"column {name}"
            has_number = self.row == "token" and name in self.names
            return f'"{name[:40]}"' + (
                f", column {self.names.index(name) + 1}" if has_number else ""
            )

        return " and ".join(map(one, columns[:6]))

    def like(self, name: str | None) -> list[str]:
        """Return the other layers that could be predictions of this one."""
        own = self.layers.get(name or "")
        return [n for n, layer in self.layers.items() if own and n != name and layer.is_like(own)]

    def _check(self) -> None:
        """Say what is read in place of something else, and refuse what would be a guess."""
        options, tags = self.options, self.tags
        if options.text_column and self.row == "record" and not self.chosen_text():
            warn(f'{self.file.name} has no "{options.text_column}", so "{self.text}" was read.')
        if options.predicted and self.labels and not tags:
            raise self.error(
                None,
                f"any of {self.called(list(self.layers))} could be the predictions; say which "
                f"with {option('prediction_column')}.",
            )
        if options.tags == "required" and tags and names.is_output(tags) and not self.is_chosen:
            warn(
                f'{self.file.name}: "{tags}" is read as labels, though it may be a model\'s output.'
            )
        unread = [
            name for name in self.unread if name in self.layers and self.layers[name].is_filled
        ]
        if self.row == "token":  # Parts of speech usually stand between a word and its tag.
            unread = [n for n in unread if self.layers[n].is_entities or n in self.like(tags)]
        if options.predicted and tags and tags.isdigit():  # They come after their labels.
            unread = [name for name in unread if name not in self.names[: int(tags)]]
        self.warn_of_unread(unread)
        if self.suspects and options.tags != "unread" and not self.is_chosen:
            warn(
                f"{self.file.name}: there seem to be entities in {self.called(self.suspects)}, "
                f"which were not read; give {option('column')} to read them, or to leave them."
            )

    def _rank(self, name: str) -> tuple[int, bool, int]:
        """Layers that are named as such come first: those that are understood, then the others."""
        order, plain = names.TAG + names.SPANS, names.plain(name)
        understood = 0 if names.is_for_labels(name) else 3
        group = {"something else": 1, "nothing": 2}.get(self.layers[name].holds, understood)
        return group, not names.is_gold(name), order.index(plain) if plain in order else len(order)
