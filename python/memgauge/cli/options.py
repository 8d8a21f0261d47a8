"""Argument types that several commands share."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable
from typing import Any

import click

from memgauge import _core, _metadata

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Size(click.ParamType):  # type: ignore[type-arg]  # Not generic before Click 8.4.
    """An option whose value is a size, such as 24GiB."""

    name = "size"

    def __init__(self, parse: Callable[[str], int] = _core.parse_size) -> None:
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            return self._parse(_metadata.encodable(str(value)))
        except _core.Error as error:
            self.fail(str(error), param, ctx)


class Host(click.ParamType):  # type: ignore[type-arg]
    """A host and perhaps a port, as a URL too, or a socket's path. It gives lines of
    "HOST PORT"."""

    name = "host"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        from urllib.parse import urlsplit

        text = str(value).strip()
        if text.startswith("/"):
            return f"{os.path.realpath(text)} "
        with contextlib.suppress(ValueError):
            url = urlsplit(text if "://" in text else f"//{text}")
            if re.fullmatch(r"[\w.:-]+", url.hostname or ""):
                hosts = _LOOPBACK if url.hostname in _LOOPBACK else (url.hostname,)
                return "\n".join(f"{host} {url.port or ''}" for host in hosts)
        raise click.BadParameter(
            f"{value!r} is not a host; write one like db.example.com or localhost:5000"
        )


class RunsProgram(click.Command):
    """A command whose own options end where the user's command starts, even if that is `-m`."""

    allow_interspersed_args = False

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        takes_value = {
            name
            for option in self.params
            if isinstance(option, click.Option) and not option.is_flag
            for name in option.opts
        }
        position = 0
        while position < len(args) and args[position].startswith("-") and args[position] != "--":
            if args[position].startswith(("-m", "-c", "-u")):
                return super().parse_args(ctx, [*args[:position], "--", *args[position:]])
            if args[position] in takes_value:
                option, value = args[position], "".join(args[position + 1 : position + 2])
                if (
                    value.endswith((".py", ".ipynb"))
                    and os.path.isfile(value)
                    and not ctx.resilient_parsing
                ):
                    ctx.fail(f"{option} needs a value before the script {value!r}")
                position += 1
            position += 1
        return super().parse_args(ctx, args)


def _complete_gpu(_context: click.Context, _option: click.Parameter, typed: str) -> list[str]:
    return [name for name in _core.gpu_names() if name.lower().startswith(typed.lower())]


def _complete_program(context: click.Context, argument: click.Parameter, typed: str) -> list[Any]:
    from memgauge.cli.suggestions import programs

    is_first_word = not context.params.get("command")
    return programs(typed) if is_first_word else PATH.shell_complete(context, argument, typed)


PATH = click.Path(readable=False)

run_argument = click.argument("run", type=PATH)
program_argument = click.argument(
    "command",
    metavar="CMD...",
    nargs=-1,
    required=True,
    type=click.UNPROCESSED,
    shell_complete=_complete_program,
)
gpu_option = click.option(
    "--gpu",
    metavar="NAME",
    default="H100",
    shell_complete=_complete_gpu,
    help="Which GPU, as nvidia-smi or your cloud names it. Default: H100. "
    f"One of {', '.join(sorted(_core.gpu_names()))}.",
)
capacity_option = click.option(
    "--capacity", type=Size(), help="Exactly what PyTorch's allocator may have."
)
allow_host_option = click.option(
    "--allow-host",
    "allowed_hosts",
    metavar="HOST[:PORT]",
    type=Host(),
    multiple=True,
    help="Let CMD connect and send anything to this host. May be repeated.",
)
