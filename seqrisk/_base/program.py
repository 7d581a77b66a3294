"""Whether seqrisk is the whole program, as on the command line, or a library in someone else's."""

from threading import Event

is_ours = Event()
