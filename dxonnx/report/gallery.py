"""Chooses the findings to show, and lays each out as a card."""

import heapq
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import islice

import numpy as np

from dxonnx.errors import SeedError
from dxonnx.report.pictures import Pictures, draw
from dxonnx.report.tally import Entry, Tally
from dxonnx.report.wording import Move, column_moves
from dxonnx.run_folder import Check, Finding, RunFolder
from dxonnx.types import Array

_CARDS = 24
_CANDIDATES = 100  # per constraint; variety is not worth reaching further down the ranking
_MOVES = 8


@dataclass(frozen=True)
class Answer:
    """One model's row of a card."""

    before: str
    after: str
    confidence: str | None
    bar: tuple[float, float]  # its two ends, from 0 to 1: a confidence, or zero and a value
    dissents: bool
    wrong: bool  # only where there is a label


@dataclass(frozen=True)
class Card:
    number: int
    finding: Finding
    answers: list[Answer]
    output: int | None  # the one that `answers` show, where the models predict several values
    check: Check | None
    pictures: Pictures | None
    moves: list[Move]
    changed: int  # how many values, of which `moves` are a few
    problem: str | None


def gallery(folder: RunFolder, tally: Tally) -> list[Card]:
    numbers = choose(list(tally.entries.values()))
    findings = islice(enumerate(folder.records(Finding), 1), max(numbers, default=0))
    cards = {at: _card(folder, tally, at, finding) for at, finding in findings if at in numbers}
    return [cards[at] for at in numbers]


def choose(groups: list[list[Entry]]) -> list[int]:
    """The constraints take turns, each with its best finding of those least like the rest."""
    queues = sorted(heapq.nsmallest(_CANDIDATES, group) for group in groups)
    shown: Counter[Hashable] = Counter()
    chosen: list[int] = []
    while len(chosen) < _CARDS and any(queues):
        for queue in filter(None, queues):
            entry = min(queue, key=lambda each: sum(shown[trait] for trait in each.traits))
            queue.remove(entry)
            shown.update(entry.traits)
            chosen.append(entry.number)
    return chosen[:_CARDS]


def _card(folder: RunFolder, tally: Tally, at: int, finding: Finding) -> Card:
    pictures = problem = output = None
    moves, changed = column_moves(folder.space, finding.columns[:_MOVES]), len(finding.columns)
    if folder.space.kind != "table":
        try:
            value = folder.input(finding.file)
            seed = folder.seed_of(finding, value)
        except SeedError as error:
            problem = str(error).replace(f"{folder.path.resolve()}/", "")
        else:
            pictures = draw(folder.space, seed, value)
            if folder.space.kind == "tensor":
                moves, changed = _largest_moves(seed, value), int((seed != value).sum())
    answers = [
        Answer(row.before, row.after, row.figure, row.bar or (0, 0), *_flags(finding, model))
        for model, row in enumerate(tally.presenters[finding.head].rows(finding))
    ]
    check = tally.checks.get(finding.file)
    return Card(at, finding, answers, output, check, pictures, moves, changed, problem)


def _largest_moves(seed: Array, value: Array) -> list[Move]:
    order = np.argsort(-abs(value - seed), axis=None, kind="stable")[: _MOVES // 2]
    return [
        (str(list(map(int, index))), f"{seed[index]:.6g}", f"{value[index]:.6g}")
        for index in zip(*np.unravel_index(order, seed.shape), strict=True)
        if seed[index] != value[index]
    ]


def _flags(finding: Finding, model: int) -> tuple[bool, bool]:
    return model == finding.dissenter, bool(finding.correct and not finding.correct[model])
