import hashlib
import io
import json
import lzma
import tarfile
import threading
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
from click.testing import CliRunner

from seqrisk._base.errors import InputError, SeqriskWarning
from seqrisk.cli.corpora import command
from seqrisk.datasets import corpora
from seqrisk.datasets.corpora import PublicCorpus, catalogue, choose, fetch
from seqrisk.datasets.recipes import Recipe, content_hash, entity_file, treebank

ENTITIES = (
    "-DOCSTART- -X- O\n\nAda N I-person\nLund N I-person\n# S O\nOslo N I-LOC\nMay N I-DATE\n\n"
    "Yes U O\n"
)
BUILT_ENTITIES = "Ada\tB-PER\nLund\tI-PER\n#\tO\nOslo\tB-LOC\nMay\tO\n\nYes\tO\n\n"
CONTRACTED = (
    "1-2\tal\t_\t_\t_\t_\t_\t_\t_\t_\n"
    "1\ta\ta\tADP\tE\t_\t2\tcase\t_\tXNE=B-ORG\n"
    "2\til\til\tDET\tRD\t_\t0\troot\t_\tA=b|NE=I-LOC|SpaceAfter=No\n\n"
)


def document(id):
    return (
        f"# newdoc id = {id}\n# note = x\n# text = {id}\n"
        f"1\t{id}\tlemma\tX\tFW\tA=b\t0\troot\t_\tB=c|SpaceAfter=No\n"
        "1.1\te\te\tX\tFW\t_\t_\t_\t1:dep\t_\n\n"
    )


def built_document(id):
    return f"# newdoc id = {id}\n# text = {id}\n1\t{id}\t_\tX\tFW\t_\t_\t_\t_\tSpaceAfter=No\n\n"


def entry(name, files, outputs, **rest):
    return PublicCorpus(name, "Toy", "seqrisk", "CC0", "owner/toy", "c0", files, outputs, **rest)


NER = entry(
    "ner/toy",
    {"data/a.txt": hashlib.sha256(ENTITIES.encode()).hexdigest()},
    {"a.conll.xz": Recipe(["data/a.txt"], content_hash(BUILT_ENTITIES))},
    types={"person": "PER"},
)
LISTED, FIFTH = built_document("d3") + built_document("d1"), built_document("d4")
POS = entry(
    "pos/toy",
    {},
    {
        "listed.conllu.xz": Recipe(["src/*.conllu"], content_hash(LISTED), listed_in="dev.conllu"),
        "fifth.conllu.xz": Recipe(["src/*"], content_hash(FIFTH), fifths=[4], unit="document"),
    },
)


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass


