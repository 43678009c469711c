"""A run's findings as a labelled set, split by seed into a part to train on and one to test on."""

import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from dxonnx.core.errors import RunFolderError
from dxonnx.core.records.findings import Finding
from dxonnx.portable.arrays import Array, Label
from dxonnx.tools.repair.examples import Examples
from dxonnx.tools.repair.scope import Scope

_FEWEST_VOTERS = 3


@dataclass(frozen=True)
class LabelCounts:
    true: int
    model_labelled: int  # by majority vote, or by a lone model's answer on the seed
    left_out: int  # no true label, and no majority
    trained_on: int
    held_out: int


@dataclass(frozen=True)
class LabelledSet:
    """The arrays have an entry per finding."""

    findings: list[Finding]
    examples: Examples  # each finding's smallest input
    model_labelled: Array
    held_out: Array
    left_out: int

    @property
    def counts(self) -> LabelCounts:
        total, voted, held = len(self.findings), self.model_labelled.sum(), self.held_out.sum()
        return LabelCounts(
            int(total - voted), int(voted), self.left_out, int(total - held), int(held)
        )

    def both_inputs(self, chosen: Array) -> tuple[Array, Examples]:
        """The smallest and the strongest inputs of the chosen findings, and whose each one is.

        Both take the finding's one label: a vote is soundest on the input nearest to the seed.
        """
        smallest = np.flatnonzero(chosen)
        has_two = np.array([each.has_two_inputs for each in self.findings], bool)
        strongest = np.flatnonzero(chosen & has_two)
        owners = np.concatenate([smallest, strongest])
        indices = np.concatenate([smallest, strongest + len(self.findings)])
        return owners, replace(self.examples, indices=indices, labels=self.examples.labels[owners])

    def save(self, path: Path) -> None:
        """As an .npz file. The inputs go in a batch at a time."""
        space = self.examples.space
        columns = {
            "y": self.examples.labels,
            "model_labelled": self.model_labelled,
            "held_out": self.held_out,
            "seed": np.array([finding.seed for finding in self.findings]),
            "constraint": np.array([finding.constraint for finding in self.findings]),
        }
        if space.named(space.blank()[None]):
            named = space.named(self.examples.load()[0])
            columns |= {f"x_{name}": values for name, values in named.items()}
        shape = (len(self.findings), *space.shape)
        header = {"descr": space.dtype.str, "fortran_order": False, "shape": shape}
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            with archive.open("x.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array_header_1_0(file, header)
                for inputs, _ in self.examples.batches():
                    file.write(inputs.tobytes())
            for name, values in columns.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                    np.lib.format.write_array(file, values, allow_pickle=False)


def label_findings(
    scope: Scope, holdout: float, random_seed: int, *, required: bool = True
) -> LabelledSet:
    """`holdout` is the share of the seeds whose findings are kept for testing."""
    folder = scope.folder
    # A run that was resumed or spread over workers may have logged them in another order.
    found = sorted(scope.findings(), key=lambda finding: (finding.seed, finding.file))
    if required and not found:
        where = "this run" if scope.head is None else f"the head {scope.head!r}"
        raise RunFolderError(f"{folder.path}: {where} has no findings to train on")
    pairs = [(finding, label) for finding in found if (label := _label(scope, finding)) is not None]
    if required and not pairs:
        causes = {1: "the records hold no answer on them", 2: "two models have no majority"}
        cause = causes.get(len(folder.manifest.models), "every vote of the models is a tie")
        raise RunFolderError(
            f"{folder.path}: its findings cannot be labelled: the seeds have no labels, and "
            f"{cause}. Run the audit again with --labels, or with another model"
        )
    findings = [finding for finding, _ in pairs]
    try:
        labels = np.array([label for _, label in pairs], scope.target.label_type)
    except (ValueError, TypeError, OverflowError):
        raise RunFolderError(f"{folder.path / Finding.log}: its labels are damaged") from None
    files = [each.file for each in findings] + [each.at_strongest.file for each in findings]
    examples = Examples.cached(
        folder.space, lambda at: folder.input(files[at]), np.arange(len(labels)), labels
    )
    return LabelledSet(
        findings,
        examples,
        np.array([finding.label is None for finding in findings], bool),
        _hold_out(np.array([finding.seed for finding in findings]), holdout, random_seed),
        len(found) - len(findings),
    )


def _label(scope: Scope, finding: Finding) -> Label | Array | None:
    """The true label, or else what the models say."""
    if finding.label is not None:
        return finding.label
    if len(finding.predictions) >= _FEWEST_VOTERS:
        return scope.vote(finding)
    if len(finding.predictions) == 1 and finding.seed_predictions:
        return np.array(finding.seed_predictions[0])  # a lone model is taught to keep its answer
    return None


def _hold_out(seeds: Array, share: float, random_seed: int) -> Array:
    """Findings from one seed are nearly the same input, so they stay on one side."""
    distinct = np.random.default_rng(random_seed).permutation(np.unique(seeds))
    count = min(int(np.ceil(round(share * len(distinct), 9))), len(distinct) - 1)
    return np.isin(seeds, distinct[:count])
