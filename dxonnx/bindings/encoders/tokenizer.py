"""The encoder that turns texts into token ids, with the mask and whatever else a graph takes."""

import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any, Self

import numpy as np

from dxonnx.portable.arrays import Array, Json, Tensors
from dxonnx.portable.encoders.base import Encoder, Word
from dxonnx.portable.errors import ModelError
from dxonnx.portable.text_format import SEPARATOR, halves

_TOKENS_AT_ONCE = 4096  # in one batch; attention takes memory by the square of a text's length
# A tokenizer may know no words. A space still starts one, as does each sign of Chinese or Japanese.
_NEW_WORD = re.compile(r"[\s\u3040-\u30ff\u3400-\u9fff]")


def load_tokenizer(path: Path) -> tuple[Any, str]:
    """A tokenizer.json and its SHA-256. Raises ValueError with the file and the cause."""
    needs = (
        f"{path}: reading it needs the package tokenizers, in a version before 1.0, which is the "
        'extra dxonnx[text]. Install it with: pip install "tokenizers<1"'
    )
    try:
        import tokenizers
    except ImportError:
        raise ValueError(needs) from None
    if not hasattr(tokenizers.Tokenizer, "encode"):
        raise ValueError(needs)
    if not os.path.isfile(path):  # noqa: PTH113 (Path's raises where a folder is unreadable)
        raise ValueError(f"{path}: there is no such tokenizer file")
    try:
        content = path.read_bytes()
        tokenizer = tokenizers.Tokenizer.from_str(content.decode("utf-8-sig"))
    except Exception as error:  # the library raises no class of its own
        raise ValueError(f"{path}: cannot be read as a tokenizer.json: {error!s:.200}") from None
    return tokenizer, hashlib.sha256(content).hexdigest()


