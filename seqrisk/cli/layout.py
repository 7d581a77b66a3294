"""The options that say how files are read. Every command that reads text has them."""

import click

OPTIONS = (
    click.option(
        "--column", help="Where the labels are: upos, xpos, misc:KEY, a header, key or number."
    ),
    click.option("--text-column", metavar="COLUMN", help="Where the text or the words are."),
    click.option(
        "--fields",
        metavar="NAME,NAME",
        help="The other columns or keys to keep, such as id,meta.source; by default all.",
    ),
    click.option("--format", help="FILE's format, where name and content do not tell."),
    click.option("--encoding", help="The files' encoding, where it is not detected."),
)
