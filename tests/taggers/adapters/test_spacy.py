import warnings
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

import seqrisk
from seqrisk import Corpus, InputError, SeqriskWarning
from seqrisk.corpus.schemes import entities
from seqrisk.taggers.adapters.spacy_moves import candidates
from tests import raw, toy
from tests.foreign import assert_keeps_the_protocol, english_pipeline, names, toy_pipeline

pytestmark = pytest.mark.slow

TEXTS = [
    'Ada Lovelace didn\'t visit the well-known "Crystal Palace" in London.',
    "Acme Corp. bought 300 shares (about $5,000) on Monday.",
    "It's Jordan's turn, so I cannot go to New York.",
    "Go!",
]


@pytest.fixture(scope="module")
def nlp():
    return pytest.importorskip("spacy").load(english_pipeline())


@pytest.fixture(scope="module")
def docs(nlp):
    return list(nlp.pipe(TEXTS))


@pytest.fixture(scope="module")
def text(docs):
    corpus = Corpus.from_sentences([[token.text for token in doc] for doc in docs])
    return replace(corpus, spaces=np.array([bool(t.whitespace_) for doc in docs for t in doc]))


def test_tags_are_those_of_the_pipeline(nlp, docs, text):
    assert names(seqrisk.load(nlp), text) == [[t.tag_ for t in doc] for doc in docs]
    assert names(seqrisk.load(nlp, component="pos"), text) == [[t.pos_ for t in d] for d in docs]


def test_words_get_the_norms_that_the_tokenizer_gives(nlp):
    doc = nlp("I can't say we're gonna win, 'cause I won't go to Calif. in Jan.")
    assert any(token.norm != token.lex.norm for token in doc)
    text = Corpus.from_sentences([[token.text for token in doc]])
    text = replace(text, spaces=np.array([bool(token.whitespace_) for token in doc]))
    (scores,) = nlp.get_pipe("tagger").model.predict([doc])
    found = seqrisk.load(nlp).run(text).probabilities
    np.testing.assert_allclose(found, softmax(scores, axis=1), atol=1e-4)


def test_spacing_reaches_the_model(nlp, text):
    tagger = seqrisk.load(nlp)
    spaced = tagger.run(replace(text, spaces=None)).probabilities
    assert np.abs(tagger.run(text).probabilities - spaced).max() > 0.01


@pytest.mark.parametrize("component", ["ner", "ents"])
def test_entities_are_those_of_the_pipeline(nlp, docs, text, component):
    tagger = seqrisk.load(nlp, component=component)
    expected = [
        (offset + ent.start, offset + ent.end, ent.label_)
        for offset, doc in zip(text.offsets.tolist(), docs, strict=False)
        for ent in doc.ents
    ]
    assert entities(tagger.tags, tagger.run(text).best, text.offsets).tolist() == expected


def test_predicted_entities_and_their_rivals_are_scored(nlp, text):
    tagger = seqrisk.load(nlp, component="ner")
    tagging = tagger.run(text)
    predicted = entities(tagger.tags, tagging.best, text.offsets).tolist()
    assert np.mean([tagging.spans.get(span, 0) for span in predicted]) > 0.7
    assert set(tagging.spans) > set(predicted)
    covered = np.zeros(text.n_tokens)
    for (start, end, _), probability in tagging.spans.items():
        covered[start:end] += probability
    assert covered.max() == pytest.approx(1, abs=1e-3)


def test_an_entitys_probability_is_the_product_of_its_moves():
    moves = ["O", "B-X", "I-X", "L-X", "U-X", "U-"]
    shares = [
        [0.1, 0.6, 9, 9, 0.3, 9],  # B-X. A 9 marks a move that is not valid.
        [9, 9, 0.8, 0.2, 9, 9],  # I-X
        [9, 9, 0.25, 0.75, 9, 9],  # L-X
        [0.9, 9, 9, 9, 0.1, 9],  # O
    ]
    found = candidates(np.log(shares), {m: i for i, m in enumerate(moves)}, ["", "X", "X", ""])
    assert found == pytest.approx(
        {
            (0, 1, "X"): 0.3,
            (0, 2, "X"): 0.6 * 0.2,
            (0, 3, "X"): 0.6 * 0.8 * 0.75,
            (0, 4, "X"): 0.6 * 0.8 * 0.25,
            (3, 4, "X"): (1 - 0.6 * 0.8 * 0.25) * 0.1,
        }
    )


