"""How sure `init` is of each model's convention, and why."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from dxonnx.core.words import counted
from dxonnx.model.model import Model
from dxonnx.portable.arrays import Json
from dxonnx.setup.feeding import GRAPH, REFERENCE
from dxonnx.setup.ranking import Ranking

Certainty = Literal["sure", "fairly sure", "unsure"]

_FEW_SEEDS = 30


@dataclass(frozen=True)
class Choice:
    """One model's entry, and the evidence for it."""

    name: str
    path: Path
    keys: Json
    convention: str
    evidence: str
    certainty: Certainty
    reason: str  # for the certainty


def explain(
    at: int, models: Sequence[Model], rankings: Sequence[Ranking], takes_labels: bool
) -> Choice:
    model, ranking = models[at], rankings[at]
    best, measure = ranking.chosen, ranking.measure
    seeds = counted(len(best.predictions), "seed")
    evidence = f"{measure.name} {measure.show(best.score)} on {seeds}"
    certainty, reason = _certainty(ranking, takes_labels)
    if len(models) == 1 and not measure.labelled:
        evidence, certainty = "no evidence", "unsure"
        reason = "There are no labels, and no other model to compare with."
    convention = best.convention
    if source := stated_source(model):
        certainty, reason = "sure", f"It is read from {source} on every run."
    if same := [
        other for other in ranking.copies if rankings[other].chosen.convention == convention
    ]:
        reason += (
            f" It seems to be the same network as {models[same[0]].name}, so they share a "
            "convention."
        )
    elif ranking.copies:
        certainty = "unsure"
        reason += (
            f" It seems to be the same network as {models[ranking.copies[0]].name}, yet "
            "their inputs differ too much for one convention. Check that both get the same values."
        )
    return Choice(
        model.name, model.config.path, convention.keys, convention.name, evidence, certainty, reason
    )


def stated_source(model: Model) -> str | None:
    """The model's own file that states its scaling, which `init` then leaves as it is."""
    source = (model.config.sources or {}).get("divide")
    return None if source in (GRAPH, REFERENCE) else source


def _certainty(ranking: Ranking, takes_labels: bool) -> tuple[Certainty, str]:
    best, measure, others = ranking.chosen, ranking.measure, ranking.trials[1:]
    rivals = [trial for trial in others if not trial.convention.fitted] or list(others)
    if ranking.doubt:
        return "unsure", ranking.doubt
    if best.score < measure.works:
        return "unsure", "No convention that was tried works well."
    if len(best.predictions) < _FEW_SEEDS:
        return "unsure", "There are too few seeds to tell."
    if best.convention.fitted:
        return "unsure", (
            "The model wants scaled input; replace these with its training data's figures."
        )
    if not measure.labelled and best.score > 0.99 and rivals:
        advice = "give --labels" if takes_labels else "ask the vendor"
        return "unsure", f"The models are so alike that a shared mistake would not show; {advice}."
    runner_up = rivals and f"{rivals[0].convention.name} scores {measure.show(rivals[0].score)}"
    lead = best.score - rivals[0].score if rivals else math.inf
    if lead <= ranking.tie:
        reason = f"But it is a near tie, so ask the vendor: {runner_up}."
        return "fairly sure" if measure.labelled or best.score > 0.9 else "unsure", reason
    reason = f"Next best: {runner_up}." if rivals else "There was no other to try."
    return "sure" if measure.labelled and lead > 3 * ranking.tie else "fairly sure", reason
