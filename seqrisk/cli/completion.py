"""`seqrisk completion`."""

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

_SHELLS = {shell.name: shell for shell in (BashComplete, ZshComplete, FishComplete)}


@click.command("completion")
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@click.pass_context
def command(ctx: click.Context, shell: str) -> None:
    """Print the script that makes Tab complete commands and options.

    \b
    In ~/.bashrc:                   eval "$(seqrisk completion bash)"
    In ~/.zshrc, after compinit:    eval "$(seqrisk completion zsh)"
    In ~/.config/fish/config.fish:  seqrisk completion fish | source
    """
    click.echo(_SHELLS[shell](ctx.find_root().command, {}, "seqrisk", "_SEQRISK_COMPLETE").source())
