"""Try pairs of generators in the other ways of calling, on the first few prompts."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from dxonnx.audit.compare.calls import Subject
from dxonnx.audit.compare.generators.ways import (
    LONG_PROMPT,
    Cache,
    Padding,
    Repeat,
    Size,
    Way,
    long_text,
)
from dxonnx.audit.compare.measures import MEASURES, Inputs, Meter
from dxonnx.audit.compare.sums import Sums
from dxonnx.core.errors import ModelError
from dxonnx.core.records.comparison import Cause, Condition
from dxonnx.kinds.tokens.continuations import answers_of, size_of
from dxonnx.kinds.tokens.generator import Generator, Ids, generator_of
from dxonnx.portable.arrays import Answers, Array, is_broken, stack
from dxonnx.portable.oracles.tokens import NextToken

_WAYS = Repeat(), Cache(), Padding(), Size()
_FAULT = 10  # times the divergence that another order of sums explains
# In a model of few bits, one rounding that goes the other way grows from layer to layer, until two
# calls of it are each as far from the reference, and so twice as far from each other.
_ROUNDED_ANEW = 3
_LONG_FAULT = 10  # times the largest drift on a short prompt; a stranger text alone triples it
_LEAST_LONG_FAULT = 1e-3  # nats
_AS_USUAL = "has been seen to give its usual answers"


class Sample:
    """The first prompts, with each model's answers in the usual call."""

    def __init__(self, room: int) -> None:
        self._room = min(room, max(way.seeds for way in _WAYS))
        self._rows: dict[int, dict[int, tuple[str, Answers]]] = {}

    def keep(self, model: int, start: int, prompts: Array, answers: Answers) -> None:
        """`start` is how many prompts came before these."""
        for row in range(min(len(prompts), self._room - start)):
            kept = prompts[row, 0], answers[row : row + 1].copy()
            self._rows.setdefault(model, {})[start + row] = kept

    def of(self, pair: tuple[int, int]) -> tuple[list[str], Answers]:
        """Those on which both answer, with the longest continuations first."""
        rows = [list(self._rows[at].values()) for at in pair]
        both = stack([np.concatenate([answers for _, answers in own]) for own in rows])
        sound = np.flatnonzero(~is_broken(both).any(axis=0)).tolist()
        sound.sort(key=lambda row: -len(both["fed"][0, row]))
        return [rows[0][row][0] for row in sound], both[:, sound]


def try_calls(subjects: Sequence[Subject], sample: Sample) -> None:
    """Adds to the `sums` and fills in the `called` of each."""
    run = cache(_run)  # a reference is run once for all its candidates
    for subject in subjects:
        prompts, usual = sample.of(subject.pair)
        if not prompts:
            continue
        trial, tried, sentences = _Trial(subject, prompts, usual), [], []
        for way in _WAYS:
            inputs = trial.inputs(way)
            reference, candidate = trial.generators
            is_known = isinstance(way, Padding) and reference.is_padded_alike
            results = [
                _AS_USUAL
                if is_known
                else way.obstacle(reference) or run(way, reference, *inputs[0]),
                way.obstacle(candidate) or run(way, candidate, *inputs[1]),
            ]
            if obstacle := trial.obstacle(way, results):
                sentences.append(obstacle)
            else:
                sentences += trial.add(way, inputs, results)
                tried.append(way.manner)
        listed = " and ".join(filter(None, [", ".join(tried[:-1]), *tried[-1:]]))
        subject.called.text = " ".join([f"It was also tried {listed}.", *sentences])


Texts = tuple[tuple[int, ...], ...]
Result = list[Array] | ModelError | str  # the steps, a failure, or why it was not tried


def _run(way: Way, generator: Generator, prompts: Texts, texts: Texts) -> Result:
    try:
        return way.run(generator, prompts, texts)
    except ModelError as error:
        return error


