"""Produce a better tagger from unlabelled text."""
