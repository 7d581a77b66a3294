"""A window tagger as JSON values and named arrays. What it has read of new text is not kept."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray
from scipy import sparse

from seqrisk._base.archive import Archive
from seqrisk.taggers.encoder.encoding import Encoding
from seqrisk.taggers.window.contexts import ContextClasses, ContextCounts
from seqrisk.taggers.window.lexicon import Lexicon
from seqrisk.taggers.window.model import WindowTagger
from seqrisk.taggers.window.network import Network
from seqrisk.taggers.window.tally import Tally

_LAYERS = ("embeddings", "hidden", "output", "bias", "transition")


def to_archive(tagger: WindowTagger) -> Archive:
    contexts, totals, encoding = tagger.contexts.contexts, tagger.contexts.totals, tagger.encoding
    header: dict[str, Any] = {
        "tags": tagger.tags,
        "networks": len(tagger.networks),
        "word_dropout": tagger.word_dropout,
        "encoder": None,
    }
    arrays = {
        "lexicon.keys": tagger.lexicon.tally.keys,
        "lexicon.counts": tagger.lexicon.tally.rows.toarray(),
        "classes.words": tagger.classes.words,
        "classes.shapes": tagger.classes.shapes,
        "directions": tagger.directions,
        "contexts.keys": contexts.keys,
        "contexts.data": contexts.rows.data,
        "contexts.indices": contexts.rows.indices,
        "contexts.indptr": contexts.rows.indptr,
        "contexts.totals": totals.rows,
    }
    for n, network in enumerate(tagger.networks):
        layers = zip(_LAYERS, (*network.layers, network.transition), strict=True)
        arrays |= {f"network{n}.{name}": layer for name, layer in layers}
    if encoding is not None:
        header["encoder"] = {
            "name": encoding.name,
            "fingerprint": encoding.fingerprint,
            "scale": encoding.scale,
        }
        arrays["encoder.mean"] = encoding.mean
    return Archive(header, arrays)


def from_archive(archive: Archive) -> WindowTagger:
    header, arrays = archive.header, archive.arrays
    classes = ContextClasses(arrays["classes.words"], arrays["classes.shapes"])
    keys, encoder = arrays["contexts.keys"], header["encoder"]
    contexts = _sparse(arrays, (len(keys) + 1, 2 * len(classes)))
    lexicon = Tally(arrays["lexicon.keys"], sparse.csr_array(arrays["lexicon.counts"]))
    return WindowTagger(
        tuple(map(str, header["tags"])),
        Lexicon(lexicon, most_tags=arrays["contexts.totals"].shape[1] // 2),
        classes,
        arrays["directions"],
        ContextCounts(Tally(keys, contexts), Tally(keys, arrays["contexts.totals"])),
        encoder
        and Encoding(
            str(encoder["name"]),
            str(encoder["fingerprint"]),
            arrays["encoder.mean"],
            float(encoder["scale"]),
        ),
        [
            Network(*(arrays[f"network{n}.{name}"] for name in _LAYERS))
            for n in range(header["networks"])
        ],
        bool(header["word_dropout"]),
    )


def _sparse(arrays: Mapping[str, NDArray[Any]], shape: tuple[int, int]) -> Any:
    parts = tuple(arrays[f"contexts.{name}"] for name in ("data", "indices", "indptr"))
    matrix = sparse.csr_array(parts, shape)
    matrix.check_format(full_check=True)
    return matrix
