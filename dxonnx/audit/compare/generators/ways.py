"""The other ways of calling a generator, each with the fault of an export that it shows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from dxonnx.core.records.comparison import Cause
from dxonnx.kinds.tokens.generator import Generator, Ids
from dxonnx.portable.arrays import Array
from dxonnx.portable.oracles.tokens import divergence

_PADDING = 3  # tokens, ahead of even the longest prompt of a batch
# Past the 512 positions at which traced masks and tables often end. Time grows faster than this.
LONG_PROMPT = 528


class Way(ABC):
    """`prompts` are in one model's tokens, and `texts` are the reference's continuations."""

    name: ClassVar[str]  # of its condition
    manner: ClassVar[str]  # to follow "called" or "tried"
    seeds: ClassVar[int]  # that it is tried on; a fault of these kinds shows on nearly every one
    is_use: ClassVar[bool] = True  # whether users generate in this way, so that harm in it counts

    def obstacle(self, generator: Generator) -> str | None:
        """Why it cannot be called so, to follow "the reference" or "it"."""
        return None

    @abstractmethod
    def run(
        self, generator: Generator, prompts: Sequence[Ids], texts: Sequence[Ids]
    ) -> list[Array]:
        """The steps for each."""

    @abstractmethod
    def cause(self, generator: Generator, prompt: Ids, text: Ids) -> Cause:
        """What is wrong with a model whose answer on this prompt goes astray in this way."""


class Padding(Way):
    name, manner, seeds = "padding", "in a left-padded batch", 10

    def obstacle(self, generator: Generator) -> str | None:
        if generator.can_be_padded:
            return None
        if not generator.takes_mask:
            return "takes no attention mask"
        if not generator.encoder.is_ragged:
            return "has a fixed length"
        return "has fused attention that takes padding on the right only"

    def run(
        self, generator: Generator, prompts: Sequence[Ids], texts: Sequence[Ids]
    ) -> list[Array]:
        room = generator.context + 1 - max(map(len, prompts)) - max(map(len, texts))
        return generator.padded(prompts, texts, int(np.clip(room, 0, _PADDING)))

    def cause(self, generator: Generator, prompt: Ids, text: Ids) -> Cause:
        """A mask that works hides what the padding holds."""
        prompt = prompt[: max(generator.context - _PADDING - 2, 1)]
        first, second = (generator.padded([prompt], [text[:2]], _PADDING, at)[0] for at in (0, 1))
        if divergence(first, second).mean() > generator.rounding:
            return Cause(
                kind="mask ignored",
                text="It ignores its attention mask: in a left-padded batch, its answers depend on "
                "the padding tokens. Export it from an example with padding, or it is right only "
                "for one prompt at a time.",
            )
        alone, padded = (generator.padded([prompt], [text[:2]], n)[0] for n in (0, _PADDING))
        if divergence(alone, padded).mean() > generator.rounding:
            return Cause(
                kind="positions",
                text="Its positions are wrong under left padding: it hides the padding tokens, but "
                "counts them. Export it with position_ids as an input that it uses, so that they "
                "can start at the first real token.",
            )
        return Cause(
            kind="batch",
            text="In a batch, its answer to a prompt depends on the other prompts. Check the "
            "export for a size that was fixed when it was traced.",
        )


class Cache(Way):
    name, manner, seeds, is_use = "cache", "with its cache against none", 2, False

    def obstacle(self, generator: Generator) -> str | None:
        return None if generator.scores_every_token else "gives logits for the last token only"

    def run(
        self, generator: Generator, prompts: Sequence[Ids], texts: Sequence[Ids]
    ) -> list[Array]:
        """In whichever way is not its usual one."""
        is_whole = generator.is_whole_alike and generator.presents
        return list(map(generator.stepwise if is_whole else generator.whole, prompts, texts))

    def cause(self, generator: Generator, prompt: Ids, text: Ids) -> Cause:
        first = divergence(generator.whole(prompt, text)[:1], generator.whole(prompt, text[:1]))
        if first.mean() > generator.rounding:
            return Cause(
                kind="causal mask",
                text="Its logits for a token depend on the tokens after it, so its causal mask is "
                "missing or misplaced.",
            )
        return Cause(
            kind="cache",
            text="Its cache is wrong: token by token it gives other answers than for the same text "
            "in one call. Check whether the positions, the mask or the present.* outputs are off "
            "by one from the cache's length.",
        )


class Repeat(Way):
    name, manner, seeds = "repeat", "twice on one prompt", 1

    def run(
        self, generator: Generator, prompts: Sequence[Ids], texts: Sequence[Ids]
    ) -> list[Array]:
        return generator.follow(prompts, texts)

    def cause(self, generator: Generator, prompt: Ids, text: Ids) -> Cause:
        return Cause(
            kind="random",
            text="It is random: two calls on one prompt give different logits. Export it in "
            "evaluation mode, without dropout or noise.",
        )


class Size(Repeat):
    name, manner = "size", "on a long prompt"

    def cause(self, generator: Generator, prompt: Ids, text: Ids) -> Cause:
        return Cause(
            kind="length",
            text=f"It goes astray on a prompt of {len(prompt):,} tokens, and far less on short "
            "ones. Check the export for a mask, a window or a table of positions that was fixed "
            "when it was traced.",
        )


def long_text(prompts: Sequence[Ids], length: int) -> Ids:
    """The prompts' tokens, over and over in new orders: a text that repeats is too easy."""
    ids, rng = [at for prompt in prompts for at in prompt], np.random.default_rng(0)
    return [*ids, *rng.choice(ids, max(length - len(ids), 0)).tolist()][:length]
