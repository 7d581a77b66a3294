"""seqrisk inside other libraries."""
