"""For labelling/label_studio.py, until it imports `exports`."""

from seqrisk.io.exports import submitted_values

__all__ = ["submitted_values"]