def test_a_beam_recogniser_is_scored_by_its_beam():
    from spacy.tokens import Doc

    nlp, text = toy_pipeline(), toy.corpus(30)
    ner = nlp.get_pipe("ner")
    ner.cfg.update(beam_width=4, beam_density=0.001)
    tagger = seqrisk.load(nlp, component="ner")
    docs = [nlp(Doc(nlp.vocab, words)) for words in text]
    assert [[t[0] for t in tags] for tags in names(tagger, text)] == [
        [token.ent_iob_ for token in doc] for doc in docs
    ]
    beams = ner.beam_parse([Doc(nlp.vocab, ["Oslo", "Lima", "walks"])], 4, beam_density=0.001)
    spans = tagger.run(Corpus.from_sentences([["Oslo", "Lima", "walks"]])).spans
    assert spans == pytest.approx(dict(ner.scored_ents(beams)[0]))


def test_raw_text_goes_through_spacys_tokenizer(tmp_path, nlp, docs):
    (path := tmp_path / "raw.txt").write_text("\n".join([*TEXTS, "Id buy 5km of e-mail"]))
    tagged = seqrisk.tag(f"spacy:{english_pipeline()}", path)
    expected = [*docs, nlp("Id buy 5km of e-mail")]
    assert [w for words in tagged for w in words] == [t.text for doc in expected for t in doc]
    assert list(tagged) != list(seqrisk.read(path))


def test_a_morphologizer_gives_parts_of_speech():
    from spacy.tokens import Doc

    nlp, text = toy_pipeline(), toy.corpus(40)
    tagger = seqrisk.load(nlp)
    assert set(tagger.tags) == set(toy.WORDS)
    assert len(nlp.get_pipe("morphologizer").labels) > len(tagger.tags)
    assert names(tagger, text) == [[t.pos_ for t in nlp(Doc(nlp.vocab, ws))] for ws in text]
    assert seqrisk.score(nlp, text).metrics["accuracy"].value > 0.8


def test_rules_count_only_in_the_pipelines_last_word():
    nlp, text = toy_pipeline(), Corpus.from_sentences([["the", "dogs", "watch", "Oslo", "."]])
    before = {name: seqrisk.load(nlp, component=name).fingerprint for name in ("ner", "ents")}
    nlp.add_pipe("entity_ruler").add_patterns([{"label": "LOC", "pattern": "dogs"}])
    model, pipeline = (seqrisk.load(nlp, component=name) for name in before)
    with pytest.warns(SeqriskWarning, match="without the pipeline's entity_ruler"):
        assert names(model, text) == [["O", "O", "O", "B-LOC", "O"]]
    assert names(pipeline, text) == [["O", "B-LOC", "O", "B-LOC", "O"]]
    assert model.fingerprint == before["ner"]
    assert pipeline.fingerprint != before["ents"]


@pytest.mark.parametrize("ruler", ["entity_ruler", "span_ruler"])
@pytest.mark.parametrize("place", ["before", "after"])
@pytest.mark.parametrize("row", [{"text": "dogs watch Oslo"}, {"tokens": ["dogs", "watch"]}])
def test_one_warning_comes_just_when_a_ruler_is_skipped(ruler, place, row):
    nlp, config = toy_pipeline(), {"annotate_ents": True} if ruler == "span_ruler" else {}
    rules = nlp.add_pipe(ruler, config=config, **{place: "ner"})
    rules.add_patterns([{"label": "LOC", "pattern": "dogs"}])
    tagger, text = seqrisk.load(nlp, component="ner"), seqrisk.read([row])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", SeqriskWarning)
        is_skipped = {names(tagger, text)[0][0] for _ in range(2)} == {"O"}
    assert is_skipped == (place == "after" or "tokens" in row)
    assert ["`component='ents'`" in str(warning.message) for warning in caught] == [
        True
    ] * is_skipped


