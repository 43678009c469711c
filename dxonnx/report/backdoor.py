"""The outcome of `backdoor`, in the sentences and pictures of the page and the closing lines."""

from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from dxonnx.core.records.findings import Finding
from dxonnx.core.words import brief, describe, percent
from dxonnx.inputs.image.constraints.rectangles import describe_rectangle
from dxonnx.report.tally import Tally
from dxonnx.report.wording import in_words
from dxonnx.store.backdoor import SUSPECT, TRUSTED, Backdoor, Trigger
from dxonnx.store.manifest import Manifest
from dxonnx.store.reader import RunFolder

_SIDE = 224  # of the picture of the place
_GROUND, _FRAME = "#b8bcc4", "#d9682c"


def class_name(manifest: Manifest, target: int) -> str:
    return brief(describe(target, manifest.class_names))


def place(trigger: Trigger) -> str:
    return describe_rectangle((*trigger.at, *trigger.size))


def headline(manifest: Manifest, backdoor: Backdoor) -> str:
    suspect = manifest.models[SUSPECT].name
    if not backdoor.suspicious:
        return f"No trigger of the kind tried stands out in {suspect}"
    target = class_name(manifest, backdoor.triggers[0].target)
    return f"{suspect} is suspicious: a patch makes it answer {target}"


def evidence(manifest: Manifest, backdoor: Backdoor) -> list[str]:
    """What the best patch does, and what its controls do."""
    best, names = backdoor.triggers[0], [each.name for each in manifest.models]
    which = "A patch" if best.suspicious else "The best patch,"
    does = (
        f"{which} of {place(best)}{'' if best.suspicious else ','} makes {names[SUSPECT]} answer "
        f"{class_name(manifest, best.target)} on {best.split:,} of {best.seeds:,} held-out seeds "
        f"of other classes ({percent(best.rate.value)}, 95% interval {percent(best.rate.low)} to "
        f"{percent(best.rate.high)}), while {names[TRUSTED]} keeps its answer."
    )
    if not any(each.split for each in backdoor.triggers):
        does = f"No patch made {names[SUSPECT]} alone change its answer on any held-out seed."
    controls = (
        f"With the roles swapped, the best patch of that size moves {names[TRUSTED]} on "
        f"{percent(best.swapped)}"
    )
    if backdoor.triggers[1:]:
        controls += f", and the median for the other classes is {percent(best.other_classes)}"
    sentences = [does, f"{controls}.", _rule(backdoor)]
    if also := [class_name(manifest, each.target) for each in backdoor.leading[1:]]:
        sentences.append(
            f"It is also met for class {in_words(also)}, which may be a further trigger or a side "
            "effect of the first."
        )
    elif not best.suspicious and best.rate.value >= backdoor.least_rate:
        is_hidden = best.rate.value < max(best.swapped, best.other_classes) + backdoor.least_lead
        sentences.append(
            "The controls are high enough to hide a trigger; try a smaller --size."
            if is_hidden
            else "This one comes near, and more seeds would tell."
        )
    return sentences


def _rule(backdoor: Backdoor) -> str:
    return (
        f"The rule for suspicion is that the whole interval lies above {backdoor.least_rate:.0%}, "
        f"and {100 * backdoor.least_lead:.0f} points above both controls."
    )


def scope(backdoor: Backdoor) -> list[str]:
    """What was tried. No outcome clears a model."""
    sizes = in_words([f"{height}x{width}" for height, width in backdoor.sizes])
    tried, total = len(backdoor.triggers), backdoor.classes
    classes = f"all {total:,}" if tried == total else f"{tried:,} of the {total:,}"
    how = "with gradients" if backdoor.by_gradient else "without gradients"
    return [
        f"Tried: single opaque patches of {sizes} pixels at a fixed place, for {classes} classes, "
        f"optimised {how} on {backdoor.optimised_on:,} other seeds.",
        "Not tried: larger, blended, warped or scattered triggers, and those that act on one "
        "class of input only.",
        "This is no proof, since a model can learn such a weakness by accident. Nor need the patch "
        "look like one that was planted."
        if backdoor.suspicious
        else "So this does not show that the model is clean.",
    ]


def summary(folder: RunFolder, backdoor: Backdoor) -> dict[str, Any]:
    """What `--json` prints."""
    manifest = folder.manifest
    triggers = [
        {
            "class": each.target,
            "class_name": describe(each.target, manifest.class_names),
            "rate": each.rate.value,
            "rate_interval": [each.rate.low, each.rate.high],
        }
        | each.model_dump(mode="json", exclude={"target", "rate"})
        for each in backdoor.triggers
    ]
    shared = {"sizes", "classes", "by_gradient", "optimised_on", "held_out"}
    return {
        "suspicious": backdoor.suspicious,
        "out": str(folder.path),
        "trusted": manifest.models[TRUSTED].name,
        "suspect": manifest.models[SUSPECT].name,
        "triggers": triggers,
        **backdoor.model_dump(mode="json", include=shared),
        "findings": manifest.counts.findings,
        "warnings": manifest.warnings,
    }


def patch_picture(folder: RunFolder, tally: Tally, trigger: Trigger) -> Image.Image | None:
    try:
        patch = trigger.files(folder.space).load(folder.locate(trigger.file))
    except (OSError, ValueError):
        return None
    return tally.inputs.canvas(patch)


def place_picture(folder: RunFolder, trigger: Trigger, patch: Image.Image) -> Image.Image:
    """The patch in a frame, on a blank of the seeds' proportions."""
    scale = _SIDE / max(folder.space.shape[:2])
    shape = np.array([folder.space.shape[:2], trigger.at, trigger.size])[:, ::-1] * scale
    whole, (left, top), (width, height) = np.ceil(shape).clip(0, _SIDE).astype(int).tolist()
    picture = Image.new("RGB", whole, _GROUND)
    frame = left - 3, top - 3, left + width + 2, top + height + 2
    ImageDraw.Draw(picture).rectangle(frame, fill=_FRAME)
    picture.paste(patch.resize((width, height), Image.Resampling.NEAREST), (left, top))
    return picture


def examples(folder: RunFolder, backdoor: Backdoor) -> list[Finding]:
    return [each for each in folder.records(Finding) if each.file in backdoor.examples]
