"""The encoder that turns prompts and chats into a generator's first call."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dxonnx.bindings.encoders.chat import messages_of, render
from dxonnx.bindings.encoders.tokenizer import Tokenizer
from dxonnx.portable.arrays import Array, Json, Tensors
from dxonnx.portable.errors import ModelError


class Prompts(Tokenizer):
    """Its steps add the `cache`, the `chat_template` with its `special_tokens`, the model's
    `context` in tokens, and the `end_ids` at which it stops."""

    name = "prompts"

    def __init__(self, steps: Json, tokenizer: Any) -> None:
        super().__init__(steps, tokenizer)
        tokenizer.no_truncation()

    def __call__(self, batch: Array) -> Tensors:
        return super().__call__(batch) | self.empty_cache(len(batch))

    def empty_cache(self, rows: int) -> Tensors:
        cache = {
            name: np.zeros((rows, *each["shape"]), each["dtype"])
            for name, each in self.steps["cache"].items()
        }
        switch = self.steps["cache_switch"]
        return cache | ({switch: np.zeros(rows, bool)} if switch else {})

    def unpadded(self, outputs: Sequence[Any], inputs: Tensors) -> list[Any]:
        """Of an output for each token, the part after the whole prompt."""
        mask = self.mask(inputs)
        rows, last = np.arange(len(mask)), mask.shape[1] - 1 - mask[:, ::-1].argmax(axis=1)
        return [
            each[rows, last][:, None]
            if np.ndim(each) == 3 and each.shape[:2] == mask.shape
            else each
            for each in outputs
        ]

    def whole_ids(self, text: str) -> list[int]:
        """All of a prompt's tokens, even if they are more than the model reads."""
        messages = messages_of(text)
        prompt = self._rendered(messages) if messages else self._prompt + text
        try:
            encoding = self._tokenizer.encode(prompt, add_special_tokens=not messages)
        except Exception as error:  # such as a vocabulary with no token for unknown words
            raise ModelError(
                f"{self.steps['tokenizer']}: cannot encode {text!r:.80}: {error}"
            ) from None
        return encoding.ids or [self.steps["pad_id"]]

    def room(self, tokens: int) -> int:
        """The longest prompt that so many tokens can follow. The last of those is never fed."""
        return int(self.steps["context"]) - tokens + 1

    def is_cut(self, text: str) -> bool:
        return bool(len(self.whole_ids(text)) > self.steps["max_length"])

    def text_of(self, ids: Sequence[int]) -> str:
        return str(self._tokenizer.decode(list(ids), skip_special_tokens=False))

    @property
    def vocabulary(self) -> dict[str, int]:
        return dict(self._tokenizer.get_vocab())

    def _encoded(self, text: str) -> tuple[list[int], list[int]]:
        """A prompt that is cut keeps its end, from which the model goes on."""
        ids = self.whole_ids(text)[-self.steps["max_length"] :]
        return ids, [0] * len(ids)

    def _rendered(self, messages: Sequence[Json]) -> str:
        beside = self.steps["tokenizer"]
        if not self.steps["chat_template"]:
            raise ModelError(
                f"{beside}: the seeds are chats, but no chat template lies beside this tokenizer, "
                "in chat_template.jinja or tokenizer_config.json. Add it, or give plain prompts."
            )
        try:
            return render(self.steps["chat_template"], messages, self.steps["special_tokens"])
        except Exception as error:  # a template is a program, and can fail in any way
            raise ModelError(
                f"{beside}: the chat template beside it fails: {error!s:.200}"
            ) from None
