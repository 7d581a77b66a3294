"""Key presses to label entity sentences in the page, against a sheet with every cell typed.

    python -m benchmarks.key_presses CORPORA/shifts.json [--cache .cache]

A simulated typist who knows the corpus's labels corrects the suggestions. For each source's first
target it does so in the real page, and what that downloads must equal those labels. This needs
playwright, and `chromium` on PATH.
"""

import argparse
import csv
import json
import shutil
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import seqrisk
from benchmarks import shifts
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import recode
from seqrisk.labelling import Request
from seqrisk.labelling.items import Item

SENTENCES = 150
LAUNCH = {
    "executable_path": shutil.which("chromium") or shutil.which("chromium-browser"),
    "args": ["--disable-background-networking", "--disable-component-update", "--disable-quic"],
}


@contextmanager
def chromium() -> Iterator[Any]:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(**LAUNCH)


def corrections(item: Item, truth: Sequence[str]) -> Iterator[str]:
    """Yield the keys that turn an item's suggested entities into the true ones, and accept it.

    A type in brackets stands for its letter.
    """
    tags = sorted({*truth, *(item.suggested or ())})
    shown, true = item.suggested_spans(tags), replace(item, suggested=truth).suggested_spans(tags)
    for start, end, type in true:
        if (start, end, type) not in shown:
            yield from [*str(start + 1), *["Space"] * (end - start - 1), f"[{type or 'entity'}]"]
    for start, end, _ in shown:
        if not any(first < end and start < stop for first, stop, _ in true):
            yield from [*str(start + 1), "Delete"]
    yield "Enter"


def keys_for(request: Request, truths: Sequence[Sequence[str]]) -> list[str]:
    """Return every key from opening the page to the download."""
    pairs = zip(request.items, truths, strict=True)
    return [*(key for pair in pairs for key in corrections(*pair)), "Enter"]


def type_in(page: Any, keys: Sequence[str], folder: Path) -> Path:
    """Press the keys in the open page, and return what the last of them downloads."""
    shown = json.loads(page.locator("#request").text_content())
    letters = {f"[{label['name']}]": label["key"] for label in shown["labels"]}
    for key in keys[:-1]:
        page.keyboard.press(letters.get(key, key))
    with page.expect_download() as started:
        page.keyboard.press(keys[-1])
    started.value.save_as(answers := folder / started.value.suggested_filename)
    return answers


def measure(request: Request, gold: Corpus, browser: Any, folder: Path) -> list[int]:
    """Return the presses in a sheet, and in the page with and without suggestions."""
    known = dict(zip(map(tuple, gold), recode(gold, "bio").tags(), strict=True))
    truths = [known[tuple(item.words)] for item in request.items]
    cells = [tag for truth in truths for tag in truth]
    hidden = replace(request, items=[replace(item, suggested=None) for item in request.items])
    if browser:
        request.save(folder / "page.html")
        with browser.new_page() as page:
            page.goto((folder / "page.html").as_uri())
            answers = type_in(page, keys_for(request, truths), folder)
        with answers.open(encoding="utf-8-sig", newline="") as stream:
            assert [row["tag"] for row in csv.DictReader(stream)] == cells
    sheet = sum(len(tag) + 1 for tag in cells)  # In lower case, and Enter after each.
    return [sheet, *(len(keys_for(asked, truths)) for asked in (request, hidden))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--cache", type=Path, default=Path(".cache"))
    options, rows = parser.parse_args(), []
    warnings.simplefilter("ignore", seqrisk.SeqriskWarning)
    print("|Shift|Sheet|Page|Page, no suggestions|\n|-|-|-|-|")
    with chromium() as browser, tempfile.TemporaryDirectory() as folder:
        for source in (s for s in shifts.load_sources(options.manifest) if s.task == "ner"):
            model = shifts.tagger(source, "crfsuite-l1", options.cache)
            for later, (name, gold) in enumerate(source.targets.items()):
                given = {"train": source.train, "dev": source.dev}
                budget = round(2 * SENTENCES * gold.lengths.mean())
                request = seqrisk.sample(model, gold, budget=budget, **given)
                request = replace(request, items=request.items[:SENTENCES])
                rows.append(measure(request, gold, None if later else browser, Path(folder)))
                print("", f"{source.name} > {name}", *rows[-1], "", sep="|", flush=True)
    shares = np.array(rows)[:, 1:] / np.array(rows)[:, :1]
    print("Medians:", *np.median(rows, axis=0))
    print("Share of the sheet's, median:", *np.median(shares, axis=0).round(3))
    print("At most:", *shares.max(axis=0).round(3))


if __name__ == "__main__":
    main()
