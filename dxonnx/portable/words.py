"""Numbers and predictions, as they appear to a reader. `core.words` has the other wording."""

from collections.abc import Sequence
from typing import Any

_SHOWN_VALUES = 5


def describe(prediction: Any, class_names: Sequence[str]) -> str:
    """A prediction or a label. A whole number is a class, and has its name where there is one."""
    if isinstance(prediction, list):
        shown = ", ".join(describe(each, class_names) for each in prediction[:_SHOWN_VALUES])
        if len(prediction) > _SHOWN_VALUES:
            shown += ", …"
        return f"({shown or 'none'})"
    if isinstance(prediction, float):
        return f"{prediction:.4g}"
    named = isinstance(prediction, int) and 0 <= prediction < len(class_names)
    return class_names[prediction] if named else str(prediction)


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
