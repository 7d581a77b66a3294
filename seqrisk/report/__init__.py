"""Render result objects for terminals and browsers."""
