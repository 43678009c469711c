"""Chats in a JSON file of seeds."""

from pathlib import Path
from typing import Any

from dxonnx.bindings.encoders.chat import chat_text, messages_of
from dxonnx.core.errors import SeedError
from dxonnx.portable.arrays import Json

_KEYS = ("messages", "prompt", "conversation", "chat")  # under which data sets keep a chat


def chats_in(path: Path, items: list[Any]) -> list[str] | None:
    """A text for each entry, if any is a chat. Plain prompts may stand among them."""
    if all(map(_is_message, items)) and {each["role"] for each in items} != {"user"}:
        items = [items]  # the file is one chat
    found = list(map(_messages, items))
    if not any(found):
        return None
    return [
        _text(f"{path}: entry {number}", messages, item)
        for number, (messages, item) in enumerate(zip(found, items, strict=True), 1)
    ]


def _is_message(item: Any) -> bool:
    return isinstance(item, dict) and "role" in item and "content" in item


def _messages(item: Any) -> list[Any]:
    lists = [item.get(key) for key in _KEYS] if isinstance(item, dict) else [item]
    lists.append([item])
    return next(
        (each for each in lists if isinstance(each, list) and any(map(_is_message, each))), []
    )


def _text(where: str, messages: list[Any], item: Any) -> str:
    """A chat ends where the assistant is to speak, so an answer that it holds is left out."""
    if not messages:
        prompt = item.get("prompt", item.get("text")) if isinstance(item, dict) else item
        if not isinstance(prompt, str):
            raise SeedError(f"{where} is neither a chat nor a prompt")
        return prompt
    plain = [_plain(where, each) for each in messages]
    while plain and plain[-1]["role"] == "assistant":
        plain.pop()
    if messages_of(text := chat_text(plain)) != plain:
        raise SeedError(f"{where} has a role that is not one word, or a line such as <chat:user>")
    return text


def _plain(where: str, message: Any) -> Json:
    content = message.get("content") if _is_message(message) else None
    if isinstance(content, list) and all(
        isinstance(part, dict) and isinstance(part.get("text"), str) for part in content
    ):
        content = "".join(part["text"] for part in content)
    if not isinstance(content, str):
        raise SeedError(f"{where} has a message that is not a role with text as its content")
    return {"role": message["role"], "content": content}
