"""The text of the config that `dxonnx init` writes, and its account of each choice."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from dxonnx.config import SeedsConfig, relative_path
from dxonnx.model import Model
from dxonnx.setup.candidates import Convention
from dxonnx.setup.conventions import Ranking, Trial, top_share
from dxonnx.setup.toml_text import assignments, comment
from dxonnx.spaces import InputSpace

Certainty = Literal["sure", "fairly sure", "unsure"]

_MAX_LISTED_COLUMNS = 2000
_FEW_SEEDS = 30


@dataclass(frozen=True)
class Choice:
    """One model's entry, and the evidence for it."""

    name: str
    path: Path
    keys: dict[str, Any]
    convention: str
    evidence: str
    certainty: Certainty
    reason: str  # for the certainty


def explain(
    model: Model, ranking: Ranking, copies: dict[str, Convention], *, alone: bool, one_class: bool
) -> Choice:
    """`copies` has the convention of each other model that seems to be the same network."""
    best, measure = ranking.chosen, ranking.measure
    labelled = measure in ("accuracy", "R²")

    def show(trial: Trial) -> str:
        is_share = measure not in ("R²", "concordance")
        return f"{max(trial.score, 0):.1%}" if is_share else f"{max(trial.score, -9.99):.2f}"

    count = len(best.predictions)
    evidence = f"{measure} {show(best)} on {count} seeds"
    rivals = [t for t in ranking.trials[1:] if not t.convention.fitted] or list(ranking.trials[1:])
    runner_up = f"{rivals[0].convention.name} scores {show(rivals[0])}" if rivals else ""
    lead = best.score - rivals[0].score if rivals else math.inf
    certainty: Certainty = "unsure"
    if alone and not labelled:
        evidence, reason = "no evidence", "There are no labels, and no other model to compare with."
    elif one_class or (measure == "agreement" and top_share(best.predictions) > 0.95):
        reason = "The seeds seem to be of one class, which a model fed wrongly can also give."
    elif best.score < (0.75 if measure == "accuracy" and model.width == 2 else 0.5):
        reason = "No convention that was tried works well."
    elif count < _FEW_SEEDS:
        reason = "There are too few seeds to tell."
    elif best.convention.fitted:
        reason = "The model wants scaled input; replace these with its training data's figures."
    elif not labelled and best.score > 0.99 and rivals:
        reason = "The models are so alike that a shared mistake would not show; give --labels."
    elif lead <= ranking.tie:
        certainty = "fairly sure" if labelled or best.score > 0.9 else "unsure"
        reason = f"But it is a near tie, so ask the vendor: {runner_up}."
    else:
        certainty = "sure" if labelled and lead > 3 * ranking.tie else "fairly sure"
        reason = f"Next best: {runner_up}." if rivals else "Its input type leaves no choice."
    if same := [name for name, each in copies.items() if each == best.convention]:
        reason += f" It seems to be the same network as {same[0]}, so they share a convention."
    elif copies:
        certainty = "unsure"
        reason += (
            f" It seems to be the same network as {next(iter(copies))}, yet no convention "
            "suits both; if the vendor feeds them alike, do so too: the gap may be the fault."
        )
    keys = dict(best.convention.keys)
    if model.preprocess.resizes:
        keys["resize"] = [size for size, _, _ in model.preprocess.to_json()["resize_crop"]]
    if model.config.class_map:
        keys["class_map"] = model.config.class_map
        reason += " It has one class more than the others; its first was taken as the background."
    name = best.convention.name
    return Choice(model.name, model.config.path, keys, name, evidence, certainty, reason)


def config_text(
    choices: Sequence[Choice],
    seeds: SeedsConfig,
    space: InputSpace,
    tolerance: float | None,
    folder: Path,
) -> str:
    """`tolerance` is `None` for classifiers. Paths are written relative to `folder`."""
    lines = comment(
        "Written by dxonnx init. Paths are relative to this file. Each model is fed "
        "(x / divide - mean) / std. Check that against what its vendor says: wrong preprocessing "
        "looks like a faulty model."
    )
    for choice in choices:
        lines += ["", "[[models]]", *assignments({"path": _relative(choice.path, folder)})]
        lines += comment(f"{choice.convention}: {choice.evidence}.")
        lines += comment(f"{choice.certainty.capitalize()}. {choice.reason}")
        lines += assignments(choice.keys)
    given = seeds.model_dump(exclude_defaults=True)
    paths = {key: _relative(path, folder) for key, path in given.items() if isinstance(path, Path)}
    lines += ["", "[seeds]", *assignments(given | paths)]
    if 0 < len(space.columns) <= _MAX_LISTED_COLUMNS and not seeds.columns:
        lines += comment(
            "The order in which the models take the columns, assumed to be the file's."
        )
        lines += assignments({"columns": space.columns})
    lines += ["", "[oracle]", *_oracle(tolerance)]
    if space.kind == "table":
        lines += ["", *_features(space)]
    return "\n".join(lines) + "\n"


def _relative(path: Path, folder: Path) -> str:
    text = relative_path(path, folder) or (path.parent.resolve() / path.name).as_posix()
    return f"./{text}" if text.startswith("~") else text


def _oracle(tolerance: float | None) -> list[str]:
    if tolerance is None:
        return [
            'kind = "argmax"  # "argmin" if the lowest score wins; "distance" for predicted values',
            '# class_names = "classes.txt"  # one name per line',
        ]
    return [
        *comment(
            'Each model gives one number, which was taken as a value. "steering" also asks for '
            'opposite signs. If it is a binary classifier\'s logit, use "argmax" with no tolerance.'
        ),
        'kind = "distance"',
        *comment(
            "The models stay this close on 95% of the seeds or more. Set the gap that matters."
        ),
        *assignments({"tolerance": tolerance}),
    ]


def _features(space: InputSpace) -> list[str]:
    first, last = space.column_name(0), space.column_name(space.size - 1)
    rules = assignments({"increase": [first], "free": [last] if last != first else []})
    return [
        *comment(
            "Which columns may change. Once this table is given, a column in neither list is "
            'frozen; "*" stands for all. Bounds default to each column\'s range in the seeds.'
        ),
        *(f"# {line}" for line in ["[features]", *rules]),
    ]