@pytest.mark.parametrize("component", ["morphologizer", "ner", "pos", "ents"])
def test_protocol(component):
    assert_keeps_the_protocol(seqrisk.load(toy_pipeline(), component=component), toy.corpus(40))


@pytest.mark.parametrize("component", ["tagger", "pos"])
def test_protocol_with_a_shared_encoder_and_rules(nlp, text, component):
    assert_keeps_the_protocol(seqrisk.load(nlp, component=component), text)


def test_the_fingerprint_follows_the_shared_encoders_weights(nlp):
    original = seqrisk.load(nlp).fingerprint
    assert seqrisk.load(f"spacy:{english_pipeline()}").fingerprint == original
    layer = next(n for n in nlp.get_pipe("tok2vec").model.walk() if "W" in n.param_names)
    weights = layer.get_param("W")
    layer.set_param("W", weights + 0.01)
    changed = seqrisk.load(nlp).fingerprint
    layer.set_param("W", weights)
    assert changed != original


def test_refusals(nlp):
    import spacy

    with pytest.raises(InputError, match="python -m spacy download no_such_pipeline"):
        seqrisk.load("spacy:no_such_pipeline")
    with pytest.raises(InputError, match="choose `component` from tagger, ner, pos, ents"):
        seqrisk.load(nlp, component="parser")
    with pytest.raises(InputError, match="no trained tagger"):
        seqrisk.load(spacy.blank("en"))
    with pytest.raises(InputError, match="whole spaCy pipeline"):
        seqrisk.load(nlp.get_pipe("tagger"))
    with pytest.raises(InputError, match=r"different tags.*`component` can also be ner, pos"):
        seqrisk.estimate(nlp, toy.corpus(5), dev=toy.corpus(20, entities=True))


def test_a_pipeline_that_merges_tokens_is_refused():
    nlp = toy_pipeline()
    pattern = {"label": "LOC", "pattern": "painted dogs"}
    nlp.add_pipe("entity_ruler", config={"overwrite_ents": True}).add_patterns([pattern])
    nlp.add_pipe("merge_entities")
    with pytest.raises(InputError, match="merges or splits tokens"):
        seqrisk.tag(nlp, [["Oslo", "Lima", "painted", "dogs"]], component="ents")


def entities_of(nlp, records):
    ents = ((i, ent) for i, record in enumerate(records) for ent in nlp(record["text"]).ents)
    return {(i, ent.start_char, ent.end_char, ent.label_) for i, ent in ents}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::seqrisk.SeqriskWarning")
@pytest.mark.parametrize("has_ruler", [False, True])
def test_documents_get_the_pipelines_own_entities(shared, tmp_path, has_ruler):
    nlp = pytest.importorskip("spacy").load(english_pipeline())
    if has_ruler:
        rule = {"label": "RULE", "pattern": [{"TEXT": "."}, {"IS_TITLE": True}]}
        nlp.add_pipe("entity_ruler").add_patterns([rule])
    gold = raw.documents(
        seqrisk.read(shared / "corpora/ner/en_pud/news.conll.xz").select(slice(240))
    )
    for _ in range(2):  # The second comes from the cache.
        found = seqrisk.tag(nlp, gold, documents=True, cache=tmp_path)
        assert raw.triples(found) == entities_of(nlp, gold)
    result = seqrisk.score(nlp, gold, component="ents" if has_ruler else "ner")
    raw.assert_scores_as_sets(result, found, gold)
    docs = [nlp(record["text"]) for record in gold]
    assert seqrisk.score(nlp, docs, component="ents").metrics["f1"].value == 1


