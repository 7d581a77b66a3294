"""For taggers/loading.py, until it calls `predictions.stored`."""

from seqrisk.io.layout import Options

__all__ = ["Options"]
