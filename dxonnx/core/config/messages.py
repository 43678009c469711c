"""Put what is wrong with a setting in plain words."""

import difflib
from collections.abc import Iterable
from typing import get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from dxonnx.core.config.schema import BoxList, Config, Rule, Section

_SECTIONS = {
    table: kind
    for table, field in Config.model_fields.items()
    for kind in (field.annotation, *get_args(field.annotation))
    if isinstance(kind, type) and issubclass(kind, Section)
}


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that suggests the closest choice, with a leading space, or nothing."""
    by_folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[close[0]]!r}?" if close else ""


def explain(error: ValidationError, source: str | None) -> str:
    """One message for the first mistake. `source` names the file, or is `None` for flags."""
    problem = _likeliest(error.errors())
    table, *rest = map(str, problem["loc"])
    prefix, where = f"{source}: " if source else "", f"[{table}]"
    if table == "models" and rest and rest[0].isdecimal():
        where = f"[[models]] entry {int(rest.pop(0)) + 1}"
    inner: type[Section] | None = None  # of a table within a table
    if table == "oracle" and rest[:1] == ["heads"]:
        if len(rest) < 3:
            return f"{prefix}each head needs a table of its own, such as [oracle.heads.NAME]"
        inner, where, rest = Rule, f"[oracle.heads.{rest[1]}]", rest[2:]
    elif rest[:2] == ["detector", "table"]:
        inner, where, rest = BoxList, f"the detector of {where}", rest[2:]
    key = rest[0] if rest else ""
    if problem["type"] == "extra_forbidden":
        if not key:
            return f"{prefix}unknown key {table!r}.{_hint(table, Config)}"
        return f"{prefix}unknown key {key!r} in {where}.{_hint(key, inner or _SECTIONS[table])}"
    if problem["type"] == "missing" and len(rest) == 1:
        return f"{prefix}{where} needs the key {key!r}"
    if not key and problem["type"] in ("model_type", "tuple_type"):
        return f"{prefix}{table!r} must be a table with the heading {_heading(table)}"
    cause = problem["msg"].removeprefix("Value error, ").replace("Input should", "should")
    cause = cause.replace("a valid tuple", "a list").replace("Field required", "has too few values")
    if isinstance(problem["input"], str | int | float):
        cause += f", not {problem['input']!r}"
    is_flag = key and not source and table != "models" and not inner
    subject = f"--{key.replace('_', '-')}" if is_flag else f"{where} {key}".strip()
    return f"{prefix}{subject}: {cause}"


def _likeliest(problems: list[ErrorDetails]) -> ErrorDetails:
    """A misspelt key also makes the real one missing, so the spelling is the cause.

    A key that takes several forms has a problem for each. The deepest is in the form that was used.
    """
    if unknown := [each for each in problems if each["type"] == "extra_forbidden"]:
        return unknown[0]
    first = problems[0]["loc"]
    key = first[: 3 if first[0] == "models" else 2]
    own = [each for each in problems if each["loc"][: len(key)] == key]
    return max(own, key=lambda each: len(each["loc"]))


def _hint(key: str, section: type[Section]) -> str:
    homes = [_heading(table) for table, each in _SECTIONS.items() if key in each.model_fields]
    if homes:
        return f" It belongs under {' or '.join(homes)}."
    return did_you_mean(key, section.model_fields)


def _heading(table: str) -> str:
    return "[[models]]" if table == "models" else f"[{table}]"
