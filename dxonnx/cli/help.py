"""Commands whose help names each flag's value in the user's terms, and never by its Python type."""

from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from typer.core import TyperCommand, TyperGroup, TyperOption

from dxonnx.core.destinations import discard_junit


def _without_types(parameters: list[Any]) -> list[Any]:
    """typer has no setting for this. Where there is no metavar, it would print `<bool>`."""
    for parameter in parameters:
        shown = parameter.metavar if isinstance(parameter, TyperOption) else None
        parameter.display_type_rich = lambda ctx, shown=shown: shown
    return parameters


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """A mistyped flag ends a build before its command starts, and must not leave the last
        build's JUnit file to speak for it."""
        words = [
            word for arg in args for word in (arg.split("=", 1) if arg.startswith("--") else [arg])
        ]
        if "--help" not in words and any(each.name == "junit" for each in self.params):
            for flag, value in pairwise(words):
                if flag == "--junit":
                    with suppress(OSError):  # the command itself says what is wrong with the path
                        discard_junit(Path(value))
        return super().parse_args(ctx, args)

    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types(super().get_params(ctx))

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """typer puts braces around a required argument, which elsewhere mean a choice."""
        return [
            each.replace("{", "").replace("}", "") for each in super().collect_usage_pieces(ctx)
        ]


class Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types(super().get_params(ctx))
