"""Which seeds are tried in which way. A way that changes nothing is given up after a sample."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cache

import numpy as np

from dxonnx.audit.compare.calls.batch import Batch
from dxonnx.audit.compare.calls.caller import Caller, Result
from dxonnx.audit.compare.calls.padding import Padding
from dxonnx.audit.compare.calls.size import Size
from dxonnx.audit.compare.calls.stream import Stream
from dxonnx.audit.compare.calls.trial import Subject, Trial
from dxonnx.audit.compare.calls.usual import UsualCalls
from dxonnx.audit.compare.calls.way import Repeat, Seen, Way
from dxonnx.inputs.base.seeds import SeedBatch, Seeds
from dxonnx.portable.arrays import Array

Pair = tuple[int, int]

_WAYS: tuple[type[Way], ...] = (Batch, Size, Padding, Repeat, Stream)
_SAMPLE = 64  # seeds on which every way is tried; a fault on 5% of inputs shows with 96% odds
# A way that does change something goes on to this many seeds, or to this share if that is more.
_FURTHER_SEEDS, _FURTHER_SHARE = 200, 0.2
_BLOCK = 2  # neighbouring seeds that are read together; seeds may be sorted by class
_CHUNK_BYTES, _FEWEST_AT_ONCE = 2**23, 4  # of one model's inputs and outputs that are held at once


class Calls:
    def __init__(self, seeds: Seeds) -> None:
        self._seeds = seeds
        self._spans: list[range] = []
        self._callers: dict[int, Caller] = {}
        self.usual = UsualCalls()

    def note(self, indices: Array) -> None:
        """These seeds were compared in the usual way."""
        start = int(indices[0])
        if self._spans and self._spans[-1].stop == start:  # so no sample depends on the batches
            start = self._spans.pop().start
        self._spans.append(range(start, int(indices[-1]) + 1))

    def run(self, everything: Iterable[Subject]) -> None:
        """Adds to the `sums` and fills in the `called` of each."""
        by_pair: dict[Pair, list[Subject]] = {}
        for subject in everything:
            if not subject.ensemble.heads[subject.pair[1]].model.file.takes_any_input:
                subject.called.text = "It is a recording, so no other way of calling was tried."
                continue
            by_pair.setdefault(subject.pair, []).append(subject)
            for at in (at for at in subject.pair if at not in self._callers):
                self._callers[at] = Caller(subject.ensemble.heads[at].model)
        trials = {
            pair: [Trial(way(*(self._callers[at] for at in pair)), subjects) for way in _WAYS]
            for pair, subjects in by_pair.items()
        }
        if trials:
            self._try(list(trials.values()))
        for pair, subjects in by_pair.items():
            text = _record(trials[pair])
            for subject in subjects:
                subject.called.text = text

    def _try(self, pairs: Sequence[Sequence[Trial]]) -> None:
        shuffled, count = self._shuffled(), sum(map(len, self._spans))
        possible = [trial for trials in pairs for trial in trials if trial.way.is_possible]
        streams = [trial for trial in possible if isinstance(trial.way, Stream)]
        sampled = [trial for trial in possible if trial not in streams]
        done = self._round(sampled, shuffled, 0)
        for trials in pairs:
            (repeat := _repeat(trials)).review(may_idle=True)
            is_noise = repeat.evidence.moves[0]  # nothing can be held against such a yardstick
            for trial in (each for each in trials if each is not repeat):
                if is_noise:
                    trial.way.is_possible = False
                elif trial in sampled:
                    trial.review(may_idle=True, has_more_seeds=done < count)
        going = [t for t in sampled if not t.is_idle and not isinstance(t.way, Repeat)]
        self._rounds(going, shuffled, done, max(_FURTHER_SEEDS, _FURTHER_SHARE * count))
        spans = sorted(self._spans, key=lambda span: span.start)
        size = self._chunk_size()
        in_order = ([span[at : at + size]] for span in spans for at in range(0, len(span), size))
        self._rounds(streams, in_order, 0, count)

    def _rounds(
        self, trials: Sequence[Trial], chunks: Iterator[list[range]], done: int, most: float
    ) -> None:
        """A plain cause settles the matter, but a stream is followed to its end."""
        while done < most:
            trials = [t for t in trials if t.way.is_possible and not _is_settled(t)]
            if not trials or done == (done := self._round(trials, chunks, done)):
                return
            for trial in trials:
                trial.review(may_idle=False)

    def _round(self, trials: Sequence[Trial], chunks: Iterator[list[range]], done: int) -> int:
        """Tries one sample of seeds, and returns how many have been tried in all."""
        goal = done + _SAMPLE - _FEWEST_AT_ONCE + 1  # a chunk may be a little short
        while done < goal and (blocks := next(chunks, None)):
            batch = self._read(blocks)
            if len(batch.values):
                self._add(trials, batch, done)
                done += len(batch.values)
        return done

    def _add(self, trials: Iterable[Trial], batch: SeedBatch, done: int) -> None:
        known = {own: self.usual.of(at, batch.indices) for at, own in self._callers.items()}
        seen_by = cache(lambda caller: Seen(caller, batch.values, done, known[caller]))
        shared: dict[Hashable, list[Result]] = {}  # a reference is run once for all its candidates
        for trial in (each for each in trials if each.way.is_possible):
            way, results = trial.way, []
            try:
                for caller in (way.reference, way.candidate):
                    if (key := (caller, way.name, way.key)) not in shared:
                        shared[key] = way.run(seen_by(caller))
                    results.append(shared[key])
            except MemoryError:  # which is this machine's limit, and no fault of either file
                way.is_possible = False
                way.obstacle = f"Memory ran out when it was called {way.manner}."
                continue
            trial.add([seen_by(way.reference), seen_by(way.candidate)], results, batch.indices)

    def _chunk_size(self) -> int:
        """By the reference alone, so that no candidate's neighbours depend on another's size."""
        reference = next(iter(self._callers.values()))
        size = _CHUNK_BYTES // max(reference.bytes_per_call, 1)
        size = int(np.clip(size, _FEWEST_AT_ONCE, _SAMPLE))
        return 2 ** (size.bit_length() - 1)

    def _shuffled(self) -> Iterator[list[range]]:
        """Chunks of seeds from all over those that were noted, each seed once."""
        spans = sorted(self._spans, key=lambda span: span.start)
        starts = np.concatenate([np.array(span[::_BLOCK]) for span in spans])
        ends = np.repeat([span.stop for span in spans], [len(span[::_BLOCK]) for span in spans])
        order, count = (
            np.random.default_rng(0).permutation(len(starts)),
            self._chunk_size() // _BLOCK,
        )
        for at in range(0, len(order), count):
            chosen = order[at : at + count]
            yield [
                range(a, min(a + _BLOCK, b))
                for a, b in zip(starts[chosen].tolist(), ends[chosen].tolist(), strict=True)
            ]

    def _read(self, blocks: Sequence[range]) -> SeedBatch:
        parts = list(map(self._block, blocks))
        indices = np.concatenate([part.indices for part in parts]).astype(int)
        return SeedBatch(indices, np.concatenate([part.values for part in parts]))

    def _block(self, block: range) -> SeedBatch:
        kept = self.usual.values
        if all(index in kept for index in block):
            return SeedBatch(np.array(block), np.concatenate([kept[index] for index in block]))
        return self._seeds.read(block.start, block.stop)


def _is_settled(trial: Trial) -> bool:
    return not isinstance(trial.way, Stream) and trial.evidence.plain_cause() is not None


def _repeat(trials: Sequence[Trial]) -> Trial:
    return next(trial for trial in trials if isinstance(trial.way, Repeat))


def _record(trials: Sequence[Trial]) -> str:
    """Puts one pair's trials on record, and says what was tried."""
    repeat = _repeat(trials)
    if repeat.evidence.moves[0]:
        return "The reference is random, so it is no yardstick for other ways of calling."
    tried, sentences = [], []
    for trial in trials:
        way = trial.way
        if trial.evidence.seeds:
            # A random candidate goes astray in every way, for that one reason.
            trial.record(names_cause=trial is repeat or not repeat.evidence.moves[1])
            tried.append(way.manner)
        elif way.is_possible:
            sentences.append(f"The reference cannot be called {way.manner}, so that was not tried.")
        if way.obstacle:
            sentences.append(way.obstacle)
    listed = " and ".join(filter(None, [", ".join(tried[:-1]), *tried[-1:]]))
    return " ".join([f"It was also tried {listed}.", *sentences] if tried else sentences)
