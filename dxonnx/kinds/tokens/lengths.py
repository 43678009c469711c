"""Refuse prompts that leave a generator no room to go on."""

from collections.abc import Sequence

from dxonnx.bindings.encoders.prompts import Prompts
from dxonnx.core.errors import SeedError
from dxonnx.core.words import counted
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.model.model import Model
from dxonnx.portable.oracles.tokens import NextToken

_AT_ONCE = 256  # prompts that are read together


def check_lengths(models: Sequence[Model], seeds: Seeds, window: range, given: int | None) -> None:
    """`given` is `tokens` under [oracle]. A prompt is cut only where `max_length` says how far."""
    tokens = given or NextToken.tokens
    for model in models:
        encoder = model.encoder
        if not isinstance(encoder, Prompts):
            continue
        context, room = encoder.steps["context"], encoder.room(tokens)
        is_cut = model.config.max_length is not None and model.config.max_length <= room
        for start in () if is_cut else window[::_AT_ONCE]:
            batch = seeds.read(start, min(start + _AT_ONCE, window.stop))
            for index, (text,) in zip(batch.indices.tolist(), batch.values, strict=True):
                if (length := len(encoder.whole_ids(text))) > room:
                    cut = f"set max_length = {room} in its [[models]] entry to keep their ends"
                    raise SeedError(
                        f"{seeds.path}: seed {index} has {counted(length, 'token')}, but "
                        f"{model.name} sees {context:,} at most, with the {tokens:,} that it is to "
                        "add. Shorten the prompts, lower tokens under [oracle]"
                        + (f", or {cut}" if room > 0 else "")
                    )
