"""`memgauge completion`."""

from __future__ import annotations

import click


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that makes Tab complete memgauge's commands.

    \b
    Examples:
      eval "$(memgauge completion bash)"
      autoload -U compinit && compinit && eval "$(memgauge completion zsh)"
      memgauge completion fish > ~/.config/fish/completions/memgauge.fish
    """
    from click.shell_completion import shell_complete

    root = context.find_root().command
    shell_complete(root, {}, "memgauge", "_MEMGAUGE_COMPLETE", f"{shell}_source")
