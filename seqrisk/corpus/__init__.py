"""Corpora: the columnar container, file formats, tag schemes and metrics."""
