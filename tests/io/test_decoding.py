import bz2
import contextlib
import gzip
import json
import lzma
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seqrisk._base.errors import InputError, SeqriskWarning
from seqrisk.io import decoding
from seqrisk.io.sources import open_text, read
from tests.corpus.helpers import conllu, shown
from tests.io.test_formats import SAME_SENTENCES

TEXT = "Zoë\tX\n“\tY\n\n€\tX\n"
EXPECTED = "Zoë/X “/Y | €/X"
COMPRESSORS = [gzip.compress, bz2.compress, lambda data: lzma.compress(data, preset=0)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_encodings_and_line_ends(save, monkeypatch, encoding, newline):
    monkeypatch.setattr(decoding, "CHUNK_BYTES", 13)
    assert shown(read(save("a.conll", TEXT.replace("\n", newline).encode(encoding)))) == EXPECTED


def test_windows_1252_is_read_even_if_it_shows_late(save):
    with pytest.warns(SeqriskWarning, match="Windows-1252.*'Zoë'"):
        corpus = read(save("a.conll", ("a\tX\n\n" * 250_000 + TEXT).encode("cp1252")))
    assert shown(corpus.select(slice(-2, None))) == EXPECTED


@given(st.text('aé“€Яя李🎉_#,"\t\n ', max_size=30))
def test_utf_8_is_never_taken_for_anything_else(folder, text):
    (folder / "a.txt").write_bytes(text.encode())
    assert decoding.File(folder / "a.txt", "a.txt").text() == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("shift", range(4))
def test_a_sample_that_ends_inside_a_character_shows_the_encoding(save, encoding, shift):
    text = "a" * shift + "李明 🎉 去南京。\n" * 60_000
    assert decoding.File(save("a.txt", text.encode(encoding)), "a.txt").text() == text


def test_accents_are_composed_and_inner_byte_order_marks_dropped(save):
    assert shown(read(save("a.conll", unicodedata.normalize("NFD", TEXT)))) == EXPECTED
    assert len(read(save("a.conllu", 2 * ("\ufeff" + conllu("# a", "1 a X", ""))))) == 2


@pytest.mark.parametrize("encoding", ["cp1251", "shift_jis", "utf-16-le", "utf-16-be"])
def test_another_encoding_is_not_guessed(save, encoding):
    path = save("a.conll", "Москва\tX\n".encode(encoding))
    with pytest.raises(InputError, match="`encoding`"):
        read(path)
    assert shown(read(path, encoding=encoding)) == "Москва/X"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TEXT.encode() + b"\xe9\tX\n", "line 5: not valid utf-8.*`encoding`"),
        (b"a\tX\nb\0\tX\n", "line 2: a NUL byte"),
        (b"PK\x03\x04....", "Excel"),
        (TEXT.encode("utf-16")[:-1], "not valid utf-.*`encoding`"),
    ],
)
def test_damaged_text_is_refused(save, content, message):
    with pytest.raises(InputError, match=message):
        read(save("a.conll", content))


@pytest.mark.parametrize("encoding", ["klingon", "base64"])
def test_an_unknown_encoding_is_refused(save, encoding):
    with pytest.raises(InputError, match="unknown encoding"):
        read(save("a.conll", TEXT), encoding=encoding)


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_compression_is_told_by_content_and_every_truncation_is_noticed(save, compress):
    data = compress(TEXT.encode("utf-16"))
    assert shown(read(save("a.conll", data))) == EXPECTED
    for size in range(10, len(data), 5):
        with pytest.raises(InputError, match="cut short"):
            read(save("a.conll.gz", data[:size]))


SPLINTERS = st.sampled_from([bytes([byte]) for byte in b'\t\n\r ,;"#[]{}:-_10\\\xff\xc3'])
EDITS = st.lists(
    st.tuples(st.integers(0, 150), st.integers(0, 12), SPLINTERS | st.binary(max_size=3)),
    max_size=4,
)


@pytest.mark.filterwarnings("ignore::seqrisk.SeqriskWarning")
@settings(max_examples=400)
@given(st.sampled_from(list(SAME_SENTENCES)), EDITS, st.integers(0, 300))
def test_a_corrupt_file_is_read_or_refused_but_never_crashes(folder, name, edits, size):
    data = SAME_SENTENCES[name].encode()
    for position, removed, inserted in edits:
        start = position % (len(data) + 1)
        data = data[:start] + inserted + data[start + removed :]
    (folder / name).write_bytes(data[:size])
    with contextlib.suppress(InputError):
        assert open_text(folder / name).summary().tokens > 0
    with contextlib.suppress(InputError):
        assert all(read(folder / name).vocabulary)


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-1, 3)
    | st.floats()
    | st.sampled_from(["", "a", "a b"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["text", "start", "end", "label"]), inner, max_size=3)
    ),
    max_leaves=5,
)
KEYS = [
    "tokens",
    "text",
    "tags",
    "spans",
    "spaces",
    "features",
    "confidences",
    "probabilities",
    "tag_names",
    "doc",
]


@pytest.mark.filterwarnings("ignore::seqrisk.SeqriskWarning")
@settings(max_examples=150)
@given(
    st.sampled_from([{"tokens": ["a"]}, {"text": "a b"}, {}]),
    st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=3),
)
def test_json_of_any_shape_is_read_or_refused(folder, base, changes):
    (folder / "a.jsonl").write_text(json.dumps(base | changes))
    with contextlib.suppress(InputError):
        assert all(read(folder / "a.jsonl").vocabulary)
