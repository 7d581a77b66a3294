"""Feature functions that read (word, pos, label) rows, against the items that they give."""

import pytest
import sklearn_crfsuite

import seqrisk
from seqrisk import Corpus, InputError
from seqrisk.corpus import text as text_module
from tests import toy


def triples(count, seed):
    rows = toy.tagged(count, seed, noise=0.4)
    return [list(zip(words, pos, toy.as_entities(pos), strict=True)) for words, pos in rows]


def indexing(sent):
    return [{"word": sent[i][0].lower(), "pos": sent[i][1][:3]} for i in range(len(sent))]


def unpacking(sent):
    return [{"word": word, "pos": pos} for word, pos, label in sent]


def unpacking_pairs(sent):
    return [[f"word={word}", f"pos={pos}"] for word, pos in (token[:2] for token in sent)]


def word_only(sent):
    return [{"word": token[0], "end": token[0][-2:]} for token in sent]


TRAIN, NEW = triples(150, 0), triples(60, 1)
LABELS = [[token[-1] for token in row] for row in TRAIN]
WORDS = [[token[0] for token in row] for row in NEW]


def peer(function):
    return sklearn_crfsuite.CRF(c2=0.1, max_iterations=20).fit(map(function, TRAIN), LABELS)


@pytest.mark.parametrize("function", [indexing, unpacking, unpacking_pairs, word_only])
def test_a_function_of_rows_gets_them(function, monkeypatch):
    monkeypatch.setattr(text_module, "BATCH_TOKENS", 50)
    crf = peer(function)
    expected = crf.predict(map(function, NEW)).tolist()
    pairs = [[token[:2] for token in row] for row in NEW]
    with_chunks = [[(word, pos, "B-NP", tag) for word, pos, tag in row] for row in NEW]
    for text in (NEW, pairs, with_chunks, seqrisk.read(NEW)):
        assert seqrisk.tag(crf, text, features=function).tags() == expected
    accuracy = seqrisk.score(crf, NEW, features=function).metrics["accuracy"].value
    gold = [[token[-1] for token in row] for row in NEW]
    assert accuracy == pytest.approx(crf.score(map(function, NEW), gold))


def column_file(path, rows):
    path.write_text("".join("".join(" ".join(t) + "\n" for t in row) + "\n" for row in rows))
    return path


def test_column_files_give_their_columns(tmp_path):
    crf, old = peer(indexing), column_file(tmp_path / "old.conll", TRAIN)
    expected = crf.predict(map(indexing, NEW)).tolist()
    for shape in (lambda t: t, lambda t: t[:2], lambda t: (*t[:2], "B-NP", t[2])):
        path = column_file(tmp_path / "new.conll", [map(shape, row) for row in NEW])
        assert seqrisk.tag(crf, path, features=indexing).tags() == expected
        assert seqrisk.load(crf, indexing).predict(path) == expected
    on_file, in_python = (seqrisk.train(t, features=indexing, iterations=3) for t in (old, TRAIN))
    assert on_file.fingerprint == in_python.fingerprint
    models = {"words": seqrisk.train(TRAIN, kind="hmm"), "rows": crf}
    ranking = seqrisk.compare(models, path, dev=old, features=indexing, method="dev")
    assert ranking.results["rows"].dev["accuracy"] == crf.score(map(indexing, TRAIN), LABELS)


def test_one_that_reads_only_the_word_also_takes_plain_words():
    crf = peer(word_only)
    assert seqrisk.load(crf, word_only).predict(WORDS) == crf.predict(map(word_only, NEW)).tolist()


@pytest.mark.parametrize(
    "function",
    [
        lambda words: [{"initial": word[0], "length": len(word)} for word in words],
        lambda words: [[f"w={word}"] for word in words],
        toy.features,
    ],
)
def test_a_function_of_words_still_gets_words(function):
    as_pairs = [
        ([token[0] for token in row], tags) for row, tags in zip(TRAIN, LABELS, strict=True)
    ]
    words = [sentence for sentence, _ in as_pairs]
    items = Corpus.from_sentences(words, LABELS, items=map(function, words))
    expected = seqrisk.train(items, iterations=3).fingerprint
    assert seqrisk.train(TRAIN, features=function, iterations=3).fingerprint == expected


def test_the_label_never_reaches_the_function():
    seen = set()

    def prying(sent):
        seen.update(token[-1] for token in sent)
        return unpacking(sent)

    model = seqrisk.load(peer(unpacking), prying)
    model.predict(NEW)
    seen.clear()
    seqrisk.score(model, NEW), seqrisk.tag(model, NEW)
    assert seen == {"_"}


def test_estimating_and_adapting_equal_those_on_ready_made_items():
    def with_items(rows):
        words, tags = ([[token[at] for token in row] for row in rows] for at in (0, -1))
        return Corpus.from_sentences(words, tags, items=map(indexing, rows))

    crf, dev = peer(indexing), triples(60, 2)
    direct = {"train": TRAIN, "dev": dev, "features": indexing}
    built = {"train": with_items(TRAIN), "dev": with_items(dev)}
    found = seqrisk.estimate(crf, NEW, **direct).metrics
    assert found == seqrisk.estimate(crf, with_items(NEW), **built).metrics
    adapted = seqrisk.adapt(crf, NEW, **direct).fingerprint
    assert adapted == seqrisk.adapt(crf, with_items(NEW), **built).fingerprint


@pytest.mark.parametrize("function", [indexing, unpacking])
def test_text_without_the_column_is_refused_with_what_to_pass(function, tmp_path):
    path = toy.write(tmp_path / "new.conll", toy.corpus(5, entities=True))
    for text in (WORDS, path):
        with pytest.raises(InputError, match=r"reads 2 columns.*\(word, pos, label\) tuples"):
            seqrisk.tag(peer(function), text, features=function)
