"""Fetch the public corpora of the benchmarks, at pinned commits and with their hashes checked."""

import hashlib
import http.client
import io
import json
import lzma
import tarfile
import time
import urllib.error
import urllib.request
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files as package_files
from pathlib import Path
from typing import Any

from seqrisk._base import progress
from seqrisk._base.errors import InputError, option, warn
from seqrisk._base.files import replacing, write_text
from seqrisk._base.types import FilePath
from seqrisk.datasets.recipes import (
    ENTITY_TYPES,
    Recipe,
    content_hash,
    entity_file,
    language_file,
    treebank,
)

GITHUB = "https://github.com"
SHIFT_LISTS = ("shifts.json", "wide_shifts.json", "switching_shifts.json")
MAX_DOWNLOAD_BYTES = 1 << 30
_TIMEOUT_SECONDS = 60
_BUSY = {429, 502, 503, 504}
_PAUSES, _LONGEST_PAUSE = (1, 2, 4, 8, 16), 120  # Seconds.


@dataclass(frozen=True, slots=True)
class PublicCorpus:
    """An entry of the manifest. Without `files`, the whole commit is fetched as an archive."""

    name: str  # Its folder: pos/NAME, ner/NAME or lang/NAME.
    title: str
    credit: str
    licence: str
    repository: str
    commit: str
    files: Mapping[str, str]  # Path in the repository, and SHA-256.
    outputs: Mapping[str, Recipe]
    columns: Sequence[int] = (0, -1)  # Of word and tag, in an entity corpus.
    types: Mapping[str, str] = field(default_factory=dict)  # Its entity types, and ours.
    kept_types: Sequence[str] | None = ENTITY_TYPES  # Or languages. None keeps all.
    attribute: str | None = None  # The tag's key, if its column is CoNLL-U's MISC.

    @property
    def url(self) -> str:
        return f"{GITHUB}/{self.repository}/tree/{self.commit}"

    def is_in(self, folder: FilePath) -> bool:
        """Tell whether all its files are in `folder`, with the right content."""
        try:
            return all(
                content_hash(lzma.decompress(Path(folder, self.name, name).read_bytes()).decode())
                == recipe.sha256
                for name, recipe in self.outputs.items()
            )
        except (OSError, lzma.LZMAError, UnicodeError):
            return False


def catalogue() -> list[PublicCorpus]:
    """Return the corpora of the manifest that ships with seqrisk."""
    corpora = []
    for name, entry in json.loads(_packaged("manifest.json"))["corpora"].items():
        outputs = {file: Recipe(**recipe) for file, recipe in entry["outputs"].items()}
        corpora.append(PublicCorpus(name, **entry | {"outputs": outputs}))
    return corpora


def choose(names: Iterable[str] = ()) -> list[PublicCorpus]:
    """Return the corpora meant by names such as `pos/en_ewt`, `en_ewt` or `ner`; by default all."""
    corpora, names = catalogue(), list(names)
    aliases = {corpus.name: {corpus.name, *corpus.name.split("/")} for corpus in corpora}
    for name in names:
        if not any(name in known for known in aliases.values()):
            raise InputError(f"there is no corpus {name!r}; choose from {', '.join(aliases)}.")
    return [corpus for corpus in corpora if not names or aliases[corpus.name].intersection(names)]


def fetch(corpus: PublicCorpus, folder: FilePath, mirror: str = GITHUB) -> bool:
    """Build a corpus under `folder`, unless it is there already; return whether it was built.

    `folder` also gets `SHIFT_LISTS`, the benchmarks' lists of domain shifts, and each corpus a
    LICENCE.txt. `mirror` is a server with GitHub's paths for raw files and archives. The corpora
    that some of its files are stitched from are fetched too.
    """
    target = Path(folder, corpus.name)
    try:
        target.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{target}: cannot make this folder: {error.strerror}.") from error
    for name in SHIFT_LISTS:
        if not Path(folder, name).exists():
            write_text(Path(folder, name), _packaged(name))
    if corpus.is_in(folder):
        return False
    stitched = {path for recipe in corpus.outputs.values() for path in recipe.stitched.values()}
    for other in choose(path.rpartition("/")[0] for path in stitched) if stitched else ():
        fetch(other, folder, mirror)
    base = f"{mirror.rstrip('/')}/{corpus.repository}"
    with progress.task(f"Fetching {corpus.name}"):
        upstream = _files(corpus, base) if corpus.files else _archive(corpus, base)
        upstream |= {p: lzma.decompress(Path(folder, p).read_bytes()).decode() for p in stitched}
        built = {name: _built(corpus, name, upstream) for name in corpus.outputs}
    notice = f"{corpus.title}\nCredit: {corpus.credit}\nLicence: {corpus.licence}\n{corpus.url}\n"
    write_text(
        target / "LICENCE.txt", f"{notice}Changes: split up, and reduced to words and tags.\n"
    )
    for name, text in built.items():
        with replacing(target / name) as stream:
            stream.write(lzma.compress(text.encode(), preset=2))
    return True


