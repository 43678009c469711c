"""The one head of a run that is retrained or traced, and its findings."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dxonnx.core.errors import RunFolderError
from dxonnx.core.progress import Listener
from dxonnx.core.records.findings import Finding
from dxonnx.core.space import NumericSpace
from dxonnx.kinds.base.target import Target
from dxonnx.kinds.base.wording import Presenter
from dxonnx.kinds.registry import KINDS, kind_named, make_oracle, presenter_for, target_for
from dxonnx.portable.arrays import Array
from dxonnx.store.manifest import HeadEntry
from dxonnx.store.reader import RunFolder


@dataclass(frozen=True)
class Scope:
    folder: RunFolder
    head: str | None  # only where the run has several
    target: Target[Any]
    presenter: Presenter[Any]

    @classmethod
    def of(cls, folder: RunFolder, listener: Listener) -> "Scope":
        """Training data has one label per sample, so only one head can be worked on."""
        if not isinstance(folder.space, NumericSpace):
            raise RunFolderError(
                f"{folder.path}: retrain and trace cover images, tables and arrays, not "
                f"{folder.space.kind}. Its findings are files under {folder.path / 'findings'}"
            )
        head = _choose_head(folder)
        if others := [repr(each.name) for each in folder.manifest.heads if each is not head]:
            listener.note(
                f"Only the head {head.name!r} is used. Nothing is measured for "
                f"{' and '.join(others)}."
            )
        oracle = make_oracle(head.rule)
        target = target_for(oracle, head.class_names)
        return cls(folder, head.name, target, presenter_for(oracle, head.class_names))

    def findings(self) -> list[Finding]:
        """With their predictions in full, even where those are too long for a record."""
        return [self._in_full(f) for f in self.folder.records(Finding) if f.head == self.head]

    def vote(self, finding: Finding) -> Array | None:
        return self.target.vote(np.array(finding.predictions))

    def _in_full(self, finding: Finding) -> Finding:
        if finding.answers_file is None:
            return finding
        arrays = self.folder.answers(finding.answers_file)
        return finding.model_copy(update=self.presenter.in_full(arrays))


def _choose_head(folder: RunFolder) -> HeadEntry:
    """The only head of a kind that is covered, or else the one that the run's labels were for."""
    heads = [head for head in folder.manifest.heads if _is_covered(head.rule.kind)]
    if not heads:
        kinds = dict.fromkeys(str(head.rule.kind) for head in folder.manifest.heads)
        raise RunFolderError(
            f"{folder.path}: its models are compared by {' and '.join(kinds)}, but retrain and "
            f"trace cover only the oracles {', '.join(filter(_is_covered, KINDS))}"
        )
    if len(heads) == 1:
        return heads[0]
    labelled = {finding.head for finding in folder.records(Finding) if finding.label is not None}
    for head in heads:
        if head.name in labelled:
            return head
    raise RunFolderError(
        f"{folder.path}: has several heads ({', '.join(repr(head.name) for head in heads)}), and "
        "no labelled finding shows which is meant. Run the audit again with --labels, or for one "
        f'head, with output = "{heads[0].name}" in each [[models]] entry'
    )


def _is_covered(kind: str | None) -> bool:
    return kind_named(kind).target is not None
