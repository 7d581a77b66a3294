"""Estimate and improve a tagger's accuracy on text that nobody has labelled."""
