"""Apply cures from the cheapest up until a trial passes, then take back the needless ones."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from dxonnx.tools.mend.cures import GROWING, SLOWING, Cure, Plan, Treatment, in_effect, replaced

_CHANCE = 1.1  # a factor by which any change to the rounding can move a score
# A cure that costs nothing is needless only if the score stays within this factor without it, or
# else far from the border.
_AS_GOOD, _SAFE = 1.25, 0.5
# A file must be smaller by this share and this many bytes to be worth changing every part for.
_SMALLER, _SMALLER_BYTES = 0.02, 2**14
_EVIDENT = (Cure.WEIGHTS, Cure.RANGE, Cure.BLOCKS)  # offered only to parts that are plainly wrong


class Trial(NamedTuple):
    score: float
    likely: float  # the score without its margin
    drift: float
    bytes: int
    is_whole: bool = True  # or else it stopped early, and its figures are lower bounds


class Search:
    """`measure` tries a plan, and may stop once its score is above the second argument. `budget`
    is how many trials each search may spend on taking cures back."""

    def __init__(
        self,
        treatments: Sequence[Treatment],
        required: Plan,
        measure: Callable[[Plan, float], Trial],
        untreated: Trial,
        budget: int,
    ) -> None:
        self._treatments, self._required = treatments, required
        self._measure, self._budget = measure, budget
        self.trials: dict[Plan, Trial] = {frozenset(): untreated}
        self._most_drift, self._last = math.inf, 0

    def find(self) -> Plan:
        """The cheapest plan that should pass, or else the one that comes nearest."""
        plan = self._escalate()
        self._last = len(self.trials) + self._budget
        if any(each.cure in SLOWING for each in plan - self._required):
            floating = plan | self._with(Cure.FLOAT)
            size = self.trial(frozenset()).bytes
            saved = size - self.trial(floating).bytes
            if saved > max(_SMALLER * size, _SMALLER_BYTES) and self._is_hopeful(floating):
                return in_effect(floating)
        for cure in reversed(Cure):
            plan = self._take_back(plan, cure)
        return in_effect(plan)

    def nearest(self, is_allowed: Callable[[Plan], bool]) -> Plan:
        """Of the plans that were tried, the one with the least drift."""
        tried = [plan for plan, trial in self.trials.items() if trial.is_whole and is_allowed(plan)]
        tried = [plan for plan in tried if self._is_complete(plan)] or tried
        return min(tried, key=lambda p: (self.trials[p].likely == math.inf, self.trials[p].drift))

    def _is_complete(self, plan: Plan) -> bool:
        return {each.part for each in self._required} <= replaced(plan).keys()

    def aim_below(self, drift: float) -> None:
        """After a plan has failed on the held-out seeds."""
        self._most_drift = min(self._most_drift, drift)

    def trial(self, plan: Plan, most: float = math.inf) -> Trial:
        plan = in_effect(plan)
        known = self.trials.get(plan)
        if known is None or not (known.is_whole or known.score > most):
            self.trials[plan] = self._measure(plan, most)
        return self.trials[plan]

    def _score(self, plan: Plan, most: float = math.inf) -> float:
        trial = self.trial(plan, most)
        if trial.drift <= self._most_drift:
            return trial.score
        return max(trial.score, trial.drift / self._most_drift if self._most_drift else math.inf)

    def _is_hopeful(self, plan: Plan) -> bool:
        """A score is cautious, so a file that is likely to pass is judged before it is made
        larger."""
        is_first = self._most_drift == math.inf
        return self._score(plan) <= 1 or (is_first and self.trial(plan).likely <= 1)

    def _with(self, cure: Cure) -> Plan:
        return frozenset(each for each in self._treatments if each.cure == cure)

    def _escalate(self) -> Plan:
        plan, kept = self._required, list[Plan]()
        for cure in Cure:
            score = self._score(plan)
            if score <= (_SAFE if cure in _EVIDENT and plan else 1):
                break
            if cure in GROWING and (hopeful := [each for each in kept if self._is_hopeful(each)]):
                return min(hopeful, key=self._score)
            if (more := plan | self._with(cure)) == plan:
                continue
            if cure == Cure.WIDE:  # float activations do all that it does
                is_kept = self._score(more, 1) <= 1
            elif cure in _EVIDENT:  # another fault may hide what it gains
                is_kept = self._score(more) <= score * _CHANCE
            elif cure in (Cure.OUTLIERS, Cure.PER_CHANNEL):
                is_kept = self._score(more, score) < max(score / _CHANCE, 1)
            else:
                is_kept = self._score(more) < math.inf or cure != Cure.RESTORE
            if is_kept:
                kept.append(plan := more)
        return plan

    def _take_back(self, plan: Plan, cure: Cure) -> Plan:
        """In groups that are halved while they fail, those first that do the least good."""
        acting = in_effect(plan)
        own = [each for each in self._treatments if each in plan and each.cure == cure]
        plan -= set(own) - acting
        own = [each for each in own if each in acting and each not in self._required]
        score = self._score(plan)
        most = max(1, score)
        if cure not in GROWING + SLOWING:
            most = min(most, max(_SAFE, _AS_GOOD * score))
        if not own or score == math.inf:
            return plan
        if cure in GROWING and len(self.trials) + 2 * len(own) <= self._last:
            harm = {each: self._score(plan - {each}) ** 2 - score**2 for each in own}
        else:
            harm = {each: _own_error(each) for each in own}
        own.sort(key=lambda each: harm[each] / (each.values + 1 if cure in GROWING else 1))
        groups = deque([own])
        while groups and len(self.trials) < self._last:
            group = groups.popleft()
            if self._score(plan.difference(group), most) <= most:
                plan = plan.difference(group)
            elif half := len(group) // 2:
                groups += [group[:half], group[half:]]
        return plan


def _own_error(treatment: Treatment) -> float:
    """What `blame` found that its part adds by itself."""
    error = treatment.part.error if treatment.part else None
    return math.inf if error is None else error
