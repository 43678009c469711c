"""What a comparison of generators measures at each token of the reference's continuations."""

import math
from collections.abc import Sequence

import numpy as np

from dxonnx.core.records.comparison import Figure
from dxonnx.core.words import counted, percent, rounded
from dxonnx.kinds.base.tally import Tally
from dxonnx.model.ensemble import Ensemble
from dxonnx.portable.arrays import Answers, Label, is_broken
from dxonnx.portable.oracles.tokens import divergence

_EDGES = np.geomspace(1e-12, 1e4, 7400)  # of the bins for percentiles, which are 0.5% wide
_PERCENTILES = (90, 95, 99)
_MOST_SURPRISE = 700  # nats, past which a perplexity overflows


class TokenTally(Tally):
    def __init__(self, ensemble: Ensemble) -> None:
        super().__init__(ensemble)
        self._prompts = self._tokens = self._same = self._until_parting = self._never_part = 0
        self._total = self._largest = 0.0
        self._surprise = np.zeros(2)  # each model's, at the reference's tokens
        self._bins = np.zeros(len(_EDGES) + 1, int)

    def add(self, reference: Answers, candidate: Answers, labels: Sequence[Label | None]) -> None:
        sound = ~(is_broken(reference) | is_broken(candidate))
        for own, other in zip(reference[sound], candidate[sound], strict=True):
            both, fed = (own["steps"], other["steps"]), own["fed"]
            apart, same = divergence(*both), both[0].argmax(axis=1) == both[1].argmax(axis=1)
            self._prompts += 1
            self._tokens += len(fed)
            self._same += int(same.sum())
            self._until_parting += int(np.logical_and.accumulate(same).sum())
            self._never_part += bool(same.all())
            self._total += float(apart.sum())
            self._largest = max(self._largest, float(apart.max()))
            self._surprise -= [steps[np.arange(len(fed)), fed].sum() for steps in both]
            np.add.at(self._bins, np.searchsorted(_EDGES, apart), 1)

    def measures(self) -> dict[str, float]:
        if not self._tokens:
            return {}
        before, after = np.exp(np.minimum(self._surprise / self._tokens, _MOST_SURPRISE)).tolist()
        return {
            "kl": self._total / self._tokens,
            **{f"kl_p{each}": self._percentile(each) for each in _PERCENTILES},
            "kl_max": self._largest,
            "same_top_token": self._same / self._tokens,
            "first_divergence": self._until_parting / self._prompts,
            "same_continuation": self._never_part / self._prompts,
            "reference_perplexity": before,
            "perplexity": after,
            "perplexity_change": after / before - 1,
        }

    def figures(self) -> list[Figure]:
        if not (found := self.measures()):
            return []
        spread = (
            f"The mean is {rounded(found['kl'])} nats over {counted(self._tokens, 'token')}. One "
            f"token in twenty is over {rounded(found['kl_p95'])}, and one in a hundred is over "
            f"{rounded(found['kl_p99'])}."
        )
        tops = (
            f"They are the same at {percent(found['same_top_token'])} of the tokens. The "
            f"continuations stay together for {found['first_divergence']:.1f} tokens on average, "
            f"and to the end on {percent(found['same_continuation'])} of the prompts."
        )
        return [
            Figure(name="KL divergence", text=spread),
            Figure(name="Top tokens", text=tops),
            Figure(
                name="Perplexity on the reference's text",
                reference=found["reference_perplexity"],
                candidate=found["perplexity"],
            ),
        ]

    def _percentile(self, percentile: int) -> float:
        at = int(np.searchsorted(self._bins.cumsum(), math.ceil(self._tokens * percentile / 100)))
        return min(float(_EDGES[min(at, len(_EDGES) - 1)]), self._largest)
