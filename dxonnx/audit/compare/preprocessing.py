"""Notice two models that would agree if one of them had other preprocessing."""

import numpy as np

from dxonnx.audit.compare.first_layers import sets_apart
from dxonnx.core.errors import ModelError
from dxonnx.core.records.comparison import Cause
from dxonnx.kinds.registry import answer_setup
from dxonnx.model.ensemble import Ensemble
from dxonnx.model.head import Head
from dxonnx.portable.arrays import Answers, Array, is_broken, stack
from dxonnx.setup.conventions import conventions_for, fed_by
from dxonnx.setup.health import preprocessing_advice

_GAIN = 4  # how many times smaller the drift must become
_COPIES = 0.95  # the resemblance from which two models are one network
_FEWEST_SEEDS = 3
_UNMOVED = 1e-5  # of the largest drift; a seed with less differs by rounding only
_SCREENING, _CONFIRMING = 1 / 16, 1 / 2  # shares of the sample, since most conventions are wrong


def other_preprocessing(
    ensemble: Ensemble,
    model: int,
    seeds: Array,
    own: Answers,
    others: Answers,
    of_reference: bool,
    other: int,
) -> Cause | None:
    """`own` has the answers of `model` on the seeds, and `others` those of the model `other`."""
    sound = np.flatnonzero(~is_broken(others))
    if len(sound) < _FEWEST_SEEDS:
        return None
    head = ensemble.heads[model]

    def drift(answers: Answers, rows: Array) -> float:
        if is_broken(answers).any():
            return np.inf
        return float(ensemble.oracle.drift(others[rows], answers).mean())

    def trial(twin: Head, rows: Array, most: float) -> float:
        """The mean drift. It is infinite from `most` up, which one seed often settles."""
        total = 0.0
        for part in (rows[:1], rows[1:]):
            try:
                total += drift(twin.answers(seeds[part]), part) * len(part)
            except ModelError:
                return np.inf
            if not total < most * len(rows):
                return np.inf
        return total / len(rows)

    # Conventions are screened on the seeds that show the difference best, and then confirmed on
    # others.
    with np.errstate(all="ignore"):
        gaps = np.nan_to_num(ensemble.oracle.drift(others[sound], own[sound]), nan=np.inf)
    # Other preprocessing would move every value, while a tree's threshold moves only some.
    if ensemble.oracle.reads == "values" and np.median(gaps) <= _UNMOVED * gaps.max() < np.inf:
        return None
    few = sound[np.argsort(-gaps)[: max(2, int(len(sound) * _SCREENING))]]
    more = np.setdiff1d(sound, few)[: max(_FEWEST_SEEDS, int(len(sound) * _CONFIRMING))]
    conventions = conventions_for(head.model, seeds)
    if not conventions:
        return None
    twins = [fed_by(head, each) for each in conventions]
    drifts = [trial(twin, few, drift(own[few], few) / _GAIN) for twin in twins]
    best = int(np.argmin(drifts))
    if np.isinf(drifts[best]):
        return None
    mended = twins[best].answers(seeds[more])
    before, after = drift(own[more], more), drift(mended, more)
    # Any scale that avoids an overflow ends NaN, so the answers must also follow the seeds.
    if not after * _GAIN < min(before, drift(np.roll(others[more], 1), more)):
        return None
    # A wrong scale can lower the drift too, by making a model surer of the same answers. The right
    # one shows that the two are copies, or ends most of their flips.
    flips = [_flips(ensemble, others[more], each) for each in (own[more], mended)]
    ends_flips = flips[0] >= _FEWEST_SEEDS and flips[1] * _GAIN <= flips[0]
    if not (ends_flips or answer_setup(ensemble).resemblance(others[more], mended) > _COPIES):
        return None
    # Other preprocessing can also happen to make up for a fault that lies deeper.
    if sets_apart(head.model, twins[best].model.encoder, ensemble.models[other], seeds[more]):
        return None
    gain = f"its NaN goes and the drift is {after:.2g}"
    if np.isfinite(before):
        gain = f"the drift goes from {before:.2g} to {after:.2g}"
    text = preprocessing_advice(
        conventions[best], gain, "The reference's" if of_reference else "Its"
    )
    return Cause(kind="preprocessing", text=text, of_reference=of_reference)


def _flips(ensemble: Ensemble, first: Answers, second: Answers) -> int:
    return int((ensemble.oracle.judge(stack([first, second])).differ | is_broken(second)).sum())
