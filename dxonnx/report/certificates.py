"""What a folder of `certify` says, for the page, the terminal and JSON."""

from collections import Counter
from dataclasses import asdict, dataclass
from statistics import median
from typing import Any

import numpy as np

from dxonnx.audit.certificates import radii
from dxonnx.core.words import counted, number
from dxonnx.store.certificates import Certificate, Certification
from dxonnx.store.manifest import Manifest
from dxonnx.store.reader import RunFolder

_RADII = (0, 0.5, 1, 1.5, 2, 3, 4)  # of the table's rows, in deviations
_STEPS = 200  # of a curve; more would not show


@dataclass(frozen=True)
class Row:
    """The seeds that count, and are certified to at least this radius by each bound."""

    radius: float
    tight: int
    pixeldp: int
    laplace: int | None


def holds(manifest: Manifest, result: Certification) -> bool:
    return manifest.is_finished and not manifest.seeds_changed and bool(result.certified)


def headline(result: Certification) -> str:
    seeds = f"{len(result.certified):,} of {counted(len(result.certificates), 'seed')}"
    if not result.certified:
        return f"The noisy model is certified on {seeds}"
    radius = number(median(each.radius for each in result.certified))
    return f"The noisy model is certified on {seeds}, with a median radius of {radius}"


def claim(folder: RunFolder, result: Certification) -> list[str]:
    name, space = folder.manifest.models[0].name, folder.space
    units = "grey levels of 0 to 255" if space.dtype == np.uint8 else "the seeds' units"
    shape = "x".join(map(str, space.shape))
    sentences = [
        f"The certificates are for the noisy model, and not for {name} as given.",
        f"The noisy model adds Gaussian noise of deviation {result.sigma:g} to each value of an "
        f"input, and answers with the class that {name} is most likely to give for that.",
        f"No change with an L2 length under a seed's radius alters that class, at a confidence of "
        f"{100 * result.confidence:g}% for each seed by itself.",
        f"The deviation and the radii are in {units}, for inputs of the shape {shape}.",
    ]
    if result.rounded_to:
        sentences.append(
            f"As {name} takes {result.rounded_to}, rounding to that type after the noise is a "
            "part of the noisy model."
        )
    if result.laplace:
        sentences.append(
            "The L1 radii are for a second noisy model, with Laplace noise of the same deviation."
        )
    return sentences


def remarks(result: Certification) -> list[str]:
    certified = result.certified
    reasons = Counter(each.reason for each in result.certificates if each.chosen is None)
    found = [f"It abstains on {counted(n, 'seed')}: {why}." for why, n in reasons.items()]
    if others := sum(each.chosen != each.clean_class for each in certified):
        found.append(
            f"On {counted(others, 'seed')}, the certified class is not the one that the file "
            "gives without noise. Training under the noise helps: dxonnx retrain --noise."
        )
    if capped := sum(each.votes == result.samples for each in certified):
        found.append(
            f"All {result.samples:,} votes agree on {counted(capped, 'seed')}, so more --samples "
            f"may certify more than {number(largest(result))} there."
        )
    return found


def largest(result: Certification) -> float:
    """The radius where every vote agrees."""
    share = radii.least_share(result.samples, result.samples, result.confidence)
    return radii.tight_radius(share, result.sigma)


def has_labels(result: Certification) -> bool:
    return any(each.label is not None for each in result.certificates)


def measure(result: Certification) -> str:
    return "Certified accuracy" if has_labels(result) else "Seeds certified"


def counting(result: Certification) -> list[Certificate]:
    """The labelled seeds, or all where none is."""
    return [each for each in result.certificates if each.label is not None] or result.certificates


def rows(result: Certification) -> list[Row]:
    reached = [step * result.sigma for step in _RADII if step * result.sigma <= largest(result)]
    tight, pixeldp, laplace = (_radii(result, bound) for bound in ("tight", "pixeldp", "laplace"))
    return [
        Row(
            radius,
            sum(each >= radius for each in tight),
            sum(each >= radius for each in pixeldp),
            sum(each >= radius for each in laplace) if result.laplace else None,
        )
        for radius in reached
    ]


def curve(result: Certification, bound: str) -> str:
    """A path in a box of 100 x 100 with y downwards, whose width is the `largest` radius."""
    across = np.floor(np.array(_radii(result, bound)) / largest(result) * _STEPS).clip(0, _STEPS)
    places, counts = np.unique(across, return_counts=True)
    heights = 100 - 100 * (len(across) - np.r_[0, counts.cumsum()]) / max(len(counting(result)), 1)
    steps = zip(places * 100 / _STEPS, heights[1:], strict=True)
    return f"M0 {heights[0]:.4g}" + "".join(f"H{x:.4g}V{y:.4g}" for x, y in steps)


def _radii(result: Certification, bound: str) -> list[float]:
    """Of the seeds that count and have a class, which must be their label if they have one."""
    found = []
    for each in counting(result):
        vote = each.laplace if bound == "laplace" else each
        if vote and vote.chosen is not None and each.label in (None, vote.chosen):
            found.append(each.pixeldp_radius if bound == "pixeldp" else vote.radius)
    return found


def summary(folder: RunFolder, result: Certification) -> dict[str, Any]:
    """What `--json` prints."""
    seeds, certified = len(result.certificates), len(result.certified)
    labelled = len(counting(result)) if has_labels(result) else 0
    return {
        "ok": holds(folder.manifest, result),
        "out": str(folder.path),
        "claim": " ".join(claim(folder, result)),
        "counts": {"seeds": seeds, "certified": certified, "labelled": labelled},
        "by_radius": [asdict(row) for row in rows(result)],
        "warnings": folder.manifest.warnings,
        **result.model_dump(mode="json"),
    }
