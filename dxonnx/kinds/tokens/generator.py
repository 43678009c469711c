"""Drive a decoder-only model: continue prompts, and feed it a text in several ways."""

import copy
import re
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from dxonnx.backends.network import Network
from dxonnx.bindings.encoders.prompts import Prompts
from dxonnx.core.errors import ModelError
from dxonnx.model.head import Head
from dxonnx.model.model import Model
from dxonnx.portable.arrays import Array, Tensors
from dxonnx.portable.decoders.tokens import log_probabilities
from dxonnx.portable.oracles.tokens import divergence

Ids = Sequence[int]

# The largest mean divergence, in nats, between two ways of calling that only round differently.
ROUNDING = {"float32": 1e-7, "float16": 1e-4, "bfloat16": 1e-3, "quantised": 1e-6}
_TOKENS_AT_ONCE = 512  # in a batch of prompts, each of whose tokens gets a row of logits
_PROBE_TOKENS, _PROBE_STEPS, _PROBE_PADDING = 9, 3, 5  # a cache has been read and extended by then


class Generator:
    """What it gives for a text are its steps: a row of log-probabilities for each token that
    follows the prompt."""

    def __init__(self, model: Model, output: str) -> None:
        assert isinstance(model.encoder, Prompts)
        self.model, self.encoder, self._output = model, model.encoder, output
        steps = model.encoder.steps
        self.context: int = steps["context"]
        self.presents = presents_of(model)
        self.takes_mask = any(each["role"] == "mask" for each in steps["inputs"].values())
        self.takes_batches = self._network.is_dynamic and not self._network.interface.fixed
        self.rounding = ROUNDING[self._network.precision]
        self.is_dynamic = self._network.quantises_dynamically

    @property
    def _network(self) -> Network:
        return self.model.network

    def prompt(self, text: str, tokens: int) -> Ids:
        """With room for a continuation."""
        return self.encoder.ids(text)[-max(self.encoder.room(tokens), 1) :]

    def generate(self, prompts: Sequence[Ids], tokens: int) -> list[tuple[Ids, Array]]:
        """Each prompt's greedy continuation, up to and with an end token, and its steps."""
        found: dict[int, tuple[Ids, Array]] = {}
        for rows in self._groups(prompts, len(prompts) > 1 and self.is_padded_alike):
            found.update(zip(rows, self._step([prompts[at] for at in rows], tokens), strict=True))
        return [found[at] for at in range(len(prompts))]

    def follow(self, prompts: Sequence[Ids], texts: Sequence[Ids]) -> list[Array]:
        """The steps that it would take if it were generating each of these texts."""
        if not self.is_whole_alike:
            return list(map(self.stepwise, prompts, texts))
        pairs, found = list(zip(prompts, texts, strict=True)), dict[int, Array]()
        together = len(pairs) > 1 and self._wholes_alike
        for rows in self._groups([[*prompt, *text] for prompt, text in pairs], together):
            found.update(zip(rows, self._wholes([pairs[at] for at in rows]), strict=True))
        return [found[at] for at in range(len(pairs))]

    def stepwise(self, prompt: Ids, text: Ids) -> Array:
        return self._step([prompt], len(text), [text])[0][1]

    def whole(self, prompt: Ids, text: Ids) -> Array:
        """From one call, with an empty cache."""
        return self._wholes([(prompt, text)])[0]

    def _wholes(self, pairs: Sequence[tuple[Ids, Ids]]) -> list[Array]:
        """Shorter texts are filled up on the right, which no token before sees."""
        ends = [len(prompt) + len(text) - 1 for prompt, text in pairs]
        ids = np.full((len(pairs), max(ends)), self.encoder.steps["pad_id"])
        for row, end, (prompt, text) in zip(ids, ends, pairs, strict=True):
            row[:end] = [*prompt, *text[:-1]]
        logits = self._call(ids, np.ones_like(ids), None)[0]
        return [
            log_probabilities(own[len(prompt) - 1 : end])
            for own, end, (prompt, _) in zip(logits, ends, pairs, strict=True)
        ]

    def padded(
        self, prompts: Sequence[Ids], texts: Sequence[Ids], extra: int, pad_id: int | None = None
    ) -> list[Array]:
        """Stepwise in batches that are padded on the left, by at least `extra` tokens."""
        found: dict[int, tuple[Ids, Array]] = {}
        for rows in self._groups(prompts, self.takes_batches):
            own = [texts[at] for at in rows]
            steps = self._step([prompts[at] for at in rows], max(map(len, own)), own, extra, pad_id)
            found.update(zip(rows, steps, strict=True))
        return [found[at][1] for at in range(len(prompts))]

    @property
    def can_be_padded(self) -> bool:
        return self.takes_mask and self.encoder.is_ragged and self._network.takes_left_padding

    @cached_property
    def scores_every_token(self) -> bool:
        """Some exports give logits for the last token alone."""
        ids = np.array([self._probe[0]])
        return bool(self._call(ids, np.ones_like(ids), None)[0].shape[1] == ids.shape[1])

    @cached_property
    def is_whole_alike(self) -> bool:
        """Whether one call can stand for many. Dynamic int8 takes its scales from all of a call."""
        if self.is_dynamic or not self.scores_every_token:
            return False
        return self._is_as_probed(self.whole(*self._probe))

    @cached_property
    def _wholes_alike(self) -> bool:
        prompt, text = self._probe
        other = [*text, *prompt, text[0]][: self.context], text[:1]
        try:
            return self.takes_batches and self._is_as_probed(self._wholes([other, self._probe])[1])
        except ModelError:
            return False

    @cached_property
    def is_padded_alike(self) -> bool:
        if self.is_dynamic or not (self.takes_batches and self.can_be_padded):
            return False
        prompt, text = self._probe
        extra = min(_PROBE_PADDING, self.context - len(prompt) - len(text))
        try:
            return self._is_as_probed(self.padded([prompt[:1], prompt], [text, text], extra)[1])
        except ModelError:
            return False

    @cached_property
    def _probe(self) -> tuple[Ids, Ids]:
        ids = self.encoder.ids(self._network.samples[0, 0]) * _PROBE_TOKENS
        ids = ids[: min(_PROBE_TOKENS, self.context)]
        return ids[:-_PROBE_STEPS], ids[-_PROBE_STEPS:]

    @cached_property
    def _probed(self) -> Array:
        return self.stepwise(*self._probe)

    def _is_as_probed(self, steps: Array) -> bool:
        return bool(divergence(self._probed, steps).mean() <= self.rounding)

    def _groups(self, prompts: Sequence[Ids], together: bool) -> Iterator[list[int]]:
        """Prompts of like length, since all in a batch are padded to the longest."""
        rows: list[int] = []
        for at in sorted(range(len(prompts)), key=lambda at: len(prompts[at])):
            if rows and (not together or (len(rows) + 1) * len(prompts[at]) > _TOKENS_AT_ONCE):
                yield rows
                rows = []
            rows.append(at)
        if rows:
            yield rows

    def _step(
        self,
        prompts: Sequence[Ids],
        tokens: int,
        texts: Sequence[Ids] | None = None,
        extra: int = 0,
        pad_id: int | None = None,
    ) -> list[tuple[Ids, Array]]:
        """Token by token in one batch, along these texts, or else along its own."""
        shape = len(prompts), max(map(len, prompts)) + extra
        ids = np.full(shape, self.encoder.steps["pad_id"] if pad_id is None else pad_id)
        mask = np.zeros(shape, int)
        for row, prompt in enumerate(prompts):
            ids[row, -len(prompt) :], mask[row, -len(prompt) :] = prompt, 1
        said: list[list[int]] = [[] for _ in prompts]
        steps: list[list[Array]] = [[] for _ in prompts]
        going, cache = list(range(len(prompts))), None
        for step in range(tokens):
            logits, cache = self._call(ids, mask, cache, bool(self.presents))
            scores = log_probabilities(logits[:, -1])
            chosen = scores.argmax(axis=-1)
            for row in going:
                chosen[row] = texts[row][step] if texts else chosen[row]
                said[row].append(int(chosen[row]))
                steps[row].append(scores[row])
            if texts:
                going = [row for row in going if step + 1 < len(texts[row])]
            else:
                going = [row for row in going if chosen[row] not in self.encoder.steps["end_ids"]]
            if not going:
                break
            mask = np.column_stack([mask, np.ones_like(chosen)])
            ids = chosen[:, None] if cache else np.column_stack([ids, chosen])
        return [(own, np.stack(rows)) for own, rows in zip(said, steps, strict=True)]

    def _call(
        self, ids: Array, mask: Array, cache: Tensors | None, keeps_cache: bool = False
    ) -> tuple[Array, Tensors]:
        """`mask` covers the cache too. Positions start at each row's first real token."""
        steps, count = self.encoder.steps, ids.shape[1]
        if missing := (steps["length"] or count) - count:
            ids = np.pad(ids, [(0, 0), (0, missing)], constant_values=steps["pad_id"])
            mask = np.pad(mask, [(0, 0), (0, missing)])
        fed = self.encoder.fed(ids, mask, np.zeros_like(ids))
        fed |= cache or self.encoder.empty_cache(len(ids))
        if steps["cache_switch"]:
            fed[steps["cache_switch"]] = np.array([bool(cache)])
        wanted = self.presents if keeps_cache else {}
        logits, *presents = self._network.backend.run(
            self._network.with_held(fed), [self._output, *wanted.values()]
        )
        logits = logits.reshape(len(ids), -1, logits.shape[-1])
        return logits[:, :count], dict(zip(wanted, presents, strict=True))


def presents_of(model: Model) -> dict[str, str]:
    """The output that each cache takes back: that of its layer and part, or else in order."""
    caches, given = list(model.encoder.steps["cache"]), cache_outputs(model)
    if len(given) != len(caches) and caches:
        raise ModelError(
            f"{model.file.path}: takes {len(caches)} caches but gives {len(given)} back, as "
            "present.0.key and so on, so it cannot go on from its first token."
        )
    named = {_place(name): name for name in given}
    if len(named) == len(given) and named.keys() == set(map(_place, caches)):
        return {name: named[_place(name)] for name in caches}
    return dict(zip(caches, given, strict=False))


def cache_outputs(model: Model) -> list[str]:
    return [name for name in model.network.outputs if re.search("present|past", name)]


def _place(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\d+|key|value", name.replace("key_values", "")))


def generator_of(head: Head) -> Generator:
    """One for each model, since its checks take some calls."""
    known = head.model.derived(_generators)
    if (output := head.decoder.outputs[0]) not in known:
        known[output] = Generator(head.model, output)
    if known[output].model is head.model:
        return known[output]
    twin = copy.copy(known[output])  # for a copy of the model that has another session
    twin.model = head.model
    return twin


def _generators(model: Model) -> dict[str, Generator]:
    return {}