@pytest.fixture
def served(tmp_path):
    """The toy repository's folder on the server."""
    root = tmp_path / "served/owner/toy"
    (root / "raw/c0/data").mkdir(parents=True)
    (root / "raw/c0/data/a.txt").write_bytes(ENTITIES.encode())
    (root / "archive").mkdir()
    members = {f"src/{i}.conllu": document(f"d{i}") for i in reversed(range(6))}
    members["dev.conllu"] = document("d3") + document("d1")
    with tarfile.open(root / "archive/c0.tar.gz", "w:gz") as archive:
        for name, text in members.items():
            member = tarfile.TarInfo(f"toy-c0/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return root


@contextmanager
def serving(folder, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(Quiet, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture
def mirror(served, monkeypatch):
    with serving(served.parents[1], monkeypatch) as url:
        yield url


def files_of(shift_list):
    shifts = json.loads((Path(corpora.__file__).parent / shift_list).read_text())
    return {path for s in shifts for part in ("train", "dev", "targets") for path in s[part]}


def words_chosen(text, **fields):
    return entity_file(Recipe(["f"], "", **fields), {"f": text}, (0, 1), {}).split()[::2]


def text_of(path):
    return lzma.decompress(path.read_bytes()).decode()


def test_files_are_fetched_built_and_not_fetched_again(tmp_path, served, mirror):
    assert fetch(NER, tmp_path, mirror)
    assert text_of(tmp_path / "ner/toy/a.conll.xz") == BUILT_ENTITIES
    assert "CC0" in (tmp_path / "ner/toy/LICENCE.txt").read_text()
    assert json.loads((tmp_path / "shifts.json").read_text())
    assert json.loads((tmp_path / "wide_shifts.json").read_text())
    (served / "raw/c0/data/a.txt").unlink()
    assert not fetch(NER, tmp_path, mirror)
    (tmp_path / "ner/toy/a.conll.xz").write_text("damaged")
    with pytest.raises(InputError, match=r"cannot download .*404"):
        fetch(NER, tmp_path, mirror)


def test_an_archive_is_split_by_list_and_by_fifths(tmp_path, mirror):
    fetch(POS, tmp_path, mirror)
    assert text_of(tmp_path / "pos/toy/listed.conllu.xz") == LISTED
    assert text_of(tmp_path / "pos/toy/fifth.conllu.xz") == FIFTH


def test_changed_or_damaged_downloads_are_refused(tmp_path, served, mirror):
    (served / "raw/c0/data/a.txt").write_text(ENTITIES.replace("Ada", "Eve"))
    with pytest.raises(InputError, match="has the SHA-256"):
        fetch(NER, tmp_path, mirror)
    with pytest.raises(InputError, match="was not saved"):
        fetch(replace(POS, outputs={"a.xz": Recipe(["src/*"], "0")}), tmp_path, mirror)
    archive = served / "archive/c0.tar.gz"
    archive.write_bytes(archive.read_bytes()[:150])
    with pytest.raises(InputError, match="damaged"):
        fetch(POS, tmp_path, mirror)
    assert not list(tmp_path.rglob("*.xz"))


def test_a_build_that_differs_despite_right_sources_is_a_warning(tmp_path, mirror):
    with pytest.warns(SeqriskWarning, match="differs"):
        fetch(replace(NER, types={}), tmp_path, mirror)


def test_documents_are_chosen_by_prefix_from_ragged_files():
    text = "# newdoc id = w1\n1\ta\tO\n\n# newdoc id = n1\n1\tb\tB-ORG\t-\tx\n2\tc\tO\n"
    built = entity_file(Recipe(["f"], "", documents="n"), {"f": text}, (1, 2), {})
    assert built == "-DOCSTART-\tO\n\nb\tB-ORG\nc\tO\n\n"


def test_sentences_are_chosen_by_how_their_comments_start():
    text = "# genre = news-1\n# id = 7\na\tO\n\n# genre = old-news\nb\tO\n\nc\tO\n\n"
    text += "# genre = news\nd\tO\n"
    assert words_chosen(text, where={"genre": "news"}) == ["a", "d"]
    assert words_chosen(text, where={"genre": "news", "id": "7"}) == ["a"]


def test_sentences_are_dropped_by_their_first_word():
    text = "URL\tO\nx\tO\n\nthe\tO\nURL\tO\n\nURLs\tO\n"
    assert words_chosen(text, without=["URL"]) == ["the", "URL", "URLs"]


@pytest.mark.parametrize(("tokens", "words"), [(1, "ab"), (2, "ab"), (3, "abcd"), (9, "abcde")])
def test_a_file_ends_with_the_sentence_that_reaches_its_size(tokens, words):
    assert words_chosen("a O\nb O\n\nc O\nd O\n\ne O\n", tokens=tokens) == list(words)


def test_fifths_count_the_wanted_sentences_and_the_size_comes_last():
    text = "".join(f"skip O\n\n{i} O\n\n" for i in range(20))
    assert words_chosen(text, without=["skip"], fifths=[4], tokens=2) == ["4", "9"]


def test_a_bare_treebank_has_and_counts_only_words():
    text = CONTRACTED + document("d1") + document("d2")
    assert treebank(Recipe(["f"], "", tokens=3, bare=True), {"f": text}) == (
        "1\ta\t_\tADP\t_\t_\t_\t_\t_\t_\n2\til\t_\tDET\t_\t_\t_\t_\t_\t_\n\n"
        "1\td1\t_\tX\t_\t_\t_\t_\t_\t_\n\n"
    )
    assert "1-2\tal\t" in treebank(Recipe(["f"], ""), {"f": text})


def test_a_bare_entity_file_has_no_documents_or_padding():
    files = {"f": "# newdoc id = d\n\u202fa\tO\n1-2\tO\n"}
    assert entity_file(Recipe(["f"], "", bare=True), files, (0, 1), {}) == "a\tO\n1-2\tO\n\n"
    assert entity_file(Recipe(["f"], ""), files, (0, 1), {}).startswith("-DOCSTART-\tO\n\n\u202fa")


@pytest.mark.parametrize(
    ("kept", "tags"),
    [(None, "B-PER I-PER O B-LOC B-DATE O"), (["DATE"], "O O O O B-DATE O")],
)
def test_a_corpus_may_keep_its_own_entity_types(kept, tags):
    built = entity_file(Recipe(["f"], ""), {"f": ENTITIES}, (0, -1), NER.types, kept_types=kept)
    assert built.split()[1::2] == tags.split()


def test_entity_tags_are_read_from_an_attribute_of_a_treebank():
    files = {"f": CONTRACTED + document("d")}
    built = entity_file(Recipe(["f"], "", bare=True), files, (1, 9), {}, attribute="NE")
    assert built == "a\tO\nil\tB-LOC\n\nd\tO\n\n"


@pytest.mark.filterwarnings("error::seqrisk._base.errors.SeqriskWarning")
def test_language_tags_are_read_and_stitched_from_corpora_that_are_fetched_too(
    tmp_path, served, mirror, monkeypatch
):
    rows = [("Ja", "Lang=de"), ("3", "Lang=de"), ("yes", "Lang=en"), ("evet", "A=b|Lang=tr")]
    text = "".join("\t".join(["1", word, *"_______", misc]) + "\n" for word, misc in rows)
    (served / "raw/c0/mixed").write_text(text)
    languages = {"de": "pos/toy/fifth.conllu.xz", "tr": "pos/toy/listed.conllu.xz"}
    outputs = {
        "switched.xz": Recipe(["mixed"], content_hash("Ja\tde\nevet\ttr\n\n")),
        "stitched.xz": Recipe([], "", tokens=40, stitched=languages),
    }
    files = {"mixed": hashlib.sha256(text.encode()).hexdigest()}
    monkeypatch.setattr(corpora, "catalogue", lambda: [POS])
    toy = entry("lang/toy", files, outputs, attribute="Lang", kept_types=["de", "tr"])
    with pytest.warns(SeqriskWarning, match="stitched.xz differs"):
        fetch(toy, tmp_path, mirror)
    lines = text_of(tmp_path / "lang/toy/stitched.xz").split("\n")
    assert set(lines) == {"d4\tde", "d1\ttr", "d3\ttr", ""}
    assert 40 <= len(lines) - lines.count("") < 43


@pytest.mark.slow
@pytest.mark.filterwarnings("error::seqrisk._base.errors.SeqriskWarning")
def test_the_wide_suite_is_built_exactly_as_the_benchmark_files(shared, tmp_path, monkeypatch):
    expected, built = shared / "corpora", tmp_path / "built"
    if not (upstream := expected / "wide_upstream.tar.xz").exists():
        pytest.skip(f"needs the wide suite's upstream files in {upstream}")
    with tarfile.open(upstream) as archive:
        archive.extractall(tmp_path / "upstream", filter="data")
    paths = files_of("wide_shifts.json")
    names = sorted({path.rpartition("/")[0] for path in paths})
    with serving(tmp_path / "upstream", monkeypatch) as url:
        result = CliRunner().invoke(command, ["fetch", *names, "-o", str(built), "--mirror", url])
    assert result.exit_code == 0, result.exception
    assert {path.relative_to(built).as_posix() for path in built.rglob("*.xz")} == paths
    assert [path for path in paths if text_of(built / path) != text_of(expected / path)] == []
    assert all(corpus.is_in(expected) for corpus in choose(names))
    assert (built / "wide_shifts.json").read_text() == (expected / "wide_shifts.json").read_text()


@pytest.mark.parametrize("shift_list", corpora.SHIFT_LISTS)
def test_the_manifest_builds_every_file_of_the_shifts(shift_list):
    built = {f"{corpus.name}/{name}" for corpus in catalogue() for name in corpus.outputs}
    assert files_of(shift_list) <= built
    for corpus in catalogue():
        sources = {path for recipe in corpus.outputs.values() for path in recipe.sources}
        assert not corpus.files or sources == set(corpus.files)


def test_the_manifests_hashes_are_those_of_the_benchmark_files(shared):
    assert all(corpus.is_in(shared / "corpora") for corpus in choose(["en_pud", "en_atis"]))


def test_corpora_are_chosen_by_any_part_of_their_name():
    assert [corpus.name for corpus in choose(["en_ewt"])] == ["pos/en_ewt", "ner/en_ewt"]
    with pytest.raises(InputError, match="no corpus 'ewt'"):
        choose(["ewt"])


def test_the_commands_show_licences(tmp_path, mirror, monkeypatch):
    assert "CC BY-NC-SA 4.0" in CliRunner().invoke(command, ["list"]).output
    monkeypatch.setattr(corpora, "catalogue", lambda: [NER, POS])
    arguments = ["fetch", "ner", "-o", str(tmp_path), "--mirror", mirror]
    assert "CC0" in CliRunner().invoke(command, arguments).output
    (record,) = json.loads(CliRunner().invoke(command, [*arguments, "--json"]).output)["corpora"]
    assert (record["name"], record["downloaded"]) == ("ner/toy", False)


def test_a_busy_server_is_asked_again(mirror, tmp_path, monkeypatch):
    refusals, pauses, serve = [{"Retry-After": "7"}, {}], [], Quiet.do_GET

    def busy(handler):
        if not refusals:
            return serve(handler)
        handler.send_response(429)
        for header in refusals.pop(0).items():
            handler.send_header(*header)
        return handler.end_headers()

    monkeypatch.setattr(Quiet, "do_GET", busy)
    monkeypatch.setattr(corpora.time, "sleep", pauses.append)
    assert fetch(NER, tmp_path / "out", mirror)
    assert pauses == [7, 2]
