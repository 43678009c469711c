"""The outcome of `prove` in words, for the page, the terminal and the JSON."""

from collections import Counter
from typing import Any

from dxonnx.core.words import counted
from dxonnx.store.manifest import Manifest
from dxonnx.store.proof import Proof, SeedOutcome
from dxonnx.store.reader import RunFolder

_HOW = {
    "search": "by the search",
    "enumeration": "by trying every setting",
    "bounds": "by bounds",
    "branching": "by branch and bound",
    None: "the models differ on the seed as it is",
}


def holds(manifest: Manifest, proof: Proof) -> bool:
    """Whether every seed was proved. Exit status 0 means no less."""
    is_whole = manifest.is_finished and not manifest.seeds_changed
    return is_whole and 0 < proof.counts["proved"] == len(proof.outcomes)


def headline(manifest: Manifest, proof: Proof) -> str:
    """A split comes first, so that no failure reads like a proof."""
    counts, seeds = proof.counts, counted(len(proof.outcomes), "seed")
    proved, splits = counts["proved"], counts["found"] + counts["natural"]
    subject, split, held = "The answer", "changes", "is proved to hold"
    if manifest.models[1:]:
        subject, split, held = "The models", "disagree", "are proved to agree"
    if proof.margin:
        held += ", within the margin,"
    if splits:
        others = f", and {held} around {proved:,}" if proved else ""
        return f"{subject} {split} around {splits:,} of {seeds}{others}"
    if proved:
        return f"{subject} {held} around {proved:,} of {seeds}"
    return "Nothing is proved, and no split was found"


def claim(manifest: Manifest, proof: Proof) -> str:
    changes = " or ".join(dict.fromkeys(each.constraint for each in manifest.counts.constraints))
    split = "splits any two of the models" if manifest.models[1:] else "moves the model's answer"
    margin = f" by a margin of {proof.margin:g} or more" if proof.margin else ""
    rules = " and ".join(
        f"{', '.join(dict.fromkeys(head.outputs))} by the oracle {head.oracle['kind']}"
        for head in manifest.heads
    )
    return (
        f"For a proved seed, no change that {changes} allows {split}{margin}, judging the "
        f"output {rules}. It says nothing of other seeds, outputs or changes, nor that the answer "
        "is right."
    )


def assumptions(manifest: Manifest, proof: Proof) -> list[str]:
    methods = {each.method for each in proof.outcomes if each.outcome == "proved"}
    said = []
    if "enumeration" in methods:
        said.append(
            "Trying every setting assumes only that a model gives the same output for the same "
            f"input, one at a time, in this runtime on this machine ({manifest.provider})."
        )
    if methods & {"bounds", "branching"}:
        said.append(
            "Bounds assume that the runtime computes what the graph says, in the graph's number "
            "types or finer ones. They allow for the worst rounding of every sum in any order, and "
            "for just over half a step at each quantiser. They do not hold for TF32, Winograd or "
            "FFT kernels, nor for int8 sums that saturate."
        )
    return said


def groups(proof: Proof) -> list[tuple[str, str, list[SeedOutcome]]]:
    """The seeds by their outcome, and by its method or reason."""
    found: dict[tuple[str, str], list[SeedOutcome]] = {}
    for each in proof.outcomes:
        found.setdefault((each.outcome, each.reason or _HOW[each.method]), []).append(each)
    order = list(proof.counts)
    ranked = sorted(found.items(), key=lambda item: (order.index(item[0][0]), -len(item[1])))
    return [(*key, seeds) for key, seeds in ranked]


def summary(folder: RunFolder, proof: Proof) -> dict[str, Any]:
    """What `--json` prints."""
    manifest = folder.manifest
    methods = Counter(each.method for each in proof.outcomes if each.outcome == "proved")
    return {
        "ok": holds(manifest, proof),
        "out": str(folder.path),
        "models": [{"name": each.name, "sha256": each.sha256} for each in manifest.models],
        "claim": claim(manifest, proof),
        "assumptions": assumptions(manifest, proof),
        "min_margin": proof.margin,
        "counts": proof.counts,
        "proved_by": dict(methods),
        "outcomes": [each.model_dump(mode="json") for each in proof.outcomes],
        "stop_reason": manifest.stop_reason,
        "seconds": manifest.search_seconds,
        "warnings": manifest.warnings,
    }
