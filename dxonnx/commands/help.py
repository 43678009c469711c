"""Help pages that name each flag's value in the user's terms, and never by its Python type."""

from typing import Any

from typer.core import TyperCommand, TyperGroup, TyperOption


def _without_types(parameters: list[Any]) -> list[Any]:
    """typer has no setting for this. Where there is no metavar, it would print `<bool>`."""
    for parameter in parameters:
        shown = parameter.metavar if isinstance(parameter, TyperOption) else None
        parameter.display_type_rich = lambda ctx, shown=shown: shown
    return parameters


class Command(TyperCommand):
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
