"""Runs over time: gates, the history, and what changed."""