class Tokenizer(Encoder):
    """A text is padded only to a length that the graph fixes, or to the longest of a batch.

    Padding moves the results of a model that has no mask or quantises its activations as it
    runs, so only texts with the same number of tokens are in one of the `groups`.
    """

    name = "tokenizer"
    reads_files = pads = True

    def __init__(self, steps: Json, tokenizer: Any) -> None:
        super().__init__(steps)
        self.batched, self.is_ragged = steps["batched"], steps["length"] is None
        self._tokenizer, self._prompt = tokenizer, steps.get("prompt", "")
        for name, value in steps.get("normaliser", {}).items():
            setattr(tokenizer.normalizer, name, value)
        if steps.get("lowercase"):
            from tokenizers.normalizers import Lowercase, Sequence

            rest = [] if tokenizer.normalizer is None else [tokenizer.normalizer]
            tokenizer.normalizer = Sequence([Lowercase(), *rest])
        tokenizer.no_padding()
        tokenizer.enable_truncation(steps["max_length"], direction=steps["truncation"])

    @property
    def ids_name(self) -> str:
        return next(name for name, each in self.steps["inputs"].items() if each["role"] == "ids")

    @property
    def vocabulary_size(self) -> int:
        return int(self._tokenizer.get_vocab_size())

    def spans(self, text: str) -> list[tuple[int, int]]:
        """The characters of each token. A special token has none, nor has one of the prompt."""
        return self._spans(text, self._encoding(text))

    def words(self, text: str) -> list[Word]:
        """A punctuation mark is one, if it has a token."""
        encoding, words, before = self._encoding(text), list[Word](), None
        is_left = self.steps["padding"] == "left" and not self.is_ragged
        first = self.steps["length"] - len(encoding.ids) if is_left else 0
        keys = zip(encoding.sequence_ids, encoding.word_ids, strict=True)
        tokens = zip(self._spans(text, encoding), keys, strict=True)
        for at, ((start, stop), key) in enumerate(tokens, first):
            start = stop - len(text[start:stop].lstrip())
            if start == stop:
                continue
            if key == before and not _NEW_WORD.search(text, words[-1].stop, start + 1):
                words[-1] = words[-1]._replace(last=at, stop=stop)
            else:
                words.append(Word(at, at, start, stop, key[0]))
            before = key
        return words

    def _spans(self, text: str, encoding: Any) -> list[tuple[int, int]]:
        shifts = {None: 0, 0: -len(self._prompt), 1: len(halves(text)[0]) + len(SEPARATOR)}
        return [
            (max(start + shifts[part], 0), max(end + shifts[part], 0))
            for (start, end), part in zip(encoding.offsets, encoding.sequence_ids, strict=True)
        ]

    @property
    def prompt_length(self) -> int:
        """The prompt's tokens, with the special ones ahead of it."""
        is_special = self._tokenizer.encode(self._prompt).special_tokens_mask
        return len(is_special) - is_special[-1] if self._prompt and is_special else 0

    def is_cut(self, text: str) -> bool:
        """Whether a text has more tokens than the model reads."""
        return len(self.ids(text)) == self.steps["max_length"] and bool(
            self._encoding(text).overflowing
        )

    def ids(self, text: str) -> list[int]:
        """What the model sees of a text, without padding."""
        return self._encoded(text)[0]

    def __call__(self, batch: Array) -> Tensors:
        steps, encoded = self.steps, [self._encoded(text) for (text,) in batch]
        shape = len(batch), steps["length"] or max(len(ids) for ids, _ in encoded)
        ids, types = np.full(shape, steps["pad_id"]), np.zeros(shape, int)
        mask = np.zeros(shape, bool)
        for row, (own, own_types) in enumerate(encoded):
            start = shape[1] - len(own) if steps["padding"] == "left" else 0
            span = row, slice(start, start + len(own))
            ids[span], types[span], mask[span] = own, own_types, True
        return self.fed(ids, mask, types)

    def fed(self, ids: Array, mask: Array, types: Array) -> Tensors:
        """The graph's inputs. A generator's `mask` also covers the tokens in its cache."""
        positions = (mask.cumsum(1) - 1).clip(0)[:, -ids.shape[1] :]
        roles = {
            "ids": ids,
            "mask": mask,
            "padding": mask == 0,
            "types": types,
            "positions": positions + self.steps["first_position"],
            "length": mask.sum(1),
        }
        inputs = self.steps["inputs"].items()
        return {name: roles[each["role"]].astype(each["dtype"]) for name, each in inputs}

    def groups(self, batch: Array) -> list[Array]:
        lengths = np.array([self.steps["length"] or len(self.ids(text)) for (text,) in batch])
        groups: list[Array] = []
        for length in np.unique(lengths).tolist():
            rows, size = np.flatnonzero(lengths == length), max(1, _TOKENS_AT_ONCE // length)
            groups += np.split(rows, range(size, len(rows), size))
        return groups

    def mask(self, inputs: Tensors) -> Array:
        """Which positions of an encoded batch hold tokens and not padding."""
        by_role = {each["role"]: inputs[name] for name, each in self.steps["inputs"].items()}
        if "mask" in by_role or "padding" in by_role:
            return by_role["mask"] != 0 if "mask" in by_role else by_role["padding"] == 0
        # Some tokenizers pad with the id of an unknown word, so only the outer run is padding.
        step = 1 if self.steps["padding"] == "left" else -1
        is_token = (by_role["ids"] != self.steps["pad_id"]) | self.is_ragged
        mask = np.logical_or.accumulate(is_token[:, ::step], axis=1)
        mask[:, -1] = True
        return mask[:, ::step]

    def unpadded(self, outputs: Sequence[Any], inputs: Tensors) -> list[Any]:
        if self.is_ragged:
            return list(outputs)
        mask = self.mask(inputs)[..., None]
        mask = mask if self.batched else mask[0]
        return [
            np.where(mask, each, 0)
            if np.ndim(each) == mask.ndim and each.shape[-2] == mask.shape[-2]
            else each
            for each in outputs
        ]

    def _encoded(self, text: str) -> tuple[list[int], list[int]]:
        """A text of which the tokenizer leaves nothing is one padding token."""
        encoding = self._encoding(text)
        return encoding.ids or [self.steps["pad_id"]], encoding.type_ids or [0]

    def _encoding(self, text: str) -> Any:
        first, second = halves(text) if self.steps.get("pairs") else (text, None)
        try:
            return self._tokenizer.encode(self._prompt + first, second)
        except Exception as error:  # such as a vocabulary with no token for unknown words
            raise ModelError(
                f"{self.steps['tokenizer']}: cannot encode {text!r:.80}: {error}"
            ) from None

    @classmethod
    def from_json(cls, data: Json, folder: Path = Path()) -> Self:
        """The tokenizer is the first that exists: where it lay from the model, beside the model,
        one folder up, or where it was."""
        name = PureWindowsPath(data["tokenizer"]).name
        places = [folder / (data["relative_path"] or name), folder / name, folder / ".." / name]
        path = next(filter(os.path.isfile, [*places, Path(data["tokenizer"])]), None)
        if path is None:
            raise ValueError(
                f"{data['tokenizer']}: this tokenizer is not there; put it in {folder}"
            )
        tokenizer, digest = load_tokenizer(path)
        encoder = cls(data, tokenizer)
        if digest != data["sha256"]:
            encoder.changed_file = path
        return encoder
