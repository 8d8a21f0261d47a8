"""What Tab offers beyond Click's own. Imported only when a shell asks."""

from __future__ import annotations

import glob
import os
from typing import Any

from click import shell_completion
from click.shell_completion import CompletionItem


def programs(typed: str) -> list[CompletionItem[Any]]:
    """For CMD's first word: files, or failing those, commands on PATH."""
    pattern = f"{glob.escape(typed)}*"
    if typed and os.sep not in typed and not glob.glob(pattern):
        names = {
            name
            for folder in os.get_exec_path()
            for name in glob.glob(pattern, root_dir=folder or None)
            if os.path.isfile(path := os.path.join(folder, name)) and os.access(path, os.X_OK)
        }
        if names:
            return [CompletionItem(name) for name in sorted(names)]
    return [CompletionItem(typed, type="file")]


class _Bash(shell_completion.BashComplete):
    """bash splits `--gpu=L` into three words, and Click would take the `=` for the value."""

    def get_completions(self, args: list[str], incomplete: str) -> list[CompletionItem[Any]]:
        return super().get_completions([word for word in args if word != "="], incomplete)


class _WholeWord(shell_completion.ShellComplete):
    """zsh and fish replace all of `--gpu=L`, so each offer must repeat the option."""

    def get_completions(self, args: list[str], incomplete: str) -> list[CompletionItem[Any]]:
        offers = super().get_completions(args, incomplete)
        option, joined, _ = incomplete.partition("=")
        if not (joined and option.startswith("--")):
            return offers
        return [
            CompletionItem(f"{option}={offer.value}") if offer.type == "plain" else offer
            for offer in offers
        ]


class _Zsh(_WholeWord, shell_completion.ZshComplete):
    """Completion for zsh."""


class _Fish(_WholeWord, shell_completion.FishComplete):
    """Completion for fish."""


def register_shells() -> None:
    for shell in (_Bash, _Zsh, _Fish):
        shell_completion.add_completion_class(shell)
