"""What a result needs to be traced and repeated."""

from typing import Any

from seqrisk._base.version import __version__
from seqrisk.corpus.text import Text
from seqrisk.taggers.protocol import Tagger


def provenance(tagger: Tagger, text: Text, seed: int | None = None) -> dict[str, Any]:
    record = {"version": __version__, "model": tagger.fingerprint, "input": text.summary().digest}
    return record if seed is None else {**record, "seed": seed}