@pytest.mark.slow
def test_texts_and_tokenized_sentences_may_be_mixed():
    nlp, texts = toy_pipeline(), ["Oslo Lima visited dogs.\n\nthe dogs  watch Quito", "Green walks"]
    rows = [{"text": texts[0]}, {"tokens": ["the", "dogs", "watch", "Lima"]}, {"text": texts[1]}]
    for component in ("morphologizer", "ner"):
        tagger = seqrisk.load(nlp, component=component)
        mixed, alone = tagger.run(seqrisk.read(rows)), [tagger.run(seqrisk.read([r])) for r in rows]
        assert mixed.best.tolist() == [tag for part in alone for tag in part.best]
    starts = np.cumsum([0, *(len(part.best) for part in alone)])
    assert sorted(mixed.spans) == sorted(
        (a + at, b + at, type)
        for part, at in zip(alone, starts, strict=False)
        for a, b, type in part.spans
    )
    tagged = seqrisk.tag(nlp, rows[:1], component="morphologizer").tags()
    assert [tag for row in tagged for tag in row] == [
        token.pos_ for token in nlp(texts[0]) if not token.is_space
    ]


def mark_dogs(doc):
    from spacy.tokens import Span

    doc.ents = [Span(doc, t.i, t.i + 1, "PET") for t in doc if t.text == "dogs"]
    return doc


@pytest.mark.parametrize("rows", [[["the", "dogs"]], [{"text": "the dogs"}]])
@pytest.mark.parametrize("is_blank", [False, True])
def test_a_custom_components_types_are_found(rows, is_blank, tmp_path):
    spacy = pytest.importorskip("spacy")
    spacy.Language.component("mark_dogs", func=mark_dogs)
    nlp = spacy.blank("en") if is_blank else toy_pipeline()
    nlp.add_pipe("mark_dogs")
    assert seqrisk.tag(nlp, rows, component="ents", cache=tmp_path).tags() == [["O", "B-PET"]]


def test_spans_stay_in_place_when_the_tokenizer_changes_white_space():
    from spacy.tokens import Doc

    nlp, text = toy_pipeline(), "  the   dogs\twatch \n\n Oslo   Lima ."
    nlp.tokenizer = lambda text: Doc(nlp.vocab, text.split())
    (record,) = seqrisk.tag(nlp, [{"text": text}], documents=True)
    found = [text[span["start"] : span["end"]].split() for span in record["spans"]]
    assert found == [ent.text.split() for ent in nlp(text).ents] != []
    nlp.tokenizer = lambda text: Doc(nlp.vocab, text.replace("dogs", "cats").split())
    with pytest.raises(InputError, match="changes the characters"):
        seqrisk.tag(nlp, [{"text": text}], documents=True)


def test_the_fingerprint_follows_settings_and_survives_saving_and_use(tmp_path):
    import spacy

    def with_ruler(**config):
        nlp = toy_pipeline()
        ruler = nlp.add_pipe("entity_ruler", before="ner", config=config)
        ruler.add_patterns([{"label": "LOC", "pattern": "dogs"}])
        return nlp

    def fingerprints(nlp):
        wrapped = seqrisk.load(lambda words: nlp(" ".join(words)))
        taggers = [seqrisk.load(nlp, component=name) for name in ("ner", "ents")]
        return {tagger.fingerprint for tagger in (*taggers, wrapped)}

    (nlp := with_ruler()).to_disk(tmp_path)
    usual = fingerprints(nlp)
    nlp("Some unheard-of words")
    assert fingerprints(nlp) == fingerprints(spacy.load(tmp_path)) == usual
    assert usual.isdisjoint(fingerprints(with_ruler(phrase_matcher_attr="LOWER")))
    nlp.tokenizer.add_special_case("dogs", [{"ORTH": "dog"}, {"ORTH": "s"}])
    assert usual.isdisjoint(fingerprints(nlp))


def test_the_fingerprint_of_release_0_2_is_recognised(nlp):
    older = "158ee2178e70e5de0d078aaca69fc7881d5956be542b2eb430e79e2a9beaabca"
    with pytest.warns(SeqriskWarning, match="older kind"):
        assert seqrisk.load(nlp, component="ner").has_fingerprint(older)
    assert not seqrisk.load(nlp).has_fingerprint(older)
