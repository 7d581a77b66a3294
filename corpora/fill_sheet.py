"""Fill in a sheet of `seqrisk sample` from a corpus's own labels, in place of a person.

    python corpora/fill_sheet.py SHEET LABELLED ANSWERS

LABELLED is the sampled text with its labels. For raw text it is a CSV with the columns `document`
and `spans`, as `seqrisk convert --documents` writes.
"""

import csv
import json
import sys
from collections.abc import Callable
from pathlib import Path

import seqrisk
from seqrisk.labelling.items import Code

Row = dict[str, str]


def read_rows(path: Path) -> list[Row]:
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def by_offsets(labelled: Path) -> Callable[[Row], str]:
    spans = {row["document"]: json.loads(row["spans"]) for row in read_rows(labelled)}

    def tag(row: Row) -> str:
        start, end = int(row["start"]), int(row["end"])
        for span in spans[row["document"]]:
            if span["start"] < end and start < span["end"]:
                return f"{'B' if start <= span['start'] else 'I'}-{span['label']}"
        return "O"

    return tag


def by_sentence(labelled: Path) -> Callable[[Row], str]:
    gold = seqrisk.read(labelled)
    tags = dict(zip(gold.keys.tolist(), gold.tags(), strict=True))

    def tag(row: Row) -> str:
        code = Code.parse(row["code"], "the sheet")
        return tags[code.sentence][code.position]

    return tag


def main(sheet: Path, labelled: Path, answers: Path) -> None:
    rows = read_rows(sheet)
    tag = (by_offsets if "start" in rows[0] else by_sentence)(labelled)
    with answers.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, list(rows[0]))
        writer.writeheader()
        writer.writerows(row | {"tag": tag(row)} for row in rows)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
