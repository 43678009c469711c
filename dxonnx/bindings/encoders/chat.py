"""A chat as one text, and the template that turns it into a prompt."""

import json
import re
from collections.abc import Sequence
from datetime import date
from functools import cache
from typing import Any, NoReturn

from dxonnx.portable.arrays import Json

# Each message follows a line such as <chat:user>. The brackets keep typos and style away from it.
ROLE_LINE = re.compile(r"(?:\A|\n)<chat:(\w+)>\n")
_TODAY = date(2025, 1, 1)  # for templates that ask; a finding must hold on another day too


def chat_text(messages: Sequence[Json]) -> str:
    return "\n".join(f"<chat:{each['role']}>\n{each['content']}" for each in messages)


def messages_of(text: str) -> list[Json]:
    """None for a plain prompt."""
    before, *parts = ROLE_LINE.split(text)
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return [] if before else [{"role": role, "content": content} for role, content in pairs]


def render(template: str, messages: Sequence[Json], special_tokens: Json) -> str:
    """The prompt for the assistant's next turn. A template is a stranger's code, so it runs in
    jinja's sandbox, with the settings and names that transformers gives it."""
    return str(
        _compiled(template).render(messages=messages, add_generation_prompt=True, **special_tokens)
    )


@cache
def _compiled(template: str) -> Any:
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    sandbox = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    sandbox.filters["tojson"] = lambda value, ensure_ascii=False, **keys: json.dumps(
        value, ensure_ascii=ensure_ascii, **keys
    )
    sandbox.globals |= {"raise_exception": _refuse, "strftime_now": lambda f: _TODAY.strftime(f)}
    # transformers' own tag, which only marks the assistant's words for training.
    source = re.sub(r"(\{%[-+]?\s*)generation\b", r"\1if true", template)
    return sandbox.from_string(re.sub(r"(\{%[-+]?\s*)endgeneration\b", r"\1endif", source))


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)
