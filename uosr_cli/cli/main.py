"""The `uosr` program."""

import gc
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from uosr_cli.cli.command import INTERRUPTED, errors_as_statuses
from uosr_cli.cli.commands import deploy, look_up, measure, protocols
from uosr_cli.cli.option import Option
from uosr_cli.cli.shared_options import CONFIG
from uosr_cli.errors import InputError
from uosr_cli.version import VERSION

GROUPS = {
    "Measure": measure.COMMANDS,
    "Deploy": deploy.COMMANDS,
    "Class-splitting protocols": protocols.COMMANDS,
    "Look up": look_up.COMMANDS,
}
COMMANDS = {
    command.name: (group, command) for group, commands in GROUPS.items() for command in commands
}
_VERSION = Option("--version", "Show the version.")


class _Program(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        from uosr_cli.cli.help import option_panels, print_help

        panels = dict(option_panels([_VERSION, CONFIG]))
        for group, commands in GROUPS.items():
            panels[group] = [(command.name, command.summary) for command in commands]
        usage = "uosr [OPTIONS] COMMAND [ARGUMENTS]..."
        print_help(usage, _program.__doc__, panels, "uosr evaluate sample_data")


class _Command(TyperCommand):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        from uosr_cli.cli.help import command_usage, option_panels, print_help

        _, command = COMMANDS[str(self.name)]
        usage, panels = command_usage(command.name, command.options), option_panels(command.options)
        print_help(usage, command.function.__doc__, panels, command.example)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse a repeated option, and read `--config`, before the options get their values."""
        values, _, typed = self.make_parser(ctx).parse_args(list(args))
        with errors_as_statuses():
            for option in typed:  # click would keep the last value, and drop the others in silence
                may_repeat = option.multiple or getattr(option, "is_flag", True)
                if typed.count(option) > 1 and not may_repeat:
                    raise InputError(
                        f"{option.opts[0]} takes one value, but is repeated. Keep one."
                    )
            if isinstance(path := values.get("config", ctx.obj), str):
                from uosr_cli.cli.config import read_config

                options = {name: command.options for name, (_, command) in COMMANDS.items()}
                defaults = read_config(path, options).get(self.name or "", {})
                ctx.default_map = defaults | {"config": path}
        return super().parse_args(ctx, args)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"uosr {VERSION}")
        raise typer.Exit


def _program(
    context: typer.Context,
    version: Annotated[bool, typer.Option(_VERSION.flag, callback=_show_version)] = False,
    config: Annotated[str | None, typer.Option(CONFIG.flag)] = None,
) -> None:
    """Know when not to trust a classifier.

    Reads a model's cached logits and features, scores each row's uncertainty, and measures how
    well a score rejects both misclassified rows (InW) and rows of unknown classes (OoD) while
    accepting correct ones (InC). `uosr COMMAND --help` describes each command.
    """
    context.obj = config


def build_app(arguments: list[str]) -> typer.Typer:
    """Build only the command that is named. Building them all takes longer than a small job."""
    app = typer.Typer(
        name="uosr",
        cls=_Program,
        callback=_program,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode="rich",
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in [name for name in arguments[:1] if name in COMMANDS] or COMMANDS:
        _, command = COMMANDS[name]
        app.command(name, cls=_Command)(command.callback())
    return app


def main() -> None:
    status = 0
    gc.set_threshold(200_000)  # imports make many objects and no garbage
    try:
        build_app(sys.argv[1:])(prog_name="uosr")
    except SystemExit as stop:
        status = int(stop.code or 0)
    except KeyboardInterrupt:
        status = INTERRUPTED
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:  # already dealt with; Python would try again as it exits, and complain
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    if status == INTERRUPTED:  # a normal exit would wait for the workers that were abandoned
        os._exit(status)
    gc.freeze()  # so that the exit does not walk every object first
    sys.exit(status)
