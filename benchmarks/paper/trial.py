"""One repeat of an experiment: the reference data in its own order, and the audits run on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.data import lenets, mnist, pdf_features, pdf_lines
from dxonnx.audit.run import run_audit
from dxonnx.core.config import Config, validate_config
from dxonnx.core.progress import Listener
from dxonnx.core.records.findings import CoverageInput, Finding
from dxonnx.model.ensemble import Ensemble
from dxonnx.model.head import Head
from dxonnx.portable.arrays import Array, pack
from dxonnx.setup.assembly import assemble
from dxonnx.setup.subjects import Subjects
from dxonnx.store.reader import RunFolder

Tables = dict[str, Any]  # of a config file


@dataclass(frozen=True)
class Digits:
    images: Array
    labels: Array

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice | Array) -> "Digits":
        return Digits(self.images[rows], self.labels[rows])


class Trial:
    def __init__(self, data: Path, scratch: Path, random_seed: int) -> None:
        self.data, self.random_seed = data, random_seed
        self.rng = np.random.default_rng(random_seed)
        self._scratch, self._serial = scratch, count()

    def path(self, suffix: str = "") -> Path:
        return self._scratch / f"file{next(self._serial)}{suffix}"

    def digits(self, *sizes: int) -> list[Digits]:
        """Disjoint random parts of MNIST's 10,000 test images."""
        images, labels = mnist(self.data)
        whole = Digits(images[..., None], labels.astype(int))
        parts = np.split(self.rng.permutation(len(whole)), np.cumsum(sizes))
        return [whole[rows] for rows in parts[:-1]]

    def save(self, digits: Digits) -> Path:
        np.savez(path := self.path(".npz"), x=digits.images, y=digits.labels)
        return path

    def digit_audit(self, models: Sequence[Path], seeds: Digits) -> Tables:
        return {"models": [{"path": path} for path in models], "seeds": {"path": self.save(seeds)}}

    def domains(self, seeds: int) -> dict[str, Tables]:
        """The authors' models on test data, of which the first `seeds` are searched."""
        digits = self.digit_audit(lenets(self.data), *self.digits(10_000))
        domains = {"LeNets": digits, "PDF models": self._pdf_audit()}
        for tables in domains.values():
            tables["seeds"]["limit"] = seeds
        return domains

    def config(self, tables: Tables, **search: Any) -> Config:
        """`search` holds keys of the config file's [search] table."""
        settings = {"random_seed": self.random_seed, "device": "cpu", "amplify": False} | search
        return validate_config(tables | {"search": settings}, None)

    def audit(self, tables: Tables, **search: Any) -> RunFolder:
        return run_audit(self.config(tables, **search), self.path(), Listener())

    def ensemble(self, tables: Tables) -> Ensemble:
        return ensemble_of(Subjects.open(self.config(tables)))

    def _pdf_audit(self) -> Tables:
        folder, facts = self.data / "pdf", pdf_features(self.data)
        header, *rows = pdf_lines(self.data)
        seeds = self.path(".csv")
        seeds.write_text("\n".join([header, *(rows[at] for at in self.rng.permutation(len(rows)))]))
        scaling = {"mean": facts["mean"], "std": facts["std"]}
        return {
            "models": [{"path": folder / f"pdf{number}.onnx", **scaling} for number in (1, 2, 3)],
            "seeds": {"path": seeds, "label_column": "label"},
            "features": {
                "increase": facts["increment_only"],
                "free": facts["increment_or_decrement"],
                "integer": [name for name in facts["order"] if facts["types"][name] != "float"],
            },
        }


def ensemble_of(subjects: Subjects) -> Ensemble:
    (ensemble,) = assemble(subjects.config, subjects.load_models(), [])
    return ensemble


def inputs_of(run: RunFolder, records: Sequence[Finding | CoverageInput]) -> Array:
    inputs = np.array([run.input(record.file) for record in records], run.space.dtype)
    return inputs.reshape(-1, *run.space.shape)


def fgsm(head: Head, inputs: Array, labels: Array, step: Array | float) -> Array:
    """One signed step up the cross-entropy (Goodfellow et al., 2015), made a valid input."""
    assert head.gradient is not None
    trace = head.gradient.forward(inputs)
    is_true = np.eye(head.decoder.width, dtype=bool)[labels]
    # The other classes' shares of their own sum: the sign is the same, and it cannot underflow.
    others = np.where(is_true, -np.inf, trace.answers["scores"])
    weights = np.exp(others - others.max(axis=1, keepdims=True))
    slopes = weights / weights.sum(axis=1, keepdims=True) - is_true
    return head.model.space.snap(inputs + step * np.sign(trace.backward(pack(scores=slopes))))
