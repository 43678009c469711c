"""`--trust`, for every command that loads a model."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

from dxonnx.cli.options import option

_HELP = "Let models run code: pickles, Lambda layers, and what a run folder names."
_FLAG = inspect.Parameter(
    "trust",
    inspect.Parameter.KEYWORD_ONLY,
    default=False,
    annotation=Annotated[bool, option(_HELP, None, None, "--trust")],
)
_WITHOUT = ("demo", "report", "share")  # these load no model of the user's


def with_trust(command: Callable[..., None]) -> Callable[..., None]:
    signature = inspect.signature(command, eval_str=True)
    if command.__name__ in _WITHOUT or "trust" in signature.parameters:
        return command

    @functools.wraps(command)
    def trusted(trust: bool, **arguments: Any) -> None:
        from dxonnx.core.config.trust import trusting

        with trusting(trust):
            command(**arguments)

    parameters = [*signature.parameters.values(), _FLAG]
    trusted.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    trusted.__annotations__ = command.__annotations__ | {"trust": _FLAG.annotation}
    return trusted
