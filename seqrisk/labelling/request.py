"""What `sample` returns: the items to label, and the files that people fill in."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from seqrisk._base.errors import InputError
from seqrisk._base.files import write_text
from seqrisk._base.types import FilePath
from seqrisk.corpus.schemes import is_entity_tagset
from seqrisk.labelling import label_studio, page, sheets
from seqrisk.labelling.items import Item
from seqrisk.labelling.reading import check_unanswered

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}


@dataclass(frozen=True, slots=True, repr=False)
class Request:
    """Sentences or single tokens to be labelled, in random order."""

    items: Sequence[Item]
    tags: tuple[str, ...]  # The tagger's.
    choices: Sequence[str]  # The tags or entity types that the page offers.

    @property
    def tokens(self) -> int:
        """How many tags are asked for."""
        return sum(len(item.positions) for item in self.items)

    @property
    def unit(self) -> str:
        return "token" if self.items[0].code.single else "sentence"

    def save(self, path: FilePath) -> None:
        """Write an .html page, a .csv or .tsv sheet, or Label Studio's .json and its setup."""
        target, *setup = files_of(path)
        check_unanswered(target)
        if setup:
            write_text(setup[0], label_studio.setup(self.tags, self.unit == "token"))
            write_text(target, label_studio.render(self.items, self.tags))
        elif separator := _SEPARATORS.get(target.suffix.lower()):
            write_text(target, sheets.render(self.items, separator, is_entity_tagset(self.tags)))
        else:
            write_text(
                target, page.render(self.items, self.tags, self.choices, f"{target.stem}.csv")
            )

    def __repr__(self) -> str:
        sentences = f" in {len(self.items):,} sentences" if self.unit == "sentence" else ""
        return f"<Request for {self.tokens:,} tokens{sentences}>"


def files_of(path: FilePath) -> list[Path]:
    """Return the files that saving a request as `path` writes."""
    target = Path(path)
    if target.suffix.lower() == ".json":
        return [target, target.with_suffix(".setup.xml")]
    if target.suffix.lower() in (".html", ".htm", *_SEPARATORS):
        return [target]
    raise InputError(
        f"{path}: name the request .html for a browser, .csv or .tsv for a spreadsheet or editor, "
        "or .json for Label Studio. Other formats cannot carry the sampling probabilities."
    )
