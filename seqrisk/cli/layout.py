"""The options that say how files are read. Every command that reads text has them."""

import click

OPTIONS = (
    click.option(
        "--column", help="Where the tags are: upos, xpos, misc:KEY, a header or a number."
    ),
    click.option("--format", help="FILE's format, where name and content do not tell."),
    click.option("--encoding", help="The files' encoding, where it is not detected."),
)
