"""The `memgauge` command."""

from __future__ import annotations

import os
import sys
from typing import Any, NoReturn

import click

from memgauge import __version__, _core
from memgauge._core import Error
from memgauge.cli.cmake_dir import cmake_dir
from memgauge.cli.completion import completion
from memgauge.cli.diff import diff
from memgauge.cli.doctor import doctor
from memgauge.cli.emulate import emulate
from memgauge.cli.export import export
from memgauge.cli.fit import fit
from memgauge.cli.replay import replay
from memgauge.cli.report import report
from memgauge.cli.run import run
from memgauge.cli.shrink import shrink
from memgauge.cli.top import top
from memgauge.render.text import printable

OWN_ERROR = 2
_CLOSED_PIPE = 141
_LINUX_ONLY = ("fit", "shrink", "replay", "emulate", "cmake-dir")


class _Commands(click.Group):
    """The group of memgauge's commands."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            # Click would exit with 1, which means that a check has tripped.
            os._exit(_CLOSED_PIPE)


@click.group(
    cls=_Commands,
    commands=[
        run,
        report,
        top,
        diff,
        export,
        fit,
        shrink,
        replay,
        emulate,
        doctor,
        completion,
        cmake_dir,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    invoke_without_command=True,
)
@click.version_option(__version__, prog_name="memgauge")
@click.pass_context
def cli(context: click.Context) -> None:
    """See where a training job's GPU and host memory goes.

    \b
    Example:
      memgauge run train.py --epochs 3
    """
    if context.invoked_subcommand is None:
        click.echo(context.get_help())
    elif _core.is_portable and context.invoked_subcommand in _LINUX_ONLY:
        raise Error(f"`{context.invoked_subcommand}` needs Linux; this is the portable build")


def _fail(message: str) -> NoReturn:
    click.echo(f"memgauge: {printable(message)}", err=True)
    sys.exit(OWN_ERROR)


def main() -> NoReturn:
    if "_MEMGAUGE_COMPLETE" in os.environ:
        from memgauge.cli.suggestions import register_shells

        register_shells()
    try:
        sys.exit(cli(prog_name="memgauge", standalone_mode=False))
    except click.ClickException as error:
        _fail(error.format_message().replace("\n\t", " "))
    except click.Abort:
        sys.exit(130)
    except BrokenPipeError:
        os._exit(_CLOSED_PIPE)
    except (Error, OSError) as error:
        _fail(str(error))
    except MemoryError:
        _fail("memgauge itself ran out of memory")
