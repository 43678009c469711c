"""Put the answers on some inputs on record."""

import io
import zipfile
from collections.abc import Sequence

import numpy as np

from dxonnx.kinds.registry import presenter_for
from dxonnx.model.ensemble import Ensemble
from dxonnx.portable.arrays import Answers, Json, Label, roles
from dxonnx.portable.oracles.base import NOBODY
from dxonnx.store.reader import ANSWERS

_PER_PARTICIPANT = ("predictions", "seed_predictions", "confidences", "scores")
_LEVEL = 1  # NumPy's own 6 takes six times as long on a picture, to save a sixth of its bytes


def file_name(folder: str, seed: int, tag: str, suffix: str) -> str:
    """`tag` sets a file apart from the same seed's others."""
    stem = f"{seed:06d}-{tag}" if tag else f"{seed:06d}"
    return f"{folder}/{stem}{suffix}"


def accounts(
    ensemble: Ensemble,
    answers: Answers,
    on_seeds: Answers | None,
    labels: Sequence[Label | None],
) -> list[Json]:
    """For each input, the fields of a `Disagreement`. Its lists have an entry per model."""
    oracle, models = ensemble.oracle, len(ensemble.heads)
    found = presenter_for(oracle).accounts(answers, on_seeds)
    margins = oracle.judge(answers, on_seeds).margin.tolist()
    dissenters = oracle.dissenters(answers, on_seeds).tolist()
    for account, margin, alone, label in zip(found, margins, dissenters, labels, strict=True):
        account |= {key: account[key][:models] for key in _PER_PARTICIPANT if key in account}
        account |= {"head": ensemble.name, "margin": margin, "label": label}
        account["dissenter"] = None if alone == NOBODY else alone
        if label is not None and oracle.has_accuracy:
            account["correct"] = [bool(oracle.correct(p, label)) for p in account["predictions"]]
    return found


def side_file(
    ensemble: Ensemble, answers: Answers, on_seeds: Answers | None, seed: int, tag: str
) -> tuple[Json, dict[str, bytes]]:
    """For answers on one input that are too large for its record: more fields, and their file.

    The file has an array per role, with a row per model, and `seed_<role>` for a changed input.
    """
    if not presenter_for(ensemble.oracle).needs_file(answers):
        return {}, {}
    models, content = len(ensemble.heads), io.BytesIO()
    arrays = {role: answers[role][:models, 0] for role in roles(answers)}
    if on_seeds is not None:
        arrays |= {f"seed_{role}": on_seeds[role][:models, 0] for role in roles(answers)}
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=_LEVEL) as npz:
        for role, array in arrays.items():
            with npz.open(f"{role}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    conflicts = ensemble.oracle.conflicts(answers, on_seeds)[:models, :models, 0]
    name = file_name(ANSWERS, seed, tag, ".npz")
    fields = {"answers_file": name, "conflicts": np.argwhere(np.triu(conflicts)).tolist()}
    return fields, {name: content.getvalue()}
