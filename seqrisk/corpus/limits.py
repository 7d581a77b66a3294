"""The sizes past which input is refused. All lie well above what real corpora need."""

MAX_LINE_BYTES = 64 << 20  # Also for one sentence. Lines of plain text may have any length.
MAX_SENTENCE_TOKENS = 1_000_000
MAX_TAGS = 5_000
MAX_JSON_DEPTH = 100
MAX_UNSTREAMED_BYTES = 512 << 20  # A JSON array or a DocBin is held whole, decompressed.
