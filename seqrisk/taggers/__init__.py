"""Taggers: the protocol, our own models, and adapters for other libraries."""
