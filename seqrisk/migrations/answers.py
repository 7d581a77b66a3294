"""Copy the answers that release 0.2 cached into today's file. The old one is left as it is."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

_OLD_FILE = "answers-1.sqlite"


def version_1_to_2(
    folder: Path, database: sqlite3.Connection, sealed: Callable[[bytes, bytes], bytes]
) -> None:
    """Give each answer a checksum, through `sealed(key, answer)`, and list the functions.

    Version 1 did not record whose an answer was, so each function is credited with them all.
    """
    if not (folder / _OLD_FILE).exists():
        return
    with closing(sqlite3.connect(folder / _OLD_FILE)) as old:
        rows = old.execute("SELECT key, answer FROM answers")
        sealed_rows = ((key, sealed(key, answer)) for key, answer in rows)
        database.executemany("INSERT OR IGNORE INTO answers VALUES (?, ?)", sealed_rows)
        aliases = old.execute("SELECT fingerprint, original FROM aliases").fetchall()
        database.executemany("INSERT OR IGNORE INTO aliases VALUES (?, ?)", aliases)
        of_functions = "SELECT count(*) FROM answers WHERE substr(answer, 1, 1) = x'5b'"  # "["
        (count,) = old.execute(of_functions).fetchone()
    functions = [(original, count) for original in dict.fromkeys(row[1] for row in aliases)]
    database.executemany("INSERT OR IGNORE INTO models VALUES (?, NULL, ?)", functions)
