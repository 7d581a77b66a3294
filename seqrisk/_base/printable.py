"""Keep users' text from being taken for instructions by a terminal."""

import re

# Control characters, overrides of the writing direction, and halves of surrogate pairs.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out the characters that would move the cursor, change colours or reorder a line."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)
