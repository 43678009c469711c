"""The cures, from the cheapest to the dearest."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from dxonnx.tools.blame.parts import Part
from dxonnx.tools.mend.ranges import Activation
from dxonnx.tools.mend.weights import Weight


class Cure(StrEnum):
    RANGE = "range"
    WEIGHTS = "weights"
    OUTLIERS = "outliers"
    PER_CHANNEL = "per_channel"
    BLOCKS = "blocks"
    WIDE = "16_bit_activations"
    FLOAT = "float_activations"
    EIGHT_BITS = "8_bit_weights"
    RESTORE = "restore"


WORDING = {
    Cure.WEIGHTS: "Quantised the weights again, since they did not fit the reference's",
    Cure.RANGE: "Calibrated the range again",
    Cure.OUTLIERS: "Calibrated the range again, without its outliers",
    Cure.PER_CHANNEL: "Quantised the weights per channel",
    Cure.BLOCKS: "Quantised the blocks of weights again, since they did not fit the reference's",
    Cure.WIDE: "Widened the activation to 16 bits",
    Cure.FLOAT: "Kept the weights small, and made the activations float32",
    Cure.EIGHT_BITS: "Gave the weights 8 bits",
    Cure.RESTORE: "Restored from the reference",
}
# These take the part from the reference, and the last of them that a part has decides its form.
REPLACING = (Cure.BLOCKS, Cure.FLOAT, Cure.EIGHT_BITS, Cure.RESTORE)
GROWING = (Cure.EIGHT_BITS, Cure.RESTORE)  # these make the file larger
SLOWING = (Cure.WIDE, Cure.FLOAT)  # and these give up integer arithmetic


@dataclass(frozen=True, eq=False)
class Treatment:
    """One cure for one part."""

    cure: Cure
    part: Part | None  # `None` for the whole model
    activations: Sequence[Activation] = ()
    weights: Sequence[Weight] = ()
    values: int = 0  # how many weights the part has


Plan = frozenset[Treatment]


def replaced(plan: Plan) -> dict[Part, Cure]:
    """The parts that come from the reference."""
    return {
        each.part: cure for cure in REPLACING for each in plan if each.cure == cure and each.part
    }


def in_effect(plan: Plan) -> Plan:
    """Without the treatments that a dearer one of the same part leaves nothing to do."""
    forms = replaced(plan)
    wide = {each.part for each in plan if each.cure == Cure.WIDE}

    def acts(each: Treatment) -> bool:
        if each.part is None:
            return any(weight.part not in forms for weight in each.weights)
        if each.part in forms:
            return forms[each.part] == each.cure
        return each.part not in wide or each.cure not in (Cure.RANGE, Cure.OUTLIERS)

    return frozenset(filter(acts, plan))