class _Trial:
    """One pair of models. All that comes in twos has the reference's first."""

    def __init__(self, subject: Subject, prompts: Sequence[str], usual: Answers) -> None:
        oracle, heads = subject.ensemble.oracle, [subject.ensemble.heads[at] for at in subject.pair]
        assert isinstance(oracle, NextToken)
        self._subject, self._oracle, self._usual = subject, oracle, usual
        self._size, self._drift = size_of(heads[0]), oracle.drift(*usual)
        self.generators = list(map(generator_of, heads))
        self._prompts = [[g.prompt(p, oracle.tokens) for p in prompts] for g in self.generators]
        self._is_random = False

    def inputs(self, way: Way) -> list[tuple[Texts, Texts]]:
        """Each model's prompts, and the texts that follow them."""
        if isinstance(way, Size):
            length = min(LONG_PROMPT, *(each.context for each in self.generators))
            ids, cut = long_text(self._prompts[0], length), min(self._oracle.tokens, length // 2)
            return [(_frozen([ids[:-cut]]), _frozen([ids[-cut:]]))] * 2
        texts = _frozen(self._usual["fed"][0, : way.seeds].tolist())
        return [(_frozen(own[: way.seeds]), texts) for own in self._prompts]

    def obstacle(self, way: Way, results: Sequence[Result]) -> str | None:
        if isinstance(results[1], str):
            return f"It {results[1]}, so it was not tried {way.manner}."
        if isinstance(way, Cache) and all(map(_has_one_way, self.generators)):
            return "Neither has a cache to try."
        if isinstance(results[0], ModelError):
            return f"The reference cannot be called {way.manner}, so that was not tried."
        return None

    def add(
        self, way: Way, inputs: Sequence[tuple[Texts, Texts]], results: Sequence[Result]
    ) -> list[str]:
        """Returns any sentence on a difference that does not count. A reference that cannot be
        called in this way keeps its usual answers."""
        texts, called = inputs[0][1], self._subject.called
        usual = self._usual[:, : len(texts)]
        if isinstance(results[1], ModelError):
            failed = np.full(len(texts), np.nan, MEASURES)
            failed["flipped"] = 1
            error = str(results[1]).removeprefix(f"{self.generators[1].model.file.path}: ")
            text = f"It cannot be called {way.manner}, though its files allow that. Then {error}"
            called.causes.append(Cause(kind=f"fails under {way.name}", text=text))
            self._record(way, failed, is_idle=False)
            return []
        now = stack(
            [
                answers_of(texts, steps, self._size) if isinstance(steps, list) else before
                for steps, before in zip(results, usual, strict=True)
            ]
        )
        found = self._measure(now if isinstance(way, Size) else usual, now)
        apart = np.nan_to_num(found["drift"], nan=np.inf)
        if isinstance(way, Size):
            moves = [np.zeros(1), apart]
            is_faulty = [False, apart[0] > max(_LONG_FAULT * self._drift.max(), _LEAST_LONG_FAULT)]
        else:
            moves = [self._moved(*each) for each in zip(usual, now, strict=True)]
            least = min(self._drift[: len(texts)].mean(), apart.mean())
            pairs = zip(self.generators, moves, strict=True)
            is_faulty = [_is_fault(way, own, moved.mean(), least) for own, moved in pairs]
        # A fault that both have is the original's, and no harm that the copy adds.
        is_shared = all(is_faulty) and apart.mean() <= _ROUNDED_ANEW * max(
            self._drift.max(), self.generators[1].rounding
        )
        at = 1 if is_faulty[1] else 0
        if is_faulty[at] and not (is_shared or self._is_random):
            row = int(moves[at].argmax())
            cause = way.cause(self.generators[at], inputs[at][0][row], texts[row])
            self._blame(cause, way, of_reference=at == 0)
            self._is_random = cause.kind == "random"
        is_moved = moves[1].mean() > _FAULT * self.generators[1].rounding and way.seeds > 1
        counts = (is_faulty[1] and not is_shared) or (way.is_use and is_moved and not is_faulty[0])
        if counts:
            # What sets the two apart on a seed in the usual call is judged there.
            judged = found.copy()
            judged["own_drift"] = np.fmax(found["own_drift"], self._drift[: len(texts)])
            self._subject.sums.add_call(way.name, judged)
        elif is_moved or is_faulty[0]:
            return [_remark(way, is_faulty)]
        self._record(way, found, is_idle=not counts)
        return []

    def _blame(self, cause: Cause, way: Way, of_reference: bool) -> None:
        """A reference's fault counts only if it spoils the continuations that were compared."""
        if of_reference:
            if way.name not in (Cache.name, Repeat.name):
                return
            text = f"The reference is at fault. {cause.text}"
            cause = cause.model_copy(update={"text": text, "of_reference": True})
        self._subject.called.causes.append(cause)

    def _moved(self, before: Answers, now: Answers) -> Array:
        with np.errstate(invalid="ignore"):
            return np.nan_to_num(self._oracle.drift(before, now), nan=np.inf)

    def _measure(self, before: Answers, now: Answers) -> Array:
        """A meter takes a row for every model, and reads only those of its pair."""
        ensemble, pair = self._subject.ensemble, self._subject.pair
        order = (np.arange(len(ensemble.heads)) == pair[1]).astype(int)
        meter, labels = Meter(ensemble, [pair], spreads=False), [None] * now.shape[1]
        meter.measure(Inputs(0, np.empty(0), None), before[order], labels)
        return meter.measure(Inputs(1, np.empty(0), None), now[order], labels)[0]

    def _record(self, way: Way, measures: Array, is_idle: bool) -> None:
        sums = Sums()
        sums.add(measures)
        self._subject.called.conditions.append(
            Condition(
                name=way.name, summary=way.manner, is_call=True, is_idle=is_idle, **sums.measures()
            )
        )


def _is_fault(way: Way, generator: Generator, moved: float, drift: float) -> bool:
    """`drift` is the least that was seen between the two models, which shows their rounding."""
    precision = generator.model.network.precision
    if isinstance(way, Repeat) or precision == "float32":
        drift = 0
    elif generator.is_dynamic:  # its scales follow the call, by design
        drift *= _FAULT / _ROUNDED_ANEW
    return moved > max(_FAULT * generator.rounding, _ROUNDED_ANEW * drift)


def _remark(way: Way, is_faulty: Sequence[bool]) -> str:
    if is_faulty[0]:
        who = "Both go" if is_faulty[1] else "The reference goes"
        return f"{who} astray when called {way.manner}, so that is no yardstick for the copy."
    return "In one call it rounds otherwise than token by token, which is how it was measured."


def _has_one_way(generator: Generator) -> bool:
    return not generator.presents and (generator.is_whole_alike or generator.is_dynamic)


def _frozen(texts: Sequence[Ids]) -> Texts:
    return tuple(map(tuple, texts))
