"""Exact inference in linear chains."""