def _packaged(name: str) -> str:
    return package_files(__package__).joinpath(name).read_text(encoding="utf-8")


def _built(corpus: PublicCorpus, name: str, upstream: Mapping[str, str]) -> str:
    recipe = corpus.outputs[name]
    try:
        if corpus.name.startswith("ner/"):
            text = entity_file(
                recipe,
                upstream,
                corpus.columns,
                corpus.types,
                kept_types=corpus.kept_types,
                attribute=corpus.attribute,
            )
        elif corpus.name.startswith("lang/"):
            text = language_file(recipe, upstream, corpus.attribute or "", corpus.kept_types or ())
        else:
            text = treebank(recipe, upstream)
    except (ValueError, IndexError) as error:
        raise InputError(f"{corpus.name}/{name} cannot be built: {error}") from error
    if content_hash(text) != recipe.sha256:
        difference = f"{corpus.name}/{name} differs from the file behind the published figures"
        if not corpus.files:  # An archive has no stable hash, so this is its only check.
            raise InputError(f"{difference}, and was not saved; try again, or check the mirror.")
        warn(f"{difference}, although its sources are the same; please report this.")
    return text


def _files(corpus: PublicCorpus, base: str) -> dict[str, str]:
    texts = {}
    for path, expected in corpus.files.items():
        url = f"{base}/raw/{corpus.commit}/{path}"
        data = _download(url)
        if (found := hashlib.sha256(data).hexdigest()) != expected:
            raise InputError(
                f"{url} has the SHA-256 {found}, not {expected}, and was not used; try again, or "
                "check the mirror."
            )
        texts[path] = data.decode("utf-8-sig")
    return texts


def _archive(corpus: PublicCorpus, base: str) -> dict[str, str]:
    """Return the files that the recipes use. Nothing is unpacked to disk."""
    url = f"{base}/archive/{corpus.commit}.tar.gz"
    data, texts, size = _download(url), {}, 0
    try:
        with tarfile.open(fileobj=io.BytesIO(data), mode="r|gz") as archive:
            for member in archive:
                if (size := size + member.size) > 2 * MAX_DOWNLOAD_BYTES:
                    raise tarfile.TarError("it unpacks to far more than the corpus")
                path = member.name.partition("/")[2]
                is_used = member.isfile() and any(r.uses(path) for r in corpus.outputs.values())
                if is_used and (stream := archive.extractfile(member)):
                    texts[path] = stream.read().decode("utf-8-sig")
    except (tarfile.TarError, zlib.error, EOFError, UnicodeError) as error:
        raise InputError(f"{url} is damaged ({error}); try again, or check the mirror.") from error
    return texts


def _download(url: str) -> bytes:
    if not url.startswith(("https://", "http://")):
        raise InputError(f"a mirror's address must start with https:// or http://, not {url!r}.")
    try:
        with _opened(url) as response:
            data = bytearray()
            while chunk := response.read(1 << 20):
                data += chunk
                if len(data) > MAX_DOWNLOAD_BYTES:
                    raise OSError(f"it is past the limit of {MAX_DOWNLOAD_BYTES >> 20} MiB")
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise InputError(
            f"cannot download {url} ({error}); check the connection, or give {option('mirror')}."
        ) from error
    return bytes(data)


def _opened(url: str) -> Any:
    """Ask again while the server is busy, after as long as it says or else ever longer."""
    for pause in _PAUSES:
        try:
            return urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS)
        except urllib.error.HTTPError as error:
            if error.code not in _BUSY:
                raise
            asked = error.headers.get("Retry-After", "")
            time.sleep(min(int(asked), _LONGEST_PAUSE) if asked.isdecimal() else pause)
    return urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS)
