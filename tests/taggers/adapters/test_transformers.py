import copy
import pickle
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import seqrisk
from seqrisk import Corpus, InputError, SeqriskWarning
from seqrisk._base.arrays import offsets_from
from seqrisk.corpus.alignment import stretches
from seqrisk.corpus.conventions import Conventions
from seqrisk.taggers.adapters.documents import first_overlaps
from seqrisk.taggers.adapters.transformers import TransformersTagger
from seqrisk.taggers.encoder import vector_cache
from seqrisk.taggers.encoder.frozen import open_encoder
from seqrisk.taggers.encoder.pieces import windows
from seqrisk.taggers.mapped import mapped
from tests import raw, toy
from tests.foreign import assert_keeps_the_protocol, names
from tests.taggers.encoder.fakes import trained_tokenizer

LABELS = dict(enumerate(["O", "B-LOC", "I-LOC"]))
SIZES = {"hidden_size": 16, "num_attention_heads": 2}


@given(
    st.integers(4, 80).flatmap(lambda n: st.tuples(st.just(n), st.lists(st.integers(1, n // 4))))
)
def test_windows_keep_every_word_once(case):
    room, sizes = case
    bounds = offsets_from([3, *sizes, 3])
    cover = list(windows(bounds, 1, len(sizes) + 1, room))
    assert [w for c in cover for w in range(c.first, c.last)] == list(range(1, len(sizes) + 1))
    assert all(1 <= c.start <= c.first < c.last <= c.stop <= len(sizes) + 1 for c in cover)
    assert all(bounds[c.stop] - bounds[c.start] <= room for c in cover)
    if max(sizes, default=0) <= room // 8:
        assert all(b.start < b.first and a.last < a.stop for a, b in pairwise(cover))


@pytest.fixture(scope="module")
def library():
    pytest.importorskip("torch").manual_seed(0)
    return pytest.importorskip("transformers")


def tiny(library, family, layers=1):
    """Return a random model, for inputs of 32 pieces, with a tokenizer that splits toy words."""
    subwords = trained_tokenizer(family, toy.corpus(50), 60 if family == "Bert" else 350)
    config = getattr(library, f"{family}Config")(
        vocab_size=len(subwords),
        pad_token_id=subwords.pad_token_id,
        max_position_embeddings=32,
        intermediate_size=16,
        initializer_range=0.5,
        id2label=LABELS,
        num_hidden_layers=layers,
        **SIZES,
    )
    return library.AutoModelForTokenClassification.from_config(config).eval(), subwords


def first_piece_probabilities(model, subwords, words):
    encoded = subwords(words, is_split_into_words=True, return_tensors="pt")
    firsts = [encoded.word_ids(0).index(i) for i in range(len(words))]
    return model(**encoded).logits[0, firsts].softmax(-1).detach().numpy()


@pytest.mark.slow
@pytest.mark.parametrize("family", ["Bert", "Roberta"])
def test_probabilities_are_those_of_each_words_first_piece(library, tmp_path, family):
    model, subwords = tiny(library, family)
    model.save_pretrained(tmp_path)
    subwords.save_pretrained(tmp_path)
    marking = library.AutoTokenizer.from_pretrained(tmp_path, add_prefix_space=True)
    text = Corpus.from_sentences(words[:3] for words in toy.corpus(30))
    tagger = seqrisk.load(f"hf:{tmp_path}")
    expected = np.concatenate([first_piece_probabilities(model, marking, words) for words in text])
    np.testing.assert_allclose(tagger.run(text).probabilities, expected, atol=1e-5)
    assert_keeps_the_protocol(tagger, text)
    assert tagger.fingerprint == TransformersTagger(model, subwords).fingerprint
    model.classifier.bias.data[0] += 0.01
    assert tagger.fingerprint != TransformersTagger(model, subwords).fingerprint


@pytest.mark.slow
@pytest.mark.parametrize("family", ["Bert", "Roberta"])
def test_no_word_is_dropped(library, family):
    """With attention and positions zeroed, a word's scores must be the same wherever it is."""
    model, subwords = tiny(library, family)
    for name, weights in model.named_parameters():
        if "position" in name or "attention.output.dense" in name:
            weights.data.zero_()
    odd = ["\u200b", "\xa0", "\ufeff", "[SEP]", "</s>", "a.b" * 500, "😀"]
    words = [*odd, *(word for words in toy.corpus(100) for word in words), *odd]
    tagger = TransformersTagger(model, subwords)
    together = tagger.run(Corpus.from_sentences([words])).probabilities
    alone = tagger.run(Corpus.from_sentences([[word] for word in words])).probabilities
    np.testing.assert_allclose(together, alone, atol=1e-5)
    assert len(np.unique(together[:, 0].round(4))) > 10


@pytest.mark.slow
def test_a_pipeline_in_training_mode_runs_without_dropout_and_stays_so(library):
    model, subwords = tiny(library, "Bert")
    pipeline = library.pipeline("token-classification", model=model, tokenizer=subwords)
    tagger, text = seqrisk.load(pipeline), toy.corpus(5)
    model.train()
    assert (tagger.run(text).probabilities == tagger.run(text).probabilities).all()
    assert model.training
    with pytest.raises(InputError, match=r"pass transformers\.pipeline"):
        seqrisk.load(model)


@pytest.mark.slow
def test_refusals(library, tmp_path):
    model, subwords = tiny(library, "Bert")
    with pytest.raises(InputError, match="transformers cannot load"):
        seqrisk.load(f"hf:{tmp_path}")
    model.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="tokenizer"):
        seqrisk.load(f"hf:{tmp_path}")
    model.bert.save_pretrained(tmp_path)
    subwords.save_pretrained(tmp_path)
    with pytest.raises(InputError, match=r"no weights for classifier.*random"):
        seqrisk.load(f"hf:{tmp_path}")


@pytest.mark.slow
def test_bert_base_ner(library):
    try:
        library.AutoConfig.from_pretrained("dslim/bert-base-NER")
    except OSError:
        pytest.skip("needs dslim/bert-base-NER from the Hugging Face hub")
    tagger = seqrisk.load("hf:dslim/bert-base-NER")
    words = ["Angela", "Merkel", "flew", "from", "Berlin", "to", "meet", "Siemens", "."]
    tags = ["B-PER", "I-PER", "O", "O", "B-LOC", "O", "O", "B-ORG", "O"]
    text = Corpus.from_sentences([words])
    assert names(tagger, text) == [tags]
    expected = first_piece_probabilities(tagger.model, tagger.subwords, words)
    np.testing.assert_allclose(tagger.run(text).probabilities, expected, atol=1e-4)
    with pytest.warns(SeqriskWarning, match="older kind"):  # That of release 0.2.
        assert tagger.has_fingerprint(
            "160d032e9ca3999487f29ec47df9de69a6ef37ae9888c4c4ed90c830c2e0cab4"
        )
    long = ["It", "rained", "all", "day", "."] * 110 + words
    assert names(tagger, Corpus.from_sentences([long])) == [["O"] * 550 + tags]


@pytest.mark.slow
def test_documents_get_the_pipelines_own_entities(library, shared):
    pipeline = library.pipeline(
        "token-classification", "dslim/bert-base-NER", aggregation_strategy="first"
    )
    news = seqrisk.read(shared / "corpora/ner/en_pud/news.conll.xz").select(slice(45))
    rows = [*raw.documents(news), {"text": "Yahoo! Japan's U.S.-based unit can't."}]
    expected = {
        (i, entity["start"], entity["end"], entity["entity_group"])
        for i, row in enumerate(rows)
        for entity in pipeline(row["text"])
    }
    assert raw.triples(seqrisk.tag(pipeline, rows, documents=True)) == expected


@pytest.mark.slow
@pytest.mark.parametrize("family", ["Bert", "Roberta"])
def test_a_long_untidy_document_is_read_whole(library, family):
    model, subwords = tiny(library, family)
    model.classifier.bias.data[0] = -100  # Whatever its random weights, it finds entities.
    tagger = TransformersTagger(model, subwords)
    rows = [*raw.documents(toy.corpus(40, entities=True), sentences=20), {"text": "\u200b"}]
    assert_keeps_the_protocol(tagger, seqrisk.read(rows).without_tags())
    spans = [
        span for record in seqrisk.tag(tagger, rows, documents=True) for span in record["spans"]
    ]
    assert max(span["end"] for span in spans) > 0.8 * len(rows[0]["text"])
    assert all(span["text"] == span["text"].strip() for span in spans)


def test_an_entity_that_starts_inside_a_word_tags_it():
    [stretch] = stretches(Corpus.from_texts("to x@Jo.org now", str.split))
    bounds = np.array([[0, 2], [3, 4], [4, 5], [5, 7], [7, 11], [12, 15]])
    assert first_overlaps(bounds, stretch).tolist() == [0, 1, 5]
    assert first_overlaps(bounds, stretch, np.isin(range(6), [3, 4])).tolist() == [0, 3, 5]


def pieces_read(model):
    """Return a list that gets the number of pieces in each forward pass."""
    counts = []
    model.register_forward_pre_hook(
        lambda _, args, given: counts.append(int(given["attention_mask"].sum())), with_kwargs=True
    )
    return counts


@pytest.mark.slow
def test_own_vectors_are_the_middle_layers_averaged_over_pieces(library):
    model, subwords = tiny(library, "Bert", layers=4)
    text, wanted = Corpus.from_sentences(words[:3] for words in toy.corpus(30)), []
    oracle = copy.deepcopy(model)
    for words in text:
        encoded = subwords(words, is_split_into_words=True, return_tensors="pt")
        layers = oracle(**encoded, output_hidden_states=True).hidden_states
        states = np.hstack([layer[0].detach().numpy() for layer in layers[1:4]])
        owner = np.array(encoded.word_ids(0))
        wanted += [states[owner == word][:8].mean(axis=0) for word in range(len(words))]
    renamed = mapped(TransformersTagger(model, subwords), Conventions({"LOC": "PLACE"}))
    for encoder in renamed.own_encoder(), pickle.loads(pickle.dumps(renamed.own_encoder())):
        assert encoder.runtime == "own"
        np.testing.assert_allclose(encoder.encode(text), wanted, atol=0.01)
    assert seqrisk.load(lambda words: words).own_encoder() is None


@pytest.mark.slow
@pytest.mark.parametrize("tags_first", [True, False])
def test_tags_and_own_vectors_share_a_forward_pass(library, tags_first):
    model, subwords = tiny(library, "Bert", layers=4)
    documents = seqrisk.read(raw.documents(toy.corpus(20, entities=True))).without_tags()
    text = Corpus.join([toy.corpus(9).without_tags(), documents, toy.corpus(3).without_tags()])
    alone, tagger = (TransformersTagger(model, subwords) for _ in range(2))
    expected, encoder = alone.run(text).probabilities, tagger.own_encoder()
    counts = pieces_read(model)
    (tagger.run if tags_first else encoder.encode)(text)
    assert sum(counts) > text.n_tokens
    counts.clear()
    vectors = encoder.encode(text)
    np.testing.assert_allclose(tagger.run(text).probabilities, expected, atol=1e-5)
    assert not counts
    assert (vectors[text.offsets[9] : text.offsets[-4]] == encoder.encode(documents)).all()


def test_only_recent_vectors_are_kept(monkeypatch):
    monkeypatch.setattr(vector_cache, "_TEMPORARY_BYTES", 100_000)
    cache = vector_cache.RecentVectors()
    for key in range(30):
        cache.put({key: np.full(10_000, key, np.float16)})
    kept = cache.get(range(30))
    assert set(range(25, 30)) <= set(kept) <= set(range(18, 30))
    assert kept[29][0] == 29


@pytest.mark.slow
def test_the_fingerprint_follows_the_tokenizers_settings_and_not_the_number_type(library, tmp_path):
    model, subwords = tiny(library, "Bert")
    subwords.save_pretrained(tmp_path)
    cased = library.AutoTokenizer.from_pretrained(tmp_path, do_lower_case=False)
    halved = TransformersTagger(model.half(), subwords).fingerprint
    assert TransformersTagger(model.float(), subwords).fingerprint == halved
    assert TransformersTagger(model, cased).fingerprint != halved


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("我明天去北京开会。", "北京"),
        ("私は東京に住んでいます", "東京"),
        ("ฉันไปกรุงเทพวันนี้", "กรุงเทพ"),
    ],
)
def test_a_name_is_found_within_a_clause_without_spaces(library, text, name):
    """The model is planted: it reads each piece alone, and knows one piece for a place."""
    subwords = library.AutoTokenizer.from_pretrained("FacebookAI/xlm-roberta-base")
    config = library.XLMRobertaConfig(
        vocab_size=len(subwords), num_hidden_layers=0, id2label=LABELS, **SIZES
    )
    model = library.AutoModelForTokenClassification.from_config(config).eval()
    for key, weights in model.named_parameters():
        weights.data.fill_("LayerNorm.weight" in key)
    model.get_input_embeddings().weight.data[subwords.convert_tokens_to_ids(name), 0] = 1
    model.classifier.weight.data[1, 0] = 1
    (record,) = seqrisk.tag(TransformersTagger(model, subwords), [{"text": text}], documents=True)
    assert [span["text"] for span in record["spans"]] == [name]


@pytest.mark.slow
def test_a_model_whose_gpu_is_full_goes_on_without_it(library):
    model, subwords = tiny(library, "Bert", layers=4)
    text, torch = toy.corpus(9), pytest.importorskip("torch")
    expected, tagger = (TransformersTagger(model, subwords) for _ in range(2))
    expected = expected.own_encoder().encode(text)
    encoder, failures = tagger.own_encoder(), [torch.cuda.OutOfMemoryError("CUDA out of memory")]

    def fail_once(*_):
        if failures:
            raise failures.pop()

    model.classifier.register_forward_hook(fail_once)
    with pytest.warns(SeqriskWarning, match="runs on the CPU"):
        assert (encoder.encode(text) == expected).all()


@pytest.mark.slow
def test_a_device_that_is_not_there_is_refused(library, tmp_path):
    for part in tiny(library, "Bert"):
        part.save_pretrained(tmp_path)
    for device, message in ("gpu", "is auto, cpu"), ("cuda:99", "finds no device cuda:99"):
        with pytest.raises(InputError, match=message):
            seqrisk.load(f"hf:{tmp_path}", device=device)
    assert seqrisk.load(f"hf:{tmp_path}", device="cpu").model.device.type == "cpu"


@pytest.mark.slow
def test_a_checkpoint_may_have_only_sentencepiece_s_own_file(library, tmp_path):
    pytest.importorskip("sentencepiece").SentencePieceTrainer.train(
        sentence_iterator=map(" ".join, toy.corpus(50)),
        model_prefix=tmp_path / "spiece",
        vocab_size=45,
        control_symbols="[CLS],[SEP],[MASK],<pad>",
        minloglevel=2,
    )
    config = library.AlbertConfig(vocab_size=70, id2label=LABELS, **FAMILIES["Albert"])
    library.AlbertForTokenClassification(config).save_pretrained(tmp_path)
    tagger = seqrisk.load(f"hf:{tmp_path}")
    assert len(tagger.subwords) >= 45
    assert_keeps_the_protocol(tagger, toy.corpus(3).without_tags())


FAMILIES = {
    "XLNet": {"d_model": 16, "n_layer": 4, "n_head": 2, "d_inner": 16},
    "Longformer": {**SIZES, "num_hidden_layers": 4, "attention_window": [8] * 4, "pad_token_id": 0},
    "Funnel": {"d_model": 16, "n_head": 2, "d_head": 8, "d_inner": 16, "block_sizes": [1, 1, 1]},
    "Albert": {**SIZES, "num_hidden_layers": 4, "intermediate_size": 16},
    "DebertaV2": {**SIZES, "num_hidden_layers": 4, "intermediate_size": 16},
}


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_other_families_run_from_sharded_weights_or_are_refused_by_name(library, tmp_path, family):
    _, subwords = tiny(library, "Bert")
    config = getattr(library, f"{family}Config")(
        vocab_size=len(subwords), id2label=LABELS, **FAMILIES[family]
    )
    model = library.AutoModelForTokenClassification.from_config(config).eval()
    model.save_pretrained(tmp_path, max_shard_size="5KB")
    subwords.save_pretrained(tmp_path)
    if family == "Funnel":
        with pytest.raises(InputError, match="a funnel model"):
            seqrisk.load(f"hf:{tmp_path}")
        with pytest.raises(InputError, match="a funnel model"):
            open_encoder(str(tmp_path)).encode(toy.corpus(1))
        return
    tagger, text = seqrisk.load(f"hf:{tmp_path}"), toy.corpus(1)
    expected = first_piece_probabilities(model, subwords, text.words(0))
    np.testing.assert_allclose(tagger.run(text).probabilities, expected, atol=1e-4)
    assert len(tagger.run(Corpus.from_sentences([["."]])).best) == 1
    own, vectors = tagger.own_encoder(), open_encoder(str(tmp_path)).encode(text)
    assert (own is None) == (family == "XLNet")
    assert vectors.shape == (text.n_tokens, 3 * 16)
    if own:
        np.testing.assert_allclose(vectors, own.encode(text), atol=0.1)


@pytest.mark.slow
def test_its_own_layers_judge_it_by_default_and_a_saved_estimator_finds_them(library, tmp_path):
    tagger, path = TransformersTagger(*tiny(library, "Bert", layers=4)), tmp_path / "estimator"
    train, new = toy.corpus(60), toy.corpus(80).without_tags()
    tags = np.arange(train.n_tokens) % 2
    given = {"dev": train.with_tags(("O", "B-LOC"), tags), "method": "judge"}
    result = seqrisk.estimate(tagger, new, save_estimator=path, **given)
    assert result.diagnostics["encoder"] == "the tagger's own layers"
    assert seqrisk.estimate(tagger, new, estimator=path).metrics == result.metrics
    assert seqrisk.estimate(tagger, new, encoder="none", **given).diagnostics["encoder"] is None
