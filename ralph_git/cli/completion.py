"""`ralph completion`: the script for a shell's tab completion."""

import click
from click.shell_completion import get_completion_class


@click.command()
@click.argument("shell", metavar="SHELL", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands, options and run names in bash, zsh or fish.

    \b
    Example, for ~/.bashrc:
      eval "$(ralph completion bash)"
    """
    if completer := get_completion_class(shell):
        click.echo(completer(context.find_root().command, {}, "ralph", "_RALPH_COMPLETE").source())
