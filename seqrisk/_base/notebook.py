"""The small table that a result shows as in a notebook."""

from collections.abc import Iterable, Sequence
from html import escape

from seqrisk._base.printable import printable


def html_table(
    title: str, header: Sequence[str], rows: Iterable[Sequence[str]], notes: Iterable[str] = ()
) -> str:
    def each(tag: str, texts: Iterable[str]) -> str:
        return "".join(f"<{tag}>{escape(printable(text))}</{tag}>" for text in texts)

    body = "".join(f"<tr>{each('th', row[:1])}{each('td', row[1:])}</tr>" for row in rows)
    head = f"<thead><tr>{each('th', header)}</tr></thead>"
    return f"{each('p', [title])}<table>{head}<tbody>{body}</tbody></table>{each('p', notes)}"
