"""Generators' answers along a reference's continuation, and their own continuations as text."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from dxonnx.core.records.findings import Continuation
from dxonnx.kinds.tokens.generator import Generator, Ids, generator_of
from dxonnx.model.head import Head
from dxonnx.portable.arrays import Answers, Array, stack
from dxonnx.portable.oracles.tokens import NextToken


def answers_of(texts: Sequence[Ids], steps: Sequence[Array | None], size: int) -> Answers:
    """The steps are held by reference, as they are megabytes each. `None` is a broken answer."""
    fields: Any = [("scores", np.float32, (size,)), ("steps", object), ("fed", object)]
    answers = np.empty(len(texts), fields)
    for row, (text, own) in enumerate(zip(texts, steps, strict=True)):
        is_sound = own is not None and not np.isnan(own[:, 0]).any()
        answers["scores"][row] = own[0] if own is not None and is_sound else np.nan
        answers["steps"][row], answers["fed"][row] = own, text
    return answers


def continued(head: Head, prompts: Array, tokens: int) -> Answers:
    """A model's answers along its own continuations."""
    generator = generator_of(head)
    found = generator.generate([generator.prompt(each, tokens) for (each,) in prompts], tokens)
    return answers_of([each[0] for each in found], [each[1] for each in found], size_of(head))


def followed(head: Head, prompts: Array, texts: Sequence[Ids], tokens: int) -> Answers:
    generator = generator_of(head)
    steps = generator.follow([generator.prompt(each, tokens) for (each,) in prompts], texts)
    return answers_of(texts, steps, size_of(head))


def size_of(head: Head) -> int:
    return int(head.dtype["scores"].shape[0])


def along_reference(oracle: NextToken, heads: Sequence[Head], prompts: Array) -> Answers:
    """Every model's answers along the first one's continuations."""
    first = continued(heads[0], prompts, oracle.tokens)
    return stack(
        [first, *(followed(h, prompts, [*first["fed"]], oracle.tokens) for h in heads[1:])]
    )


def side_by_side(
    oracle: NextToken, heads: Sequence[Head], inputs: Array
) -> list[list[Continuation]]:
    """For each prompt, what each model writes by itself, cut where the first of them parts."""
    generators, tokens = list(map(generator_of, heads)), oracle.tokens
    prompts = [[each.prompt(text, tokens) for (text,) in inputs] for each in generators]
    written = [
        [text for text, _ in each.generate(own, tokens)]
        for each, own in zip(generators, prompts, strict=True)
    ]
    return [
        [
            _cut(each, own[row], text, _shared(texts))
            for each, own, text in zip(generators, prompts, texts, strict=True)
        ]
        for row, texts in enumerate(zip(*written, strict=True))
    ]


def _shared(texts: Sequence[Ids]) -> int:
    """How many tokens all of them open with. A lone model has nothing to share."""
    unlike = (at for at, own in enumerate(zip(*texts, strict=False)) if len(set(own)) > 1)
    return next(unlike, min(map(len, texts))) if texts[1:] else 0


def _cut(generator: Generator, prompt: Ids, text: Ids, shared: int) -> Continuation:
    """A token may hold part of a character, and its space depends on the token before it."""
    ids = [*prompt[-1:], *text]
    whole = generator.encoder.text_of(ids)
    first, second, third = (
        len(os.path.commonprefix([whole, generator.encoder.text_of(ids[:end])]))  # noqa: RUF071
        for end in (1, 1 + shared, 2 + shared)
    )
    return Continuation(shared=whole[first:second], token=whole[second:third], rest=whole[third:])
