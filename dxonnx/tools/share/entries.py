"""The findings of a bundle: each one's line in findings.jsonl, and its files."""

import hashlib
import io
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from dxonnx.core.words import describe, percent
from dxonnx.portable.arrays import Array, Json
from dxonnx.store.reader import RunFolder
from dxonnx.tools.share.cases import Case
from dxonnx.tools.share.description import class_names, heads_of
from dxonnx.tools.share.unread import Unread


class Entries:
    """Files are numbered afresh and encoded afresh, so no name and no metadata carries over."""

    def __init__(self, folder: RunFolder, at: int, write: Callable[[str, bytes], None]) -> None:
        space = Unread(folder, at).renamed(folder.space.to_json())
        self._files, self._write = folder.space.file_format(space), write
        self._heads = heads_of(folder.manifest, at)
        self._names = [class_names(head, at) for head in self._heads]
        self._outputs = [head.outputs[at] for head in self._heads]
        self._mentioned: list[set[int]] = [set() for _ in self._heads]
        self._seeds: dict[bytes, str] = {}
        self._text_columns = list(dict(space.get("categories", ())))
        self.categories: dict[int, set[int]] = defaultdict(set)
        self.inputs = 0

    @property
    def seeds(self) -> int:
        return len(self._seeds)

    @property
    def class_names(self) -> list[list[str]]:
        """Of the user's own list of classes, only those that some finding mentions."""
        return [
            [name if is_own or at in mentioned else str(at) for at, name in enumerate(names)]
            for (names, is_own), mentioned in zip(self._names, self._mentioned, strict=True)
        ]

    def names_of(self, head: int) -> list[str]:
        return self._names[head][0]

    def add(self, case: Case, stem: str) -> Json:
        head = next((at for at, each in enumerate(self._heads) if each.name == case.head), 0)
        self.inputs += 1
        recorded = "NaN or infinity" if case.kind == "nonfinite" else None
        if case.prediction is not None:
            sure = "" if case.confidence is None else f", at {percent(case.confidence)}"
            recorded = f"{self._said(head, case.prediction)}{sure}"
            if case.continuation:
                recorded = f"token {recorded}, and writes “{case.continuation.text}”"
        return {
            "kind": case.kind,
            "head": head,
            "output": self._outputs[head],
            "change": case.change,
            "file": self._input(f"findings/{stem}", case.value),
            "seed_file": None if case.seed is None else self._seed(case.seed),
            "answers_file": self._answers(f"answers/{stem}.npz", case.answers),
            "prediction": case.prediction,
            "recorded": recorded,
            "on_seed": self._said(head, case.seed_prediction),
            "expected": self._said(head, case.expected),
            "label": self._said(head, case.label),
            "objects": [
                {"class": self._said(head, each.label), "box": each.box, "score": each.scores[0]}
                | {"change": each.change, "part": each.part}
                for each in case.objects
            ],
        }

    def _said(self, head: int, prediction: Any) -> str | None:
        if prediction is None:
            return None
        parts = prediction if isinstance(prediction, list) else [prediction]
        self._mentioned[head].update(each for each in parts if isinstance(each, int))
        if parts and all(isinstance(each, int) for each in parts):  # in full, however many
            return ", ".join(describe(each, self.names_of(head)) for each in parts)
        return describe(prediction, self.names_of(head))

    def _input(self, stem: str, value: Array) -> str:
        for column in self._text_columns:
            if not np.isnan(value[column]):
                self.categories[column].add(int(value[column]))
        name = stem + self._files.suffix
        self._write(name, self._files.save(value))
        return name

    def _seed(self, seed: Array) -> str:
        key = hashlib.sha256(self._files.save(seed)).digest()
        if key not in self._seeds:
            self._seeds[key] = self._input(f"seeds/{len(self._seeds) + 1:04d}", seed)
        return self._seeds[key]

    def _answers(self, name: str, arrays: dict[str, Array]) -> str | None:
        if not arrays:
            return None
        content = io.BytesIO()
        np.savez_compressed(content, allow_pickle=False, **arrays)
        self._write(name, content.getvalue())
        return name
